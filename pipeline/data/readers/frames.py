"""pandas DataFrames from Python, or from Parquet and JSON Lines files."""

import io
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pipeline.data import fields, image_set, listing
from pipeline.data.layout import PixelColumns
from pipeline.data.listing import DataFile
from pipeline.data.readers import text
from pipeline.data.readers.arrays import BLOCK_VALUE_COUNT
from pipeline.data.table import Column, Table
from pipeline.errors import DataError


@dataclass(frozen=True)
class FrameReader:
    """Reads the pixel columns of a DataFrame."""

    name: str
    frame: pd.DataFrame
    columns: PixelColumns

    @property
    def lines(self) -> list[int]:
        """The number of each row, from 1."""
        return list(range(1, len(self.frame) + 1))

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 copies of shape (block row count, values per row)."""
        pixel_frame = self.frame.iloc[:, self.columns.pixel_indices]
        block_length = max(1, BLOCK_VALUE_COUNT // math.prod(self.columns.shape))
        for start in range(0, len(pixel_frame), block_length):
            block = pixel_frame.iloc[start : start + block_length]
            if self.columns.is_single_column:
                rows = enumerate(block.iloc[:, 0], start)
                block = pd.DataFrame(np.array([self._split_pixels(*row) for row in rows]))
            try:
                yield block.to_numpy("float32", copy=True, na_value=np.nan)
            except (ValueError, TypeError):  # As NaN, a non-number is reported with its location.
                yield block.apply(pd.to_numeric, errors="coerce").to_numpy("float32", copy=True)

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create an error that names the row and, if given, the pixel."""
        pixel_name = "" if pixel_index is None else f"{self.columns.get_pixel_name(pixel_index)} "
        return DataError(f"{self.name}, row {row_index + 1}: {pixel_name}{reason}")

    def get_table(self) -> Table:
        """Return the columns that are not pixels."""
        return convert_to_table(self.frame, self.name, sorted(self.columns.other_indices))

    def _split_pixels(self, row_index: int, value: Any) -> object:
        is_text = isinstance(value, str)
        pixels = fields.normalize_pixel_field(value).split() if is_text else _flatten_array(value)
        expected_count = math.prod(self.columns.shape)
        if len(pixels) != expected_count:
            reason = f"expected {expected_count} pixels, found {len(pixels)}."
            raise self.create_error(row_index, None, reason)
        return pixels


def read_frame(file: DataFile, max_row_count: int | None = None) -> pd.DataFrame:
    """Read a Parquet or JSON Lines file, or its first rows. A named index becomes a column."""
    file.check_readable()
    read = _read_json_lines if file.suffix == ".jsonl" else _read_parquet
    frame = read(file, max_row_count)
    if frame.empty:
        raise DataError(f"{file} is empty.")
    new_names = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(new_names) if new_names else frame


def convert_to_table(frame: pd.DataFrame, name: str, indices: Sequence[int]) -> Table:
    """Return the columns at `indices` as text, and the index unless it is the default one."""
    columns = [
        Column(index, str(frame.columns[index]).strip(), format_values(frame.iloc[:, index]))
        for index in indices
    ]
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        columns.append(Column(None, "", [str(value) for value in frame.index]))
    locations = [f"{name}, row {index + 1}" for index in range(len(frame))]
    return Table(name, columns, frame.shape[1], locations)


def format_values(values: pd.Series | np.ndarray) -> list[str]:
    """Return values as a CSV file would hold them. A list is separated by spaces."""

    def format_value(value: object) -> str:
        if isinstance(value, np.ndarray | list):
            return " ".join(map(str, _flatten_array(value)))
        if isinstance(value, bytes):
            return value.decode(errors="replace").strip()
        return "" if pd.isna(value) else str(value).strip()

    return [format_value(value) for value in values.tolist()]


def find_encoded_image_columns(frame: pd.DataFrame) -> list[int]:
    """Return the indices of the columns that hold image files, as Hugging Face stores them."""
    return [
        index
        for index, value in enumerate(frame.head(1).to_numpy(object)[0])
        if (isinstance(value, bytes) and not _is_text(value))
        or (isinstance(value, dict) and "bytes" in value)
    ]


def list_encoded_images(frame: pd.DataFrame, name: str, column_index: int) -> list[DataFile]:
    """Return the image file that each row holds."""
    files = []
    for number, value in enumerate(frame.iloc[:, column_index], 1):
        content = (value.get("bytes") if isinstance(value, dict) else value) or b""
        opener = partial(io.BytesIO, content)
        files.append(DataFile("", f"{name}, row {number}", len(content), opener))
    return files


def index_by_image_paths(frame: pd.DataFrame, column_index: int) -> pd.DataFrame:
    """Replace a default index by the paths of the encoded images, if they identify the rows."""
    values = frame.iloc[:, column_index]
    paths = [value.get("path") if isinstance(value, dict) else None for value in values]
    are_ids = all(paths) and len(set(paths)) == len(paths)
    has_default_index = frame.index.equals(pd.RangeIndex(len(frame)))
    return frame.set_axis(paths) if are_ids and has_default_index else frame


def _is_text(content: bytes) -> bool:
    return bool(content) and content.isascii() and content.decode().isprintable()


def _flatten_array(value: Any) -> np.ndarray:
    """Flatten a list or an array. Arrow returns a nested list as an array of arrays."""
    try:
        values = np.ravel(value)
    except ValueError:  # The nested lists differ in length.
        return np.concatenate([_flatten_array(item) for item in value])
    if len(values) and isinstance(values[0], np.ndarray):
        return np.concatenate([_flatten_array(item) for item in values])
    return values


def _read_parquet(file: DataFile, max_row_count: int | None) -> pd.DataFrame:
    with file.open() as stream:
        buffer = pa.BufferOutputStream()  # Arrow must own its input: see delimited.py.
        buffer.write(stream.read())
    try:
        parquet = pyarrow.parquet.ParquetFile(buffer.getvalue())
        metadata = parquet.metadata
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        listing.check_file_size(file, sum(group.total_byte_size for group in row_groups))
        if metadata.num_rows * metadata.num_columns > image_set.MAX_TOTAL_VALUES:
            raise DataError(f"{file} exceeds the limit of {image_set.MAX_TOTAL_VALUES:,} values.")
        if max_row_count and metadata.num_rows:
            return next(parquet.iter_batches(max_row_count)).to_pandas()
        return parquet.read().to_pandas()
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, StopIteration):
        message = f"{file} is truncated, or is not a Parquet file. Download it again."
        raise DataError(message) from None


def _read_json_lines(file: DataFile, max_row_count: int | None) -> pd.DataFrame:
    lines = itertools.chain.from_iterable(text.iter_line_blocks(file, text.BLOCK_LENGTH))
    records = []
    for line_number, line in itertools.islice(lines, max_row_count):
        try:
            records.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise DataError(f"{file}, line {line_number}: expected a JSON object.") from None
    return pd.DataFrame(records, dtype=object)
