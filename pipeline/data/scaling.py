"""Converting pixel values of any linear scale to uint8."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pipeline.data.schema import Scale, Schema
from pipeline.errors import DataError

BYTE_SCALE, UNIT_SCALE = (0.0, 255.0), (0.0, 1.0)
MIN_ROUNDABLE_MAXIMUM = 32  # Rounding the fractions of a smaller range would lose the image.
OUTLIER_FRACTION = 0.1  # Fewer rows than this outside a scale are errors, not another scale.
OUTLIER_RANGE_FACTOR = 8  # A value this many ranges away would compress all others.
MIN_CHECKED_ROW_COUNT = 30  # Fewer images can be dark, or bright, by chance.
MAX_OVERSHOOT_FRACTION = 0.1  # of the training scale, by which most test rows may leave it
SKIP_CHECK_ADVICE = "If that is intended, set data.as_is to true, or pass --as-is to `predict`."


class PixelValues(Protocol):
    """Pixel values that can be iterated more than once."""

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield writable float32 arrays of shape (block row count, values per row)."""

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create an error that names the row and, if given, the pixel."""


@dataclass(frozen=True)
class ScaledPixels:
    """The converted values of all rows as one flat array, and the scale that they had."""

    values: np.ndarray
    scale: Scale | None  # None is 0 to 255 or 0 to 1.
    is_unit_scale: bool = False


@dataclass(frozen=True)
class RowStats:
    """Statistics of each row's original values."""

    minima: np.ndarray
    maxima: np.ndarray
    has_fractions: np.ndarray


def scale_training_pixels(pixels: PixelValues, skip_checks: bool) -> ScaledPixels:
    """Resolve the scale from all training rows, and convert them."""
    values, stats = _convert_values(pixels, None)
    is_outside = _find_rows_outside_default_scale(stats)
    if not skip_checks:
        _check_single_scale(pixels, stats)
        if 0 < is_outside.mean() < OUTLIER_FRACTION:
            raise _create_range_error(pixels, int(is_outside.argmax()), _get_default_scale(stats))
    scale = float(stats.minima.min()), float(stats.maxima.max())
    if (is_outside.any() or _is_too_narrow_to_round(stats)) and scale[0] < scale[1]:
        del values
        if not skip_checks:
            _check_outliers(pixels, stats)
        return ScaledPixels(_convert_values(pixels, scale)[0], scale)
    is_unit_scale = bool(stats.maxima.max() <= 1)
    if not is_unit_scale:
        _restore_dark_rows(values, stats.maxima <= 1)
    return ScaledPixels(values, None, is_unit_scale)


def scale_test_pixels(pixels: PixelValues, schema: Schema, skip_checks: bool) -> ScaledPixels:
    """Convert rows with the training scale. If that is 0 to 255 or 0 to 1, either is accepted."""
    values, stats = _convert_values(pixels, schema.scale)
    if schema.scale:
        if not skip_checks:
            _check_training_scale(pixels, stats, schema.scale)
        return ScaledPixels(values, schema.scale)

    if not skip_checks:
        _check_single_scale(pixels, stats)
        is_outside = _find_rows_outside_default_scale(stats)
        if is_outside.any():
            raise _create_range_error(pixels, int(is_outside.argmax()), _get_default_scale(stats))
        if _is_too_narrow_to_round(stats) and schema.max_pixel_value >= MIN_ROUNDABLE_MAXIMUM:
            raise _create_range_error(pixels, int(stats.maxima.argmax()), UNIT_SCALE)
    is_binary = stats.maxima.max() == 1 and not stats.has_fractions.any()
    is_ambiguous = (
        is_binary and schema.is_unit_scale is False and len(stats.maxima) < MIN_CHECKED_ROW_COUNT
    )
    if is_ambiguous and not skip_checks:
        reason = (
            "all values are 0 or 1, which could be binary images or nearly black ones on the "
            "training scale of 0 to 255. Multiply binary images by 255; for nearly black ones, "
            "set data.as_is to true, or pass --as-is to `predict`."
        )
        error = pixels.create_error(int(stats.maxima.argmax()), None, reason)
        raise DataError(str(error), "data.as_is")
    is_unit_scale = bool(stats.maxima.max() <= 1) and not is_ambiguous
    if not is_unit_scale:
        _restore_dark_rows(values, stats.maxima <= 1)
    return ScaledPixels(values, None, is_unit_scale)


