"""Loading tables and arrays of pixels: discover the columns, read the rows, and scale them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import fields, scaling
from pipeline.data.discovery import dialect, pixel_columns, shapes
from pipeline.data.discovery.pixel_columns import TablePreview
from pipeline.data.geometry import reshape_to_images
from pipeline.data.image_set import check_size_limits
from pipeline.data.layout import PixelColumns
from pipeline.data.listing import DataFile
from pipeline.data.readers.arrays import ArrayReader
from pipeline.data.schema import ImageFormat, Schema, Shape
from pipeline.data.table import Table, concatenate_tables
from pipeline.errors import DataError
from pipeline.formatting import format_count, format_shape

if TYPE_CHECKING:
    import pandas as pd

PREVIEW_ROW_COUNT, SAMPLE_ROW_COUNT = 5, 200  # of a DataFrame


class PixelReader(scaling.PixelValues, Protocol):
    """The interface of the readers of tables and arrays."""

    @property
    def lines(self) -> list[int]:
        """The line or the number of each row that has been read."""

    def get_table(self) -> Table:
        """Return the columns that are not pixels, once all rows have been read."""


@dataclass(frozen=True)
class PixelInput:
    """A reader, and what its file's structure says about the images."""

    name: str
    reader: PixelReader
    shape: Shape
    columns: PixelColumns | None = None  # None for an array
    channels_first: bool | None = None  # None for flat rows
    is_text: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LoadedPixels:
    """The images of one or more files, and the columns that still need roles."""

    images: np.ndarray
    lines: np.ndarray
    image_format: ImageFormat
    table: Table
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ShardedValues:
    """The rows of several readers as one sequence, so that all get the same scale."""

    readers: Sequence[PixelReader]
    name: str
    shape: Shape

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield the blocks of each reader in turn."""
        row_count = 0
        for reader in self.readers:
            for block in reader.iter_blocks():
                row_count += len(block)
                check_size_limits(self.name, row_count, self.shape)
                yield block

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create the error in the reader that holds the row."""
        for reader in self.readers:
            if row_index < len(reader.lines):
                break
            row_index -= len(reader.lines)
        return reader.create_error(row_index, pixel_index, reason)


def open_text_file(
    file: DataFile, config: DataConfig, schema: Schema | None, first_shard: PixelInput | None = None
) -> PixelInput:
    """Infer the columns of a delimited file, unless an earlier shard has the same header."""
    from pipeline.data.readers.delimited import DelimitedReader

    text_file = dialect.open_delimited_file(file)
    header, first_line = dialect.find_pixel_header(text_file)
    rows = [row[: text_file.width] for line, row in text_file.first_rows if line >= first_line]
    location = f"{file}, line {text_file.first_rows[0][0]}"
    preview = TablePreview(location, header, rows, partial(text_file.sample_columns, first_line))
    columns = first_shard.columns if first_shard else None
    width = pixel_columns.count_filled_columns(preview)
    if not (columns and columns.header == header and _count_columns(columns) == width):
        columns = _match_pixel_order(
            pixel_columns.find_pixel_columns(preview, config, schema), first_shard
        )
    notes = []
    if text_file.title_line_count:
        title_lines = format_count(text_file.title_line_count, "line")
        notes.append(f"Not used: {title_lines} at the top of {file} (a title).")
    reader = DelimitedReader(text_file, first_line, columns)
    return PixelInput(str(file), reader, columns.shape, columns, is_text=True, notes=tuple(notes))


def open_frame(
    frame: "pd.DataFrame",
    name: str,
    config: DataConfig,
    schema: Schema | None,
    first_shard: PixelInput | None = None,
) -> PixelInput:
    """Infer the columns of a DataFrame."""
    from pipeline.data.readers import frames

    def sample_columns(indices: list[int]) -> dict[int, list[str]]:
        row_indices = np.sort(np.random.default_rng(0).permutation(len(frame))[:SAMPLE_ROW_COUNT])
        columns = {index: frames.format_values(frame.iloc[row_indices, index]) for index in indices}
        return {i: list(map(fields.normalize_integer_text, v)) for i, v in columns.items()}

    header = [str(column_name) for column_name in frame.columns]
    rows = [frames.format_values(row) for row in frame.head(PREVIEW_ROW_COUNT).to_numpy(object)]
    preview = TablePreview(name, header, rows, sample_columns)
    columns = _match_pixel_order(
        pixel_columns.find_pixel_columns(preview, config, schema), first_shard
    )
    check_size_limits(name, len(frame), columns.shape)
    return PixelInput(name, frames.FrameReader(name, frame, columns), columns.shape, columns)


