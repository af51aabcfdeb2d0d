"""Arrays from Python, or from .npy, .npz and IDX files. Pickles are never loaded."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from pipeline.data import listing
from pipeline.data.listing import DataFile
from pipeline.data.table import Table
from pipeline.errors import DataError

BLOCK_VALUE_COUNT = 2**22
IDX_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True)
class ArrayReader:
    """Reads an array whose first axis is the rows."""

    name: str
    array: np.ndarray

    @property
    def lines(self) -> list[int]:
        """The number of each row, from 1."""
        return list(range(1, len(self.array) + 1))

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 copies of shape (block row count, values per row)."""
        value_count = math.prod(self.array.shape[1:])
        block_length = max(1, BLOCK_VALUE_COUNT // value_count)
        for start in range(0, len(self.array), block_length):
            block = np.array(self.array[start : start + block_length], "float32")
            yield block.reshape(-1, value_count)

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create an error that names the row and, if given, the pixel."""
        pixel_name = "" if pixel_index is None else f"pixel {pixel_index + 1} "
        return DataError(f"{self.name}, row {row_index + 1}: {pixel_name}{reason}")

    def get_table(self) -> Table:
        """Return a table without columns: an array holds only pixels."""
        return Table(self.name, [], 0, [f"{self.name}, row {line}" for line in self.lines])


def read_array_shape(file: DataFile) -> tuple[int, ...]:
    """Return the shape from the header of a .npy or IDX file."""
    with file.open() as stream:
        return _read_header(file, stream)[0]


def read_array(file: DataFile) -> np.ndarray:
    """Read a .npy or IDX file, checking its size before its content."""
    with file.open() as stream:
        shape, is_fortran_order, dtype = _read_header(file, stream)
        if dtype.hasobject:
            raise DataError(
                f"{file} holds pickled objects, which could run code if they were loaded. "
                "Save it as an array of numbers or of text, such as `array.astype(str)`."
            )
        byte_count = math.prod(shape) * dtype.itemsize
        listing.check_file_size(file, byte_count)
        content = bytearray()
        while chunk := stream.read(min(2**24, byte_count + 1 - len(content))):
            content += chunk
    if len(content) != byte_count or not byte_count:
        raise DataError(
            f"{file} is truncated, empty or corrupted: expected {byte_count:,} bytes of values, "
            f"found {len(content):,}. Download it again."
        )
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran_order else "C")


def format_values(array: np.ndarray) -> list[str]:
    """Return the values of a one-dimensional array as a CSV file would hold them."""
    values = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in array.flat)
    return [str(value).strip() for value in values]


def decode_one_hot(array: np.ndarray, name: object) -> np.ndarray:
    """Return the class indices of one-hot labels (row_count, class_count), or raise DataError."""
    if not np.isin(array, (0, 1)).all():
        raise DataError(
            f"{name} has {array.shape[1]} values per row that are not one-hot. Multi-target tasks "
            "and soft labels are not supported: give each image one class."
        )
    label_counts = array.sum(axis=1)
    if (label_counts != 1).any():
        index = int((label_counts != 1).argmax())
        raise DataError(
            f"{name}, row {index + 1}: {label_counts[index]:g} labels are set. Multi-label "
            "classification is not supported: give each image one class."
        )
    return array.argmax(axis=1)


def _read_header(file: DataFile, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if file.suffix == ".npy":
            if npy_format.read_magic(stream) == (1, 0):
                return npy_format.read_array_header_1_0(stream)
            return npy_format.read_array_header_2_0(stream)
        magic, type_code, axis_count = struct.unpack(">HBB", stream.read(4))
        if magic == 0:
            shape = struct.unpack(f">{axis_count}I", stream.read(4 * axis_count))
            return shape, False, np.dtype(IDX_DTYPES[type_code])
    except (ValueError, KeyError, TypeError, SyntaxError, TokenError, struct.error):
        pass
    file.check_readable()
    raise DataError(f"{file} is corrupted, or is not a .npy or IDX file. Download it again.")
