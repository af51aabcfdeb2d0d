"""Inferring the image shape and the channel order of flat rows and of arrays."""

import math

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data.geometry import reshape_to_images
from pipeline.data.schema import ImageFormat, Schema, Shape
from pipeline.errors import DataError
from pipeline.formatting import format_list, format_shape

SAMPLE_ROW_COUNT = 50
CHANNEL_ORDER_RATIO = 0.9  # Channels are first if that leaves less of the total variation.
MIN_CHECKED_VALUE_COUNT = 96  # In smaller images, no pixel is far from another.
ASPECT_RATIO_LIMITS = (2, 4)  # The second is tried only if no shape within the first fits.
# Another shape is preferred if it leaves less than this fraction of the vertical differences.
ROW_STRIDE_RATIO = 0.85


def list_largest_shapes(value_count: int, config: DataConfig, schema: Schema | None) -> list[Shape]:
    """List the largest grayscale and color shapes of at most `value_count` values."""
    if schema:
        return [schema.shape]
    shapes = []
    for channel_count in [config.channels] if config.channels else [1, 3]:
        pixel_count = max(value_count, 0) // channel_count
        side = max(2, math.isqrt(pixel_count))
        height, width = config.shape or (side, side)
        if height < 0:
            height = max(1, pixel_count // width)
        if width < 0:
            width = max(1, pixel_count // height)
        shapes.append((height, width, channel_count))
    return shapes


def find_shape(
    value_count: int, config: DataConfig, schema: Schema | None, location: object, slack: int = 0
) -> Shape:
    """Return the first shape that leaves at most `slack` of the values over, or raise DataError."""
    for shape in list_largest_shapes(value_count, config, schema):
        if 0 <= value_count - math.prod(shape) <= slack:
            return shape
    if schema:
        raise DataError(
            f"{location}: expected {math.prod(schema.shape)} pixels as in {schema.file}, "
            f"found {value_count}."
        )
    if config.shape or config.channels:
        raise DataError(
            f"{location}: {value_count} values per row do not fit data.shape "
            f"{config.shape or 'null'} and data.channels {config.channels or 'null'}. "
            "Correct them, or set them to null.",
            "data.shape",
        )
    raise DataError(
        f"{location}: cannot infer the image shape from {value_count} values per row. "
        "Set data.shape to [height, width].",
        "data.shape",
    )


def find_array_shape(
    axis_sizes: tuple[int, ...], config: DataConfig, schema: Schema | None, location: object
) -> tuple[Shape, bool]:
    """Return the shape of images with 2 or 3 axes, and whether their channels are first."""
    channels_first = len(axis_sizes) == 3 and axis_sizes[0] < min(axis_sizes[1:])
    if channels_first:
        channel_count, height, width = axis_sizes
    else:
        height, width, channel_count = (*axis_sizes, 1)[:3]
    if (schema or config).transpose:
        height, width = width, height
    shape = height, width, channel_count
    description = f"{location}: the images are {format_shape(shape)}"
    if schema and shape != schema.shape:
        expected_shape = format_shape(schema.shape)
        raise DataError(f"{description}, but those of {schema.file} are {expected_shape}.")
    fits_config = config.shape in (None, [height, width]) and config.channels in (None, shape[2])
    if not (schema or fits_config):
        raise DataError(
            f"{description}, but data.shape is {config.shape or 'null'} and data.channels is "
            f"{config.channels or 'null'}. Set both to null.",
            "data.shape",
        )
    return shape, channels_first


def infer_flat_format(
    values: np.ndarray, shape: Shape, config: DataConfig, location: object
) -> ImageFormat:
    """Decide by the smoothness of the training pixels how flat rows become images.

    Args:
        values: The uint8 values of all rows, in stored order.
        shape: The shape that the row width or `config` gives.
        config: Its `shape`, `channels` and `channels_first` take precedence.
        location: The file, for error messages.
    """
    rows = values.reshape(-1, math.prod(shape))
    sample = rows[:: max(1, len(rows) // SAMPLE_ROW_COUNT)].astype("float32")
    image_format = _infer_channel_order(sample, shape, config)
    if config.shape or sample.shape[1] < MIN_CHECKED_VALUE_COUNT:
        return image_format

    for max_aspect_ratio in ASPECT_RATIO_LIMITS:
        candidates = _list_factorizations(sample.shape[1], max_aspect_ratio, config)
        best_shapes = _find_smoother_shapes(sample, image_format, candidates, config)
        if len(best_shapes) > 1:
            raise DataError(
                f"{location}: the pixels fit several image shapes equally well: "
                f"{format_list(map(format_shape, best_shapes))}. "
                "Set data.shape to [height, width].",
                "data.shape",
            )
        if best_shapes:
            return _infer_channel_order(sample, best_shapes[0], config)
    return image_format


def _find_smoother_shapes(
    sample: np.ndarray, default_format: ImageFormat, candidates: list[Shape], config: DataConfig
) -> list[Shape]:
    """Return the best of the `candidates` whose lines match better than `default_format`'s."""
    default_difference = _compute_lag_difference(sample, _get_row_stride(default_format))
    differences = {}
    for candidate in candidates:
        stride = _get_row_stride(_infer_channel_order(sample, candidate, config))
        difference = _compute_lag_difference(sample, stride)
        # At the true stride, the values are vertical neighbors; 3 values away, they are not.
        nearby_difference = min(_compute_lag_difference(sample, stride + step) for step in (-3, 3))
        if difference < ROW_STRIDE_RATIO * min(default_difference, nearby_difference):
            differences[candidate] = difference
    threshold = min(differences.values(), default=0) / ROW_STRIDE_RATIO
    return [candidate for candidate, value in differences.items() if value <= threshold]


def _infer_channel_order(sample: np.ndarray, shape: Shape, config: DataConfig) -> ImageFormat:
    interleaved, planar = (
        ImageFormat(shape=shape, channels_first=channels_first, transpose=config.transpose)
        for channels_first in (False, True)
    )
    if config.channels_first is not None or shape[2] == 1:
        return planar if config.channels_first else interleaved

    def compute_variation(image_format: ImageFormat) -> float:
        images = reshape_to_images(sample, image_format)
        return float(sum(np.abs(np.diff(images, axis=axis)).sum() for axis in (1, 2, 3)))

    is_planar = compute_variation(planar) < CHANNEL_ORDER_RATIO * compute_variation(interleaved)
    return planar if is_planar else interleaved


def _list_factorizations(
    value_count: int, max_aspect_ratio: int, config: DataConfig
) -> list[Shape]:
    shapes = []
    for channel_count in [config.channels] if config.channels else [1, 3]:
        for height in range(1, math.isqrt(max_aspect_ratio * value_count) + 1):
            width, remainder = divmod(value_count, height * channel_count)
            is_elongated = max(height, width) > max_aspect_ratio * min(height, width)
            if not (remainder or is_elongated) and min(height, width) > 3:
                shapes.append((height, width, channel_count))
    return shapes


def _get_row_stride(image_format: ImageFormat) -> int:
    """Return the distance, in stored values, between a pixel and the one in the next line."""
    height, width, channel_count = image_format.shape
    line_length = height if image_format.transpose else width
    return line_length if image_format.channels_first else line_length * channel_count


def _compute_lag_difference(rows: np.ndarray, lag: int) -> float:
    return float(np.abs(rows[:, lag:] - rows[:, :-lag]).mean())