def open_array(
    array: np.ndarray, name: str, config: DataConfig, schema: Schema | None
) -> PixelInput:
    """Infer the axes of an array of flat or shaped images, with channels first or last."""
    if array.dtype.kind not in "buif":
        raise DataError(f"{name} has the dtype {array.dtype.name}; expected numbers.")
    if schema and array.size == math.prod(schema.shape) and array.shape[:2] == schema.shape[:2]:
        array = array.reshape(1, *schema.shape)  # a single image
    if array.ndim not in (2, 3, 4):
        raise DataError(
            f"{name} has the shape {array.shape}. Expected (row_count, pixel_count), "
            "(row_count, height, width), or that with channels first or last."
        )
    if array.ndim == 2:
        shape, channels_first = shapes.find_shape(array.shape[1], config, schema, name), None
    else:
        shape, channels_first = shapes.find_array_shape(array.shape[1:], config, schema, name)
    check_size_limits(name, len(array), shape)
    return PixelInput(name, ArrayReader(name, array), shape, channels_first=channels_first)


def load_pixels(
    inputs: Sequence[PixelInput], config: DataConfig, schema: Schema | None
) -> LoadedPixels:
    """Read a file or its shards. Without a `schema`, they are training data and set the format."""
    first = inputs[0]
    for other in inputs[1:]:
        if (other.shape, other.channels_first) != (first.shape, first.channels_first):
            raise DataError(
                f"{first.name} and {other.name} belong to one split, but have images of "
                f"{format_shape(first.shape)} and {format_shape(other.shape)}. "
                "Name one of them in data.train or data.test."
            )
    readers = [pixel_input.reader for pixel_input in inputs]
    values = ShardedValues(readers, first.name, first.shape)
    if schema:
        pixels = scaling.scale_test_pixels(values, schema, config.as_is)
    else:
        pixels = scaling.scale_training_pixels(values, config.as_is)

    image_format = _resolve_axes(first, pixels.values, config, schema)
    notes = [note for pixel_input in inputs for note in pixel_input.notes]
    if image_format.shape != first.shape:
        notes.append(
            f"{first.name}: the rows are smoother as images of {format_shape(image_format.shape)} "
            f"than of {format_shape(first.shape)}. To override that, set data.shape."
        )
    is_single_text_file = first.is_text and len(inputs) == 1
    updates = {
        "kind": "table" if is_single_text_file else "array",
        "scale": pixels.scale,
        "is_unit_scale": pixels.is_unit_scale,
        **_describe_pixel_names(first.columns, image_format),
    }
    images = np.ascontiguousarray(reshape_to_images(pixels.values, image_format))
    lines = np.array(first.reader.lines) if is_single_text_file else np.arange(1, len(images) + 1)
    table = concatenate_tables([reader.get_table() for reader in readers])
    return LoadedPixels(images, lines, image_format.model_copy(update=updates), table, tuple(notes))


def _match_pixel_order(columns: PixelColumns, first_shard: PixelInput | None) -> PixelColumns:
    """Order the pixels as in `first_shard`, if both have the same pixel names."""
    first = first_shard.columns if first_shard else None
    if not (first and first.header and columns.header):
        return columns
    indices_by_name = {columns.header[index]: index for index in columns.pixel_indices}
    expected_names = [first.header[index] for index in first.pixel_indices]
    if sorted(indices_by_name) != sorted(expected_names):
        return columns
    return replace(columns, pixel_indices=[indices_by_name[name] for name in expected_names])


def _count_columns(columns: PixelColumns) -> int:
    return len(columns.pixel_indices) + len(columns.other_indices)


def _resolve_axes(
    pixel_input: PixelInput, values: np.ndarray, config: DataConfig, schema: Schema | None
) -> ImageFormat:
    channels_first = pixel_input.channels_first
    if channels_first is None:
        if schema is None:
            return shapes.infer_flat_format(values, pixel_input.shape, config, pixel_input.name)
        channels_first = schema.channels_first
    transpose = (schema or config).transpose
    return ImageFormat(shape=pixel_input.shape, channels_first=channels_first, transpose=transpose)


def _describe_pixel_names(
    columns: PixelColumns | None, image_format: ImageFormat
) -> dict[str, object]:
    if columns is None or not columns.header or columns.is_single_column:
        return {}
    indices = reshape_to_images(np.array(columns.pixel_indices), image_format).ravel().tolist()
    pixel_names = [columns.header[index].lower() for index in indices]
    return {"pixel_names": pixel_names, "pixel_columns": columns.pixel_indices}