def apply_scale(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Map `scale` linearly to 0 to 255, and return clipped uint8 values."""
    low, high = scale
    return _round_to_uint8((values - low) * (255 / (high - low)))


def is_far_outside(minima: np.ndarray, maxima: np.ndarray, scale: Scale) -> np.ndarray:
    """Return a mask of the rows that leave `scale` by more than its width."""
    low, high = scale
    return (minima < low - (high - low)) | (maxima > high + (high - low))


def _round_to_uint8(values: np.ndarray) -> np.ndarray:
    return np.rint(values, out=values).clip(0, 255, out=values).astype("uint8", order="C")


def _convert_values(pixels: PixelValues, scale: Scale | None) -> tuple[np.ndarray, RowStats]:
    """Convert in one pass. Without `scale`, each row whose maximum is at most 1 is stretched."""
    buffer = bytearray()  # It grows in place, whereas concatenation would need twice the memory.
    block_stats, row_count = [], 0
    for block in pixels.iter_blocks():
        minima, maxima = block.min(axis=1), block.max(axis=1)
        if not (np.isfinite(minima).all() and np.isfinite(maxima).all()):
            row_index, pixel_index = np.argwhere(~np.isfinite(block))[0]
            reason = f"is {block[row_index, pixel_index]}, not a number."
            raise pixels.create_error(row_count + row_index, pixel_index, reason)
        block_stats.append((minima, maxima, (block != np.rint(block)).any(axis=1)))
        if scale:
            buffer += apply_scale(block, scale).data
        else:
            block[maxima <= 1] *= 255
            buffer += _round_to_uint8(block).data
        row_count += len(block)
    stats = RowStats(*map(np.concatenate, zip(*block_stats, strict=True)))
    return np.frombuffer(buffer, "uint8"), stats


def _restore_dark_rows(values: np.ndarray, is_dark: np.ndarray) -> None:
    """Undo the stretching of rows that are nearly black on a scale of 0 to 255."""
    values.reshape(len(is_dark), -1)[is_dark] //= 255


def _get_default_scale(stats: RowStats) -> Scale:
    is_unit_scale = np.mean(stats.maxima <= 1) > 0.5 and stats.has_fractions.any()
    return UNIT_SCALE if is_unit_scale else BYTE_SCALE


def _find_rows_outside_default_scale(stats: RowStats) -> np.ndarray:
    low, high = _get_default_scale(stats)
    return (stats.minima < low) | (stats.maxima > high)


def _is_too_narrow_to_round(stats: RowStats) -> bool:
    return bool(stats.has_fractions.any() and 1 < stats.maxima.max() < MIN_ROUNDABLE_MAXIMUM)


def _check_single_scale(pixels: PixelValues, stats: RowStats) -> None:
    is_unit_row = stats.has_fractions & (stats.maxima <= 1)
    if is_unit_row.any() and np.mean(stats.maxima >= MIN_ROUNDABLE_MAXIMUM) >= OUTLIER_FRACTION:
        reason = f"this row is on a scale of 0 to 1, but others reach {stats.maxima.max():g}."
        raise _create_check_error(pixels, int(is_unit_row.argmax()), None, reason)


def _check_outliers(pixels: PixelValues, stats: RowStats) -> None:
    low = np.quantile(stats.minima, OUTLIER_FRACTION)
    high = np.quantile(stats.maxima, 1 - OUTLIER_FRACTION)
    margin = OUTLIER_RANGE_FACTOR * (high - low)
    is_outlier = (stats.minima < low - margin) | (stats.maxima > high + margin)
    if is_outlier.any():
        raise _create_range_error(pixels, int(is_outlier.argmax()), (low, high))


def _check_training_scale(pixels: PixelValues, stats: RowStats, scale: Scale) -> None:
    is_outside = is_far_outside(stats.minima, stats.maxima, scale)
    if is_outside.any():
        raise _create_range_error(pixels, int(is_outside.argmax()), scale)
    # A frequent mistake is to standardize the training set, and only divide the test set by 255.
    minimum, maximum = stats.minima.min(), stats.maxima.max()
    is_conclusive = len(stats.maxima) >= MIN_CHECKED_ROW_COUNT or (minimum == 0 and maximum > 0.99)
    low, high = scale
    is_unit_scale = minimum >= 0 and maximum <= 1 and is_conclusive and high - low > 1.5
    overshoot = max(low - np.median(stats.minima), np.median(stats.maxima) - high)
    is_shifted = len(stats.maxima) >= MIN_CHECKED_ROW_COUNT and (
        overshoot > MAX_OVERSHOOT_FRACTION * (high - low)
    )
    if is_unit_scale or is_shifted:
        reason = (
            f"all rows are on another scale than the training rows: {minimum:g} to {maximum:g}, "
            f"against {low:g} to {high:g}. Preprocess both alike."
        )
        raise _create_check_error(pixels, 0, None, reason)


def _create_range_error(pixels: PixelValues, row_index: int, scale: Scale) -> DataError:
    """Read the row again, to name its value that is farthest outside `scale`."""
    low, high = scale
    offset = row_index
    for block in pixels.iter_blocks():
        if offset < len(block):
            break
        offset -= len(block)
    values = block[offset]
    pixel_index = int(np.abs(values - (low + high) / 2).argmax())
    reason = f"is {values[pixel_index]:g}, outside the range {low:g} to {high:g}."
    return _create_check_error(pixels, row_index, pixel_index, reason)


def _create_check_error(
    pixels: PixelValues, row_index: int, pixel_index: int | None, reason: str
) -> DataError:
    """Create the error of a check that `data.as_is` skips."""
    error = pixels.create_error(row_index, pixel_index, reason)
    return DataError(f"{error} {SKIP_CHECK_ADVICE}", "data.as_is")
