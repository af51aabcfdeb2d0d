"""A text table of pixels, with one pixel per field or all of a row's pixels in one field."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline.data import fields
from pipeline.data.image_set import check_size_limits
from pipeline.data.layout import PixelColumns
from pipeline.data.readers import text
from pipeline.data.readers.text import DelimitedFile, Line
from pipeline.data.table import Column, Table
from pipeline.errors import DataError

MAX_ARROW_WIDTH = 5000  # Arrow has a cost per column and block; above this, NumPy is faster.
MAX_QUOTED_LENGTH = 40  # of a field in an error message

ParsedBlock = tuple[np.ndarray, dict[int, list[str]]]  # the pixels, and the other columns


@dataclass
class DelimitedReader:
    """Reads the pixels in blocks, and collects the other columns meanwhile."""

    text_file: DelimitedFile
    first_line: int
    columns: PixelColumns
    lines: list[int] = field(default_factory=list)  # of the rows that have been read
    _other_values: dict[int, list[str]] = field(default_factory=dict)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 arrays of shape (block row count, values per row)."""
        self.lines = []
        self._other_values = {index: [] for index in self.columns.other_indices}
        for block in self.text_file.iter_blocks(self.first_line):
            self.lines += [line_number for line_number, _ in block]
            check_size_limits(self.text_file.file, len(self.lines), self.columns.shape)
            pixels, other_values = self._parse_block(block)
            for index, values in other_values.items():
                self._other_values[index] += [value.strip() for value in values]
            yield pixels

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create an error that names the line and, if given, the pixel."""
        pixel_name = "" if pixel_index is None else f"{self.columns.get_pixel_name(pixel_index)} "
        return self.text_file.create_error(self.lines[row_index], pixel_name + reason)

    def get_table(self) -> Table:
        """Return the columns that are not pixels, once `iter_blocks` is exhausted."""
        name, header = str(self.text_file.file), self.columns.header
        columns = [
            Column(index, header[index] if header else None, values)
            for index, values in sorted(self._other_values.items())
        ]
        width = len(self.columns.pixel_indices) + len(columns)
        return Table(name, columns, width, [f"{name}, line {line}" for line in self.lines])

    def _parse_block(self, block: list[Line]) -> ParsedBlock:
        content = "\n".join(line for _, line in block)
        has_decimal_commas = (
            self.text_file.delimiter != "," and "." not in content and re.search(r"\d,\d", content)
        )
        is_wide = self.text_file.width > MAX_ARROW_WIDTH
        parse = self._parse_with_numpy if is_wide else self._parse_with_arrow
        try:
            pixels, other_values = parse(content, "," if has_decimal_commas else ".")
        except ValueError:
            raise self._find_first_error(block) from None
        if pixels.shape != (len(block), math.prod(self.columns.shape)):
            raise self._find_first_error(block)
        return pixels, other_values

    def _parse_with_arrow(self, content: str, decimal_point: str) -> ParsedBlock:
        columns = self.columns
        names = [str(index) for index in range(self.text_file.width)]
        types = dict.fromkeys(names, pa.string())
        if not columns.is_single_column:
            types |= {str(index): pa.float32() for index in columns.pixel_indices}
        # Arrow's threads may release their input while Python exits. If the input were a Python
        # object, they would need the GIL then, and abort the process.
        buffer = pa.BufferOutputStream()
        buffer.write(content.encode())
        table = pyarrow.csv.read_csv(
            buffer.getvalue(),
            pyarrow.csv.ReadOptions(column_names=names, block_size=text.BLOCK_LENGTH // 2),
            pyarrow.csv.ParseOptions(delimiter=self.text_file.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=[], decimal_point=decimal_point
            ),
        )
        other_values = {index: table[index].to_pylist() for index in columns.other_indices}
        if columns.is_single_column:
            pixel_fields = table[columns.pixel_indices[0]].to_pylist()
            # loadtxt would skip an empty line.
            rows = [fields.normalize_pixel_field(value) or "empty" for value in pixel_fields]
            return np.loadtxt(rows, "float32", comments=None, ndmin=2), other_values
        batches = table.select(columns.pixel_indices).to_batches()
        return np.concatenate([batch.to_tensor().to_numpy() for batch in batches]), other_values

    def _parse_with_numpy(self, content: str, decimal_point: str) -> ParsedBlock:
        text_file, lines = self.text_file, content.split("\n")
        widths = {
            len(text_file.split_line((0, line), strip=False))
            if '"' in line
            else line.count(text_file.delimiter) + 1
            for line in lines
        }
        if widths != {text_file.width}:
            raise ValueError("The rows differ in length.")
        load = partial(
            np.loadtxt, delimiter=text_file.delimiter, quotechar='"', comments=None, ndmin=2
        )
        other_values = {
            index: [str(value) for value in load(lines, object, usecols=index).flat]
            for index in self.columns.other_indices
        }
        lines = [line.replace(decimal_point, ".") for line in lines]
        return load(lines, "float32", usecols=self.columns.pixel_indices), other_values

    def _find_first_error(self, block: list[Line]) -> DataError:
        """Parse a block that is known to be invalid line by line, to locate the error."""
        for line in block:
            if reason := self._describe_row_error(self.text_file.split_line(line)):
                return self.text_file.create_error(line[0], reason)
        reason = f"from here to line {block[-1][0]}, a quote is open or decimal marks are mixed."
        return self.text_file.create_error(block[0][0], reason)

    def _describe_row_error(self, row: list[str]) -> str | None:
        columns, width = self.columns, self.text_file.width
        expected_count = math.prod(columns.shape)
        if len(row) != width and columns.is_single_column:
            return f"expected {width} fields, found {len(row)}."
        if len(row) != width:
            pixel_count = max(0, len(row) - (width - expected_count))
            return f"expected {expected_count} pixels, found {pixel_count}."
        values = [row[index] for index in columns.pixel_indices]
        if columns.is_single_column:
            values = fields.normalize_pixel_field(values[0]).split()
        if len(values) != expected_count:
            return f"expected {expected_count} pixels, found {len(values)}."
        for index, value in enumerate(values):
            if not ((value.isascii() and value.isdigit()) or fields.is_number(value)):
                problem = f"{value[:MAX_QUOTED_LENGTH]!r}, not a number" if value else "empty"
                return f"{columns.get_pixel_name(index)} is {problem}."
        return None
