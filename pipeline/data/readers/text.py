"""Delimited text as numbered lines and their fields."""

import csv
import io
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.data import fields
from pipeline.data.listing import DataFile
from pipeline.errors import DataError

Line = tuple[int, str]  # the line number, from 1, and the text
Row = tuple[int, list[str]]  # the line number and the fields

BLOCK_LENGTH = 8 * 2**20  # characters that are read at once; also the limit of one line
MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_FIELD_COUNT = 200, 200_000  # of each block


@dataclass(frozen=True)
class DelimitedFile:
    """A text file with a known delimiter."""

    file: DataFile
    delimiter: str
    width: int = 0  # fields per row
    first_rows: Sequence[Row] = ()  # the header, if any, and a few rows; no title
    title_line_count: int = 0

    def iter_blocks(self, first_line: int) -> Iterator[list[Line]]:
        """Yield the lines from `first_line` on that are not blank, in blocks of BLOCK_LENGTH."""
        for block in iter_line_blocks(self.file, BLOCK_LENGTH):
            if lines := [self._normalize_spaces(line) for line in block if line[0] >= first_line]:
                yield lines

    def iter_rows(self, first_line: int) -> Iterator[Row]:
        """Yield the fields of those lines. It is too slow for pixels."""
        for block in self.iter_blocks(first_line):
            for line in block:
                yield line[0], self.split_line(line)

    def sample_columns(self, first_line: int, indices: list[int]) -> dict[int, list[str]]:
        """Return some columns of rows from all over the file, which may be sorted by label."""
        generator = random.Random(0)  # A fixed stride could coincide with a cycle of the labels.
        row_count = max(1, min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_FIELD_COUNT // self.width))
        columns: dict[int, list[str]] = {index: [] for index in indices}
        for block in self.iter_blocks(first_line):
            for line in sorted(generator.sample(block, min(len(block), row_count))):
                row = self.split_line(line)
                if len(row) == self.width:
                    for index, values in columns.items():
                        values.append(fields.normalize_integer_text(row[index]))
        return columns

    def split_line(self, line: Line, strip: bool = True) -> list[str]:
        """Return the fields of a line, by default without the spaces around them."""
        line_number, text = self._normalize_spaces(line)
        try:
            row = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=strip))
        except csv.Error as error:
            raise self.create_error(line_number, f"invalid CSV row: {error}.") from None
        return [field.strip() for field in row] if strip else row

    def create_error(self, line_number: int, reason: str) -> DataError:
        """Create an error about one line."""
        return DataError(f"{self.file}, line {line_number}: {reason}")

    def _normalize_spaces(self, line: Line) -> Line:
        """If the delimiter is a space, any run of spaces counts as one."""
        return (line[0], " ".join(line[1].split())) if self.delimiter == " " else line


def iter_line_blocks(file: DataFile, block_length: int) -> Iterator[list[Line]]:
    """Yield the lines that hold more than delimiters, about `block_length` characters at a time."""
    with file.open() as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        line_count = 0
        while chunk := text.read(block_length):
            line_end = text.readline(BLOCK_LENGTH)
            lines = (chunk + line_end).removesuffix("\n").split("\n")
            if len(line_end) == BLOCK_LENGTH:
                raise DataError(
                    f"{file}, line {line_count + len(lines)}: the line exceeds the limit of "
                    f"{BLOCK_LENGTH:,} characters."
                )
            numbered_lines = enumerate(lines, line_count + 1)
            if block := [line for line in numbered_lines if line[1].strip(' \t,;"')]:
                yield block
            line_count += len(lines)
