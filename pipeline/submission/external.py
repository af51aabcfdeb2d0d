"""Reading class probabilities from any CSV file, such as another framework's."""

from pathlib import Path

import numpy as np

from pipeline import files
from pipeline.data import fields, joins, listing
from pipeline.data.discovery.sample_submission import read_sample_submission
from pipeline.data.layout import Annotations, SampleSubmission
from pipeline.errors import DataError, SubmissionError
from pipeline.submission import class_mapping
from pipeline.submission.csv_io import SUM_TOLERANCE
from pipeline.submission.template import Template


def read_probability_table(path: Path) -> SampleSubmission | None:
    """Parse `path`, or return None if it holds labels rather than probabilities."""
    table = read_sample_submission([listing.get_file(path)])
    if table is None or len(table.prediction_columns) > 1:
        return table
    numbers = map(fields.parse_number, filter(fields.is_number, table.prediction_columns[0].values))
    return table if any(0 < number < 1 for number in numbers) else None


def align_probabilities(
    table: SampleSubmission, template: Template, classes: list[str]
) -> np.ndarray:
    """Join the rows by id and the columns by class.

    Returns:
        Probabilities of shape (test row count, class_count), in the order of the test images.

    Raises:
        SubmissionError: If an id or a class is missing or unknown, or a value is no probability.
    """
    values = _parse_values(table)
    if values.shape[1] == 1 and len(classes) == 2:
        positive_index = class_mapping.find_positive_class(table, classes, template.labels)
        submitted_indices = template.probability_class_indices or []
        if len(submitted_indices) == 1 and table.prediction_names[0] in template.header:
            [positive_index] = submitted_indices
        values, class_indices = (
            np.hstack([values, 1 - values]),
            [positive_index, 1 - positive_index],
        )
    else:
        class_indices = _match_columns(table, template, classes)
    sums = values.sum(axis=1)
    if (np.abs(sums - 1) > SUM_TOLERANCE).any():
        index = int(np.abs(sums - 1).argmax())
        raise SubmissionError(
            f"{table.locations[index]}: the probabilities sum to {sums[index]:.3g}; expected 1."
        )
    probabilities = np.empty((len(template.row_indices), len(classes)), "float32")
    probabilities[np.ix_(_match_rows(table, template), class_indices)] = values / sums[:, None]
    return probabilities


def _parse_values(table: SampleSubmission) -> np.ndarray:
    columns = []
    for column in table.prediction_columns:
        numbers = [fields.parse_number(v) if fields.is_number(v) else -1 for v in column.values]
        for location, number, value in zip(table.locations, numbers, column.values, strict=True):
            if not 0 <= number <= 1:
                message = f"{column} is {value!r}; expected a probability from 0 to 1."
                raise SubmissionError(f"{location}: {message}")
        columns.append(numbers)
    return np.array(columns).T


def _match_columns(table: SampleSubmission, template: Template, classes: list[str]) -> list[int]:
    """Return each column's class, by its name in the data, in --probabilities or as submitted."""
    spellings = [classes, [files.escape_formula(name) for name in classes], template.labels]
    if len(template.probability_class_indices or []) == len(classes):
        column_names = [n for i, n in enumerate(template.header) if i != template.id_column]
        order = np.argsort(template.probability_class_indices or [])
        spellings.append([column_names[index] for index in order])
    for class_names in filter(None, spellings):
        try:
            return class_mapping.match_class_columns(table, class_names, None)
        except DataError:
            continue
    raise SubmissionError(
        f"{table.file}: expected an id and one column per class, named like {classes[0]!r}; found "
        f"{len(table.prediction_names)} columns for {len(classes)} classes, such as "
        f"{table.prediction_names[0]!r}."
    )


def _match_rows(table: SampleSubmission, template: Template) -> list[int]:
    """Return each row's test image."""
    test_ids = list(template.row_indices)
    if len(table.ids) != len(test_ids):
        message = f"expected {len(test_ids):,} rows, found {len(table.ids):,}."
        raise SubmissionError(f"{table.file}: {message}")
    unescaped_ids = {files.escape_formula(test_id): test_id for test_id in test_ids}
    ids = [i if i in template.row_indices else unescaped_ids.get(i, i) for i in table.ids]
    positions = joins.match_rows(ids, table.file, Annotations([], ids=test_ids), "the test set")
    indices = []
    for row_id, position, location in zip(ids, positions, table.locations, strict=True):
        if position is None:
            message = f"unknown id {row_id!r}; the first expected id is {test_ids[0]!r}."
            raise SubmissionError(f"{location}: {message}")
        indices.append(template.row_indices[test_ids[position]])
    return indices
