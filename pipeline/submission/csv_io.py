"""Writing a submission, and validating one against its template."""

import csv
import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from pipeline import files
from pipeline.data import listing
from pipeline.data.fields import is_number
from pipeline.data.readers.text import DelimitedFile
from pipeline.errors import SubmissionError
from pipeline.submission.template import Template

SUM_TOLERANCE = 0.01  # for probabilities that were rounded
# Kaggle's log loss clips at the lower bound. The upper is the last below 1 at 8 significant digits.
MIN_PROBABILITY, MAX_PROBABILITY = 1e-15, 1 - 1e-8
MAX_QUOTED_LENGTH = 80  # of a value in an error message


def write_submission(
    path: Path, template: Template, classes: list[str], probabilities: np.ndarray
) -> None:
    """Write each row's most probable class or, if the template requires it, its probabilities.

    The new file is validated before it replaces an existing one.

    Args:
        path: The CSV file.
        template: The header, the ids and the type of prediction.
        classes: The class names.
        probabilities: Of shape (test row count, class_count).
    """
    class_indices, labels = template.probability_class_indices, template.labels or classes
    predicted_indices = probabilities.argmax(axis=1).tolist()
    if class_indices and _is_saturated(probabilities[:, class_indices]):
        # Validation would mistake them for labels.
        probabilities = probabilities.astype("float64").clip(MIN_PROBABILITY, MAX_PROBABILITY)

    def generate_rows() -> Iterator[list[str]]:
        yield template.header
        for row_id, index in template.row_indices.items():
            if class_indices:
                fields = _format_probabilities(probabilities[index, class_indices])
            else:
                fields = [labels[predicted_indices[index]]]
            fields.insert(template.id_column, row_id)
            yield fields

    with files.replace_atomically(path) as temporary_path:
        # An error from `files.write_csv` would name `temporary_path` instead of `path`.
        with temporary_path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(generate_rows())
        validate_submission(temporary_path, template, classes)


def write_probabilities(
    path: Path, template: Template, classes: list[str], probabilities: np.ndarray
) -> None:
    """Write the template's ids and one column per class, with formulas escaped."""

    def generate_rows() -> Iterator[list[str]]:
        id_name = template.header[template.id_column]
        yield [files.escape_formula(name) for name in (id_name, *classes)]
        for row_id, index in template.row_indices.items():
            yield [files.escape_formula(row_id), *_format_probabilities(probabilities[index])]

    files.write_csv(path, generate_rows())


def validate_submission(path: Path, template: Template, classes: list[str]) -> None:
    """Check the header, the ids and the predictions as strictly as Kaggle: `7.0` is not `7`.

    Raises:
        SubmissionError: For the first error, with its line number.
        DataError: If the file cannot be read as text.
    """
    file, *other_files = listing.list_files(path) or [listing.get_file(path)]
    if other_files:
        raise SubmissionError(f"{path} holds {len(other_files) + 1} files; expected one CSV file.")
    file.check_readable()
    csv_file = DelimitedFile(file, ",")
    lines = (line for block in csv_file.iter_blocks(1) for line in block)

    header_line = next(lines, (1, ""))
    if csv_file.split_line(header_line, strip=False) != template.header:
        line_number, content = header_line
        expected_header = ",".join(template.header)[:MAX_QUOTED_LENGTH]
        raise SubmissionError(
            f"{file}, line {line_number}: expected the header {expected_header!r}, "
            f"found {content[:MAX_QUOTED_LENGTH]!r}."
        )

    class_names = dict.fromkeys(template.labels or classes)  # an ordered set
    line_numbers_by_id: dict[str, int] = {}
    has_fraction = False
    for line in lines:
        line_number, fields = line[0], csv_file.split_line(line, strip=False)
        if reason := _find_row_error(fields, template, class_names, line_numbers_by_id):
            raise SubmissionError(f"{file}, line {line_number}: {reason}")
        line_numbers_by_id[fields.pop(template.id_column)] = line_number
        if template.probability_class_indices and not has_fraction:
            has_fraction = any(0 < float(field) < 1 for field in fields)

    if missing_ids := [
        row_id for row_id in template.row_indices if row_id not in line_numbers_by_id
    ]:
        raise SubmissionError(
            f"{file}: expected {len(template.row_indices):,} rows, "
            f"found {len(line_numbers_by_id):,}. The first missing id is {missing_ids[0]!r}."
        )
    if template.probability_class_indices and not has_fraction:
        raise SubmissionError(
            f"{file} holds only 0 and 1, but the sample submission has probabilities."
        )


def _find_row_error(
    fields: list[str], template: Template, classes: Collection[str], previous_ids: dict[str, int]
) -> str | None:
    if len(fields) != len(template.header):
        return f"expected {len(template.header)} fields, found {len(fields)}."
    row_id = fields[template.id_column]
    if row_id not in template.row_indices:
        return (
            f"unknown id {row_id!r}; the first expected id is {next(iter(template.row_indices))!r}."
        )
    if row_id in previous_ids:
        return f"duplicate id {row_id!r}, first seen on line {previous_ids[row_id]}."
    predictions = fields[: template.id_column] + fields[template.id_column + 1 :]
    if template.probability_class_indices:
        return _find_probability_error(predictions)
    if predictions[0] not in classes:
        return f"the label {predictions[0]!r} is not a class, such as {next(iter(classes))!r}."
    return None


def _find_probability_error(fields: list[str]) -> str | None:
    for field in fields:
        if "," in field or not (is_number(field) and 0 <= float(field) <= 1):
            return f"{field[:MAX_QUOTED_LENGTH]!r} is not a probability from 0 to 1."
    total = math.fsum(map(float, fields))
    if len(fields) > 1 and abs(total - 1) > SUM_TOLERANCE:
        return f"the probabilities sum to {total:.3g}; expected 1."
    return None


def _is_saturated(probabilities: np.ndarray) -> bool:
    """Return whether every value would be written as exactly 0 or 1."""
    return bool(np.all((probabilities == 0) | (probabilities.astype("float64") > MAX_PROBABILITY)))


def _format_probabilities(probabilities: np.ndarray) -> list[str]:
    return [f"{probability:#.8g}" for probability in probabilities.tolist()]
