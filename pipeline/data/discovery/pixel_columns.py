"""Inferring which columns of a table are pixels, and their order."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.discovery import names, shapes
from pipeline.data.geometry import reshape_to_images
from pipeline.data.layout import PixelColumns
from pipeline.data.schema import Schema
from pipeline.errors import DataError
from pipeline.formatting import format_list

PIXEL_WORD_PATTERN = re.compile(r"pix|px|red|green|blue|gr[ae]y|chan|band|row|col")
MIN_SERIES_LENGTH = 4  # Fewer names of one pattern are not pixels.
DOMINANT_SERIES_FRACTION = 0.8  # Beside a series with this fraction, no other is pixels.
MEASUREMENT_FRACTION = 0.6
MAX_ONE_HOT_COUNT = 1000


@dataclass(frozen=True)
class TablePreview:
    """The part of a pixel table from which its columns are inferred."""

    location: str  # for error messages
    header: list[str]  # empty if there is none
    first_rows: list[list[str]]
    sample_columns: Callable[[list[int]], dict[int, list[str]]]  # rows from all over the table


def find_pixel_columns(
    preview: TablePreview, config: DataConfig, schema: Schema | None
) -> PixelColumns:
    """Separate the pixels of a training table, or with a `schema` of a test table, from the rest.

    A column is not a pixel if a param selects it, if its name is outside the pixels' series, or if
    it is at either end, exceeds the image size, and differs from its neighbors.
    """
    header, width = preview.header, count_filled_columns(preview)
    for index, value in enumerate(preview.first_rows[0]):
        if fields.is_pixel_field(value):
            return _describe_single_column(preview, index, width, config, schema)

    other_indices = _find_param_columns(header, width, config, schema)
    pixel_indices = [index for index in range(width) if index not in other_indices]
    other_indices += _find_columns_outside_series(header, pixel_indices)
    pixel_indices = sorted(set(pixel_indices) - set(other_indices))
    if not (schema or config.as_is):
        _check_not_measurements(preview, pixel_indices)

    # A label and an id may still be among the pixels, unless other columns can take these roles.
    other_types = [names.get_column_type(header[i] if header else None) for i in other_indices]
    slack = max(0, 2 - sum(column_type in ("label", "id", None) for column_type in other_types))
    one_hot_indices = _find_one_hot_columns(preview, pixel_indices, config, schema)
    other_indices += one_hot_indices
    pixel_indices = sorted(set(pixel_indices) - set(one_hot_indices))
    shape = shapes.find_shape(len(pixel_indices), config, schema, preview.location, slack)
    if len(pixel_indices) > math.prod(shape):
        end_values = preview.sample_columns([*pixel_indices[:4], *pixel_indices[-4:]])
        while len(pixel_indices) > math.prod(shape):
            other_indices.append(_find_non_pixel_end(preview, end_values, pixel_indices))
            pixel_indices.remove(other_indices[-1])
    return PixelColumns(header, _sort_pixels(preview, pixel_indices, schema), other_indices, shape)


def count_filled_columns(preview: TablePreview) -> int:
    """Return the width without the empty columns that spreadsheets add on the right."""
    rows = [preview.header, *preview.first_rows]
    return max(next((i for i in range(len(row), 0, -1) if row[i - 1]), 1) for row in rows)


def _describe_single_column(
    preview: TablePreview, pixel_index: int, width: int, config: DataConfig, schema: Schema | None
) -> PixelColumns:
    pixel_fields = [row[pixel_index] for row in preview.first_rows if len(row) > pixel_index]
    value_counts = Counter(len(fields.normalize_pixel_field(f).split()) for f in pixel_fields)
    [(value_count, _)] = value_counts.most_common(1)
    shape = shapes.find_shape(value_count, config, schema, preview.location)
    other_indices = [index for index in range(width) if index != pixel_index]
    return PixelColumns(preview.header, [pixel_index], other_indices, shape, is_single_column=True)


def _find_param_columns(
    header: list[str], width: int, config: DataConfig, schema: Schema | None
) -> list[int]:
    """Return the selected columns that exist: a test table may lack the label, for example."""
    selectors = [config.label_column, config.id_column, config.group_column]
    if schema:
        label_selector = schema.label_name if config.label_column is None else config.label_column
        selectors = [config.id_column, label_selector, config.group_column]
    indices_by_name = {name.casefold(): index for index, name in enumerate(header)}
    indices: list[int] = []
    for selector in selectors:
        if selector is None:
            continue
        if isinstance(selector, str):
            index = indices_by_name.get(selector.casefold(), -1)
        else:
            index = selector + width if selector < 0 else selector
        remaining_count = width - len(indices) - 1
        candidate_shapes = shapes.list_largest_shapes(remaining_count, config, schema)
        is_spare = remaining_count >= min(map(math.prod, candidate_shapes))
        if 0 <= index < width and index not in indices and is_spare:
            indices.append(index)
    return indices


def _find_columns_outside_series(header: list[str], indices: list[int]) -> list[int]:
    """Return the columns that are not named like pixel0, pixel1, ..."""
    if not (header and indices):
        return []
    patterns = {index: names.mask_digits(header[index]) for index in indices}
    series_lengths = Counter(patterns.values())
    longest_length = max(series_lengths.values())
    is_dominant = longest_length >= max(MIN_SERIES_LENGTH, DOMINANT_SERIES_FRACTION * len(indices))
    min_length = longest_length if is_dominant else MIN_SERIES_LENGTH
    outside = [index for index in indices if series_lengths[patterns[index]] < min_length]
    if len(outside) < len(indices) / 2 or longest_length >= fields.MIN_PIXEL_COUNT:
        return outside
    # The names are arbitrary, such as a, b, c, so only the well-known ones count.
    return [i for i in outside if len(header[i]) != 1 and names.get_column_type(header[i])]


def _check_not_measurements(preview: TablePreview, pixel_indices: list[int]) -> None:
    """Pixels are numbered in one series, or one per channel. Measurements have several names."""
    if not preview.header:
        return
    series_lengths = Counter(names.mask_digits(preview.header[index]) for index in pixel_indices)
    patterns = [
        pattern
        for pattern in series_lengths
        if re.search(r"[^\W\d_]{4}", pattern) and not PIXEL_WORD_PATTERN.search(pattern)
    ]
    column_count = sum(series_lengths[pattern] for pattern in patterns)
    if len(patterns) > 1 and column_count > MEASUREMENT_FRACTION * len(pixel_indices):
        raise DataError(
            f"{preview.location}: the columns are named "
            f"{format_list(pattern.replace('#', 'N') for pattern in patterns)}, so this looks like "
            "a table of measurements, not of pixels. A CNN needs images: provide the image files "
            "and a table of their ids and labels. If these are pixels, set data.as_is to true.",
            "data.as_is",
        )


def _find_one_hot_columns(
    preview: TablePreview, indices: list[int], config: DataConfig, schema: Schema | None
) -> list[int]:
    """Return the columns beyond the image size at either end, if each row has a single 1 there."""
    for shape in shapes.list_largest_shapes(len(indices), config, schema):
        count = len(indices) - math.prod(shape)
        if not 2 <= count <= MAX_ONE_HOT_COUNT:
            continue
        for end_indices in (indices[:count], indices[-count:]):
            first_row = preview.first_rows[0]
            first_values = [first_row[index] for index in end_indices if index < len(first_row)]
            if not _is_one_hot_row([fields.normalize_integer_text(v) for v in first_values]):
                continue
            rows = list(zip(*preview.sample_columns(end_indices).values(), strict=True))
            if len(rows) > 4 and all(_is_one_hot_row(list(row)) for row in rows):
                return end_indices
    return []


def _is_one_hot_row(values: list[str]) -> bool:
    return values.count("1") == 1 == len(values) - values.count("0")


def _find_non_pixel_end(
    preview: TablePreview, values: dict[int, list[str]], indices: list[int]
) -> int:
    """Return the first or the last of `indices`, whichever differs from its two neighbors."""
    ends = indices[:3], indices[:-4:-1]
    for is_non_pixel in (_is_row_identifier, _is_discontinuous, _has_few_values):
        matches = [end[0] for end in ends if is_non_pixel(*(values[index] for index in end))]
        # If both ends match, the id is first and the label is last.
        if len(matches) == 1 or (matches and fields.is_mostly_unique(values[matches[0]])):
            return matches[0]
    # Labels are more evenly distributed than a corner pixel, and are never constant.
    for index, other_index in ((indices[0], indices[-1]), (indices[-1], indices[0])):
        counts, row_count = Counter(values[index]), len(values[index])
        is_even = 0 < 5 * len(counts) <= row_count and max(counts.values()) <= row_count / 4
        if is_even and len(set(values[other_index])) == 1:
            return index
    raise DataError(
        f"{preview.location}: cannot infer whether the first or the last column is the label or "
        "the id. Set data.label_column or data.id_column to 0 or -1.",
        "data.label_column",
    )


def _is_row_identifier(end: list[str], neighbor: list[str], _: list[str]) -> bool:
    return len(set(end)) == len(end) > len(set(neighbor)) > 1


def _is_discontinuous(end: list[str], neighbor: list[str], second_neighbor: list[str]) -> bool:
    if sum(map(fields.is_number, end)) <= len(end) / 2:
        return True
    numbers = [
        [fields.parse_number(value) if fields.is_number(value) else 0 for value in column]
        for column in (end, neighbor, second_neighbor)
    ]
    outer_step, inner_step = np.quantile(np.abs(np.diff(numbers, axis=0)), 0.9, axis=1)
    return bool(outer_step > 3 * inner_step + 0.5)


def _has_few_values(end: list[str], neighbor: list[str], _: list[str]) -> bool:
    return 1 < len(set(end)) <= len(set(neighbor)) / 3


def _sort_pixels(preview: TablePreview, indices: list[int], schema: Schema | None) -> list[int]:
    """Order the columns by the training names, or else by the numbers in their names."""
    header = preview.header
    if not header:
        return indices
    indices_by_name = {header[index].lower(): index for index in indices}
    training_names = schema.pixel_names if schema else []
    if schema and set(indices_by_name) == set(training_names):
        stored_positions = reshape_to_images(np.arange(len(training_names)), schema).ravel()
        return [indices_by_name[training_names[i]] for i in np.argsort(stored_positions)]
    if len(set(map(names.mask_digits, indices_by_name))) == 1:
        numbers = {index: list(map(int, re.findall(r"\d+", header[index]))) for index in indices}
        indices = sorted(indices, key=numbers.__getitem__)
        first, last = numbers[indices[0]], numbers[indices[-1]]
        if len(first) == 1 and last[0] - first[0] + 1 != len(indices):
            raise DataError(
                f"{preview.location}: pixel columns are missing between {header[indices[0]]} and "
                f"{header[indices[-1]]}."
            )
    elif set(indices_by_name) & set(training_names):
        unknown_name = min(set(indices_by_name) - set(training_names))
        raise DataError(f"{preview.location}: the training file has no column {unknown_name!r}.")
    return indices
