"""Inferring the delimiter, the title lines and the header of a table."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from pipeline.data import fields
from pipeline.data.discovery import names
from pipeline.data.listing import DataFile
from pipeline.data.readers import text
from pipeline.data.readers.text import DelimitedFile, Line, Row
from pipeline.data.table import Column, Table
from pipeline.errors import DataError

MIN_PREVIEW_LINE_COUNT, MAX_PREVIEW_LINE_COUNT = 6, 50
PREVIEW_LENGTH = 2**20  # characters
MAX_TITLE_FIELD_COUNT = 3  # above a table of pixels
HTML_PATTERN = re.compile(r"\s*<(!doctype|html|head|body|\?xml|!--)", re.IGNORECASE)


def open_delimited_file(file: DataFile) -> DelimitedFile:
    """Infer the delimiter, the width and the title lines from the start of `file`."""
    file.check_readable()
    lines = _read_first_lines(file)
    if not lines:
        raise DataError(f"{file} is empty.")
    if HTML_PATTERN.match(lines[0][1]):
        raise DataError(
            f"{file}, line {lines[0][0]}: this is an HTML page, not a CSV file. "
            "Sign in, and download the file again."
        )
    text_file = DelimitedFile(file, _infer_delimiter([content for _, content in lines]))
    rows = [(line[0], text_file.split_line(line)) for line in lines]
    width_counts = Counter(len(row) for _, row in rows)
    width = max(width_counts, key=lambda w: (width_counts[w] if len(rows) > 4 else 0, w))
    title_count = _count_title_rows(rows, width)
    return replace(
        text_file, width=width, first_rows=rows[title_count:], title_line_count=title_count
    )


def find_pixel_header(text_file: DelimitedFile) -> tuple[list[str], int]:
    """Return the column names of a pixel table, if it has any, and its first data line."""
    line_number, header = text_file.first_rows[0]
    if not _is_pixel_header(header):
        return [], line_number
    if len(text_file.first_rows) == 1:
        raise DataError(f"{text_file.file} has a header and no rows.")
    first_line, first_row = text_file.first_rows[1]
    if len(header) == text_file.width - 1:
        row_names = [row[0] for _, row in text_file.first_rows[1:]]
        if not first_row[-1]:  # A delimiter ends each row.
            header = [*header, ""]
        elif len(set(row_names)) == len(row_names):  # R writes no name for its row names.
            header = ["", *header]
    if len(header) != text_file.width:
        reason = (
            f"the header has {len(header)} names, but the rows have {text_file.width} fields. "
            "Give every column a name, or remove the header."
        )
        raise text_file.create_error(line_number, reason)
    name, count = Counter(filter(None, header)).most_common(1)[0]
    if count > 1:
        raise text_file.create_error(line_number, f"{count} columns are named {name!r}.")
    return header, first_line


def read_table(
    file: DataFile, max_row_count: int | None = None, allow_short_rows: bool = False
) -> Table:
    """Read a table without pixels. The header of a text file is left as its first row."""
    if names.get_file_format(file) == "frame":
        from pipeline.data.readers import frames

        frame = frames.read_frame(file, max_row_count)
        return frames.convert_to_table(frame, str(file), range(frame.shape[1]))
    text_file = open_delimited_file(file)
    rows = list(itertools.islice(text_file.iter_rows(text_file.first_rows[0][0]), max_row_count))
    width, first_row = text_file.width, rows[0][1]
    if len(first_row) == width - 1:
        has_trailing_delimiter = all(not row[-1] for _, row in rows[1:])
        first_row.insert(width if has_trailing_delimiter else 0, "")  # or else R's row names
    if allow_short_rows:
        width = max(width, len(first_row))
    for line_number, row in rows:
        if allow_short_rows:
            row += [""] * (width - len(row))
        if len(row) != width:
            raise text_file.create_error(line_number, f"expected {width} fields, found {len(row)}.")
    values = zip(*(row for _, row in rows), strict=True)
    columns = [Column(index, None, list(column)) for index, column in enumerate(values)]
    while not any(columns[-1].values) and len(columns) > 1:  # Spreadsheets add empty columns.
        columns.pop()
    name = str(file)
    return Table(name, columns, len(columns), [f"{name}, line {number}" for number, _ in rows])


def infer_header(table: Table) -> Table:
    """Turn the first row of the result of `read_table` into the header, if it is one."""
    if table.has_header or len(table.locations) < 2:
        return table
    first_row = [column.values[0] for column in table.columns]
    is_new = [column.values[0] not in column.values[1:] for column in table.columns]
    has_known_name = any(
        new and names.get_column_type(field) for field, new in zip(first_row, is_new, strict=True)
    )
    # pandas names the columns of a one-hot array 0, 1, 2, ...
    if (
        len(first_row) > 2
        and first_row[0] == "0"
        and fields.is_row_numbering(first_row)
        and all(is_new[2:])
    ):
        values = {value for column in table.columns for value in column.values[1:]}
        if set(map(fields.normalize_integer_text, values)) <= {"0", "1", "True", "False"}:
            return table.promote_header()
    has_data = any(
        fields.is_number(field) or "." + field.rpartition(".")[2].lower() in names.IMAGE_SUFFIXES
        for field in first_row
    )
    return table.promote_header() if has_known_name or (all(is_new) and not has_data) else table


def _read_first_lines(file: DataFile) -> list[Line]:
    lines: list[Line] = []
    for block in text.iter_line_blocks(file, min(text.BLOCK_LENGTH, PREVIEW_LENGTH)):
        lines += block
        if len(lines) >= MIN_PREVIEW_LINE_COUNT:
            break
    return lines[:MAX_PREVIEW_LINE_COUNT]


def _infer_delimiter(lines: list[str]) -> str:
    lines = [re.sub(r"\[[^\]]*\]", "[]", line) for line in lines]  # A list is one field.
    # Between semicolons or tabs, a comma may be a decimal mark.
    weights = {",": 1, ";": 2, "\t": 2}
    scores = {
        delimiter: weight * median(line.count(delimiter) for line in lines)
        for delimiter, weight in weights.items()
    }
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # Words with spaces between them are more likely one label than two fields.
    words = lines[-1].split()
    return " " if len(words) > 1 and fields.is_number(words[-1]) else ","


def _is_pixel_header(row: list[str]) -> bool:
    if any(map(fields.is_pixel_field, row)):
        return False
    numbers = [fields.normalize_integer_text(field) for field in row if fields.is_number(field)]
    distinct_numbers = set(numbers)
    # pandas names the columns of an array 0, 1, 2, ...
    numberings = [set(map(str, range(first, first + len(distinct_numbers)))) for first in (0, 1)]
    is_numbering = len(distinct_numbers) >= len(numbers) - 1 and distinct_numbers in numberings
    return is_numbering or len(numbers) <= len(row) / 2


def _count_title_rows(rows: Sequence[Row], width: int) -> int:
    """Count the leading rows that are not part of the table. A truncated data row is not one."""
    count = 0
    while count < len(rows) - 1 and _is_sparse_row(rows[count][1], width):
        count += 1
    title_rows = [list(filter(None, row)) for _, row in rows[:count]]
    first_row = rows[count][1]
    is_pixel_table = width >= fields.MIN_PIXEL_COUNT or any(map(fields.is_pixel_field, first_row))
    has_header = _is_pixel_header(first_row) if is_pixel_table else _has_known_name(first_row)
    if has_header:
        return count
    # Some files begin with their row count and their column count.
    column_counts = {str(width - label_count) for label_count in range(3)}
    if is_pixel_table and any(column_counts.intersection(row) for row in title_rows):
        return count
    first_field_patterns = {names.mask_digits(row[0]) for _, row in rows[count:]}
    for index, row in enumerate(title_rows):
        if any(map(fields.is_number, row)) or names.mask_digits(row[0]) in first_field_patterns:
            return index
    return count


def _has_known_name(row: list[str]) -> bool:
    return any(map(names.get_column_type, filter(None, row)))


def _is_sparse_row(row: list[str], width: int) -> bool:
    values = list(filter(None, row))
    if not values:
        return False
    if width >= fields.MIN_PIXEL_COUNT and len(values) <= MAX_TITLE_FIELD_COUNT:
        return True
    is_sparse = len(values) <= width / 2 or values[0].startswith("sep=")
    is_header = len(values) >= fields.MIN_PIXEL_COUNT or (width == 2 and values == row[1:])
    return is_sparse and not is_header and sum(map(fields.is_number, values)) <= len(values) / 2
