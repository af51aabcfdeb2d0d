"""Inferring which columns of a table are the label, the id, the group and the split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.discovery import grouping, names
from pipeline.data.layout import Annotations, TrainingLabels
from pipeline.data.table import Column, Table
from pipeline.errors import DataError
from pipeline.formatting import format_list

TRUE_VALUES, FALSE_VALUES = {"1", "True", "TRUE", "true"}, {"0", "False", "FALSE", "false"}
MAX_LISTED_COLUMN_COUNT = 8


@dataclass(frozen=True)
class RoleHints:
    """What is known about a table from the other files."""

    training_labels: TrainingLabels | None = None  # None if the table is training data
    prediction_names: Sequence[str] = ()  # the sample submission's columns, except its id
    id_column: Column | None = None  # the one that names image files
    join_name: str | None = None  # the id column's name in the file that this one is joined to
    is_label_table: bool = False  # Its only column is the label, even if no value repeats.
    has_other_labels: bool = False  # Only a column that is named as the label counts as one.
    allows_duplicate_ids: bool = False


def infer_annotations(table: Table, config: DataConfig, hints: RoleHints) -> Annotations:
    """Assign a role to each column, and report the columns that get none.

    Raises:
        DataError: If the label is ambiguous, the task is not single-label, or an id repeats.
    """
    id_column = hints.id_column or _find_named_id_column(table, config, hints)
    candidates = [column for column in table.columns if column is not id_column]
    label_columns = find_named_label_columns(table, candidates, config, hints)
    group_column = table.find_column(config.group_column)
    unknown_columns = [
        column
        for column in candidates
        if column not in (*label_columns, group_column)
        and any(column.values)
        and names.get_column_type(column.name) is None
    ]
    if not label_columns and hints.training_labels:
        label_columns = _find_test_label_columns(unknown_columns, table, hints.training_labels)
    unknown_columns = [column for column in unknown_columns if column not in label_columns]
    needs_last_column = hints.is_label_table and not label_columns and len(unknown_columns) == 1
    if id_column is None and not needs_last_column:
        id_column = next(filter(_has_id_values, unknown_columns), None)
        unknown_columns = [column for column in unknown_columns if column is not id_column]
    is_label_expected = hints.training_labels is None or (
        len(unknown_columns) == 1 and not (table.has_header and not hints.is_label_table)
    )
    if not (label_columns or hints.has_other_labels) and is_label_expected:
        label_columns = _select_label_columns(unknown_columns, table)

    labels = _read_labels(label_columns, table) if label_columns else None
    other_columns = [c for c in table.columns if c not in (*label_columns, id_column)]
    index_column = None if id_column else _find_index_column(other_columns, hints)
    split_column = next(_filter_by_type(other_columns, "split"), None)
    notes = []
    if labels and (len(label_columns) > 1 or not names.get_column_type(label_columns[0].name)):
        noun = "the one-hot columns" if len(label_columns) > 1 else "column"
        notes.append(f"{table.name}: the labels are in {noun} {format_list(label_columns)}.")
    if config.group_column is None and hints.training_labels is None:
        group_column = grouping.find_group_column(other_columns, labels)
    elif config.group_column is None and hints.training_labels:  # in a validation split
        group_column = table.find_column(hints.training_labels.group_name)
    ignored_columns = [
        column
        for column in other_columns
        if column not in (index_column, split_column, group_column)
        and (column.name or any(column.values))
    ]
    if index_column and not fields.is_row_numbering(index_column.values):
        first_values = format_list(index_column.values[:3])
        notes.append(f"{table.name}: the row index ({first_values}, ...) is used in joins.")
    if ignored_columns:
        listed_columns = format_list(
            (
                "(row index)" if column.name == "" and column.position in (0, None) else column
                for column in ignored_columns
            ),
            MAX_LISTED_COLUMN_COUNT,
        )
        notes.append(f"Not used: columns {listed_columns} of {table.name} (not the label or id).")

    annotations = Annotations(
        locations=table.locations,
        labels=labels,
        ids=fields.normalize_ids(id_column.values) if id_column else None,
        saved_index=fields.normalize_ids(index_column.values) if index_column else None,
        groups=grouping.normalize_group_names(group_column.values) if group_column else None,
        splits=split_column.values if split_column else None,
        label_name=label_columns[0].name if len(label_columns) == 1 else None,
        id_name=id_column.name if id_column else None,
        index_name=index_column.name if index_column else None,
        group_name=f"{group_column}" if group_column else None,
        has_label_column=labels is not None,
        notes=tuple(notes),
    )
    if annotations.ids:
        check_ids(annotations.ids, table.locations, hints.allows_duplicate_ids, labels)
    return annotations


def find_named_label_columns(
    table: Table, candidates: list[Column], config: DataConfig, hints: RoleHints
) -> list[Column]:
    """Return the column that the params, other files or its name mark; several if one-hot."""
    training = hints.training_labels
    selectors: list[str | int | None] = [config.label_column]
    if training and training.label_name and table.has_header:  # An index may be another column.
        selectors = [training.label_name]
    for column in map(table.find_column, selectors):
        if column in candidates:
            return [column]
    known_columns = list(_filter_by_type(candidates, "label"))
    if training:
        matches = [column for column in known_columns if _has_class_values(column, training)]
        return (matches or ([] if training.label_name else known_columns))[:1]
    if config.label_column is not None and not hints.has_other_labels:
        listed_columns = format_list(candidates, MAX_LISTED_COLUMN_COUNT) or "none"
        raise DataError(
            f"{table.name}: data.label_column is {config.label_column!r}, but the columns that "
            f"could be the label are: {listed_columns}.",
            "data.label_column",
        )
    predicted_columns = [
        c for c in map(table.find_column, hints.prediction_names) if c in candidates
    ]
    if predicted_columns and len(predicted_columns) == len(hints.prediction_names):
        return predicted_columns
    # Beside another label, `y` is a coordinate.
    known_columns = [c for c in known_columns if c.name not in ("y", "Y")] or known_columns
    x_column = table.find_column("x")
    is_coordinate = x_column and not x_column.is_unique and table.find_column("y") in known_columns
    if is_coordinate:
        known_columns += [c for c in candidates if names.get_column_type(c.name) is None]
    for other in known_columns[1:]:
        if not (hints.has_other_labels or _are_equivalent(known_columns[0], other)):
            raise _create_ambiguous_label_error(known_columns, table)
    return known_columns[:1]


def check_ids(
    ids: Sequence[str],
    locations: Sequence[str],
    allow_duplicates: bool = False,
    labels: Sequence[str] | None = None,
) -> None:
    """Raise DataError for an empty id or, unless they are allowed, for a duplicate."""
    first_indices: dict[str, int] = {}
    for index, row_id in enumerate(ids):
        if not row_id:
            raise DataError(f"{locations[index]}: the id is empty.")
        first_index = first_indices.setdefault(row_id, index)
        if first_index != index and not allow_duplicates:
            first_location = locations[first_index].rpartition(", ")[2]
            message = (
                f"{locations[index]}: duplicate id {row_id!r}, first seen on {first_location}."
            )
            if labels and labels[index] != labels[first_index]:
                message += " Multi-label classification and object detection are not supported."
            raise DataError(message)


def _filter_by_type(columns: Sequence[Column], column_type: str) -> Iterator[Column]:
    return filter(lambda column: names.get_column_type(column.name) == column_type, columns)


def _find_named_id_column(table: Table, config: DataConfig, hints: RoleHints) -> Column | None:
    if column := table.find_column(config.id_column):
        return column
    if column := table.find_column(hints.join_name):
        return column
    if hints.training_labels and (column := table.find_column(hints.training_labels.id_name)):
        return column
    label_column = table.find_column(config.label_column) if table.has_header else None
    id_columns = [c for c in _filter_by_type(table.columns, "id") if c is not label_column]
    return max(id_columns, key=lambda column: column.is_unique, default=None)


def _has_id_values(column: Column) -> bool:
    values = set(column.values)
    if column.name and len(values) < len(column.values):
        return False
    is_measurement = all(map(fields.is_number, values)) and not all(
        fields.normalize_integer_text(value).lstrip("-").isdigit() for value in values
    )
    return fields.is_mostly_unique(column.values) and not is_measurement


def _has_class_values(column: Column, training: TrainingLabels) -> bool:
    values = set(column.values)
    return len(fields.match_classes(values, training.classes)) == len(values)


def _find_index_column(columns: list[Column], hints: RoleHints) -> Column | None:
    """Of several saved indices, return the one that is not just a count of the rows."""
    candidates = [column for column in _filter_by_type(columns, "index") if column.is_unique]
    if not candidates and hints.training_labels:  # With one image each, patients identify rows.
        candidates = [column for column in _filter_by_type(columns, "group") if column.is_unique]
    return min(
        candidates,
        key=lambda column: (fields.is_row_numbering(column.values), not column.name),
        default=None,
    )


def _find_test_label_columns(
    columns: list[Column], table: Table, training: TrainingLabels
) -> list[Column]:
    """Recognize one-hot labels and, if the training label has no name, labels by value."""
    one_hot_columns = [column for column in columns if _is_binary(column)]
    if table.has_header:
        one_hot_columns = [c for c in one_hot_columns if c.name in training.classes]
    if len(one_hot_columns) >= max(2, len(training.classes)):
        is_placeholder = all(len(set(column.values)) == 1 for column in one_hot_columns)
        return [] if is_placeholder else one_hot_columns
    if table.has_header and training.label_name:
        return []
    matches = [column for column in columns if _has_class_values(column, training)]
    if len(columns) > 1 and table.has_header:  # Metadata such as `sex` may be 0 and 1 as well.
        matches = [column for column in matches if not all(map(fields.is_number, column.values))]
    if len(matches) == 1 and len(matches[0].values) > 1:
        values = matches[0].values
        if values[0] in ("0", "1") and fields.is_row_numbering(values):
            raise DataError(
                f"{table.name}: column {matches[0]} could hold labels or ids. "
                "Set data.id_column or data.label_column.",
                "data.id_column",
            )
    return matches if len(matches) == 1 else []


def _select_label_columns(columns: list[Column], table: Table) -> list[Column]:
    """Among columns of unknown names, return the only possible label, or one-hot ones."""
    if len(columns) <= 1:
        return columns
    binary_columns = [column for column in columns if _is_binary(column)]
    if len(binary_columns) == len(columns) or len(binary_columns) > 2:
        return binary_columns
    varying_columns = [column for column in columns if len(set(column.values)) > 1]
    if len(varying_columns) == 1 and not table.has_header:
        return varying_columns
    raise _create_ambiguous_label_error(columns, table)


def _create_ambiguous_label_error(columns: list[Column], table: Table) -> DataError:
    return DataError(
        f"{table.name}: any of the columns {format_list(columns, MAX_LISTED_COLUMN_COUNT)} could "
        "be the label. Set data.label_column to one of them. Multi-target tasks, which predict "
        "several targets for each image, are not supported.",
        "data.label_column",
    )


def _is_binary(column: Column) -> bool:
    values = map(fields.normalize_integer_text, set(column.values))
    return TRUE_VALUES.union(FALSE_VALUES).issuperset(values)


def _are_equivalent(column: Column, other: Column) -> bool:
    """Return whether each column determines the other, like a class's number and its name."""
    pair_count = len(set(zip(column.values, other.values, strict=True)))
    return pair_count == len(set(column.values)) == len(set(other.values))


def _read_labels(columns: list[Column], table: Table) -> list[str]:
    """Return the labels of one column, or the names of the set columns among one-hot ones."""
    if len(columns) == 1:
        return fields.normalize_labels(columns[0].values)
    if not all(map(_is_binary, columns)):
        raise _create_ambiguous_label_error(columns, table)
    class_names = [column.name or str(index) for index, column in enumerate(columns)]
    labels: list[list[str]] = [[] for _ in table.locations]
    for class_name, column in zip(class_names, columns, strict=True):
        true_values = {
            value
            for value in set(column.values)
            if fields.normalize_integer_text(value) in TRUE_VALUES
        }
        for row_labels, value in zip(labels, column.values, strict=True):
            if value in true_values:
                row_labels.append(class_name)
    for location, row_labels in zip(table.locations, labels, strict=True):
        if len(row_labels) != 1:
            raise DataError(
                f"{location}: {len(row_labels)} of the label columns {format_list(columns)} are "
                "set; expected 1. Multi-label classification is not supported. To predict one of "
                "the columns, set data.label_column to it.",
                "data.label_column",
            )
    return [row_labels[0] for row_labels in labels]
