"""Reading `data.exclude`: the training rows that no member trains on."""

from pathlib import Path

from pipeline import files
from pipeline.data import fields, listing
from pipeline.data.dataset import Dataset
from pipeline.data.discovery import dialect, names
from pipeline.errors import DataError

KEY_COLUMNS = ("id", "index", "line")  # The first of these that matches identifies a row.


def read_excluded_indices(path: Path, dataset: Dataset) -> list[int]:
    """Return the sorted indices of the rows that a table such as doubtful-labels.csv lists."""
    if not path.is_file():
        raise DataError(f"data.exclude is {path}, but there is no such file.", "data.exclude")
    text_file = dialect.open_delimited_file(listing.get_file(path))
    header_line, header = text_file.first_rows[0]
    column_names = [_normalize_column_name(name, dataset) for name in header]
    if not set(column_names) & set(KEY_COLUMNS):
        reason = "expected a header with a column named id, index (from 0) or line."
        raise text_file.create_error(header_line, reason)
    indices_by_key = _create_row_lookup(dataset)
    excluded_indices = set()
    for line_number, row in text_file.iter_rows(header_line + 1):
        values = dict(zip(column_names, row, strict=False))
        matches = (
            indices_by_key[name].get(key)
            for name in KEY_COLUMNS
            if name in values
            for key in (values[name], fields.normalize_integer_text(values[name]))
        )
        index = next((match for match in matches if match is not None), None)
        if index is None:
            reason = f"there is no such row in {dataset.schema.file}."
            raise text_file.create_error(line_number, reason)
        label = dataset.schema.classes[dataset.labels[index]]
        listed_label = values.get("label") or label
        if not fields.match_classes([listed_label], {label, files.escape_formula(label)}):
            reason = (
                f"the label is {listed_label!r}, but {dataset.schema.file}, "
                f"{dataset.format_location(index)} has {label!r}. "
                "The list is of other data, or that label has been corrected."
            )
            raise text_file.create_error(line_number, reason)
        excluded_indices.add(index)
    return sorted(excluded_indices)


def _normalize_column_name(name: str, dataset: Dataset) -> str:
    is_id = name == dataset.schema.id_name or names.get_column_type(name) == "id"
    return "id" if is_id and name.lower() not in KEY_COLUMNS else name.lower()


def _create_row_lookup(dataset: Dataset) -> dict[str, dict[str, int]]:
    ids = dataset.list_ids()
    escaped_ids = {files.escape_formula(row_id): index for index, row_id in enumerate(ids)}
    return {
        "id": escaped_ids | {row_id: index for index, row_id in enumerate(ids)},
        "index": {str(index): index for index in range(len(ids))},
        "line": {str(line): index for index, line in enumerate(dataset.lines.tolist())},
    }
