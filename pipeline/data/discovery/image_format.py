"""Resolving the size, the channels, the scale and the background from the training image files."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

import numpy as np
from PIL import Image

from pipeline.config.schema import DataConfig
from pipeline.data import scaling
from pipeline.data.listing import DataFile
from pipeline.data.readers import images
from pipeline.data.schema import ImageFormat, Scale
from pipeline.errors import DataError

MAX_DEFAULT_SIDE = 64
SAMPLE_FILE_COUNT = 500
COLOR_TOLERANCE = 2  # JPEG's rounding leaves this difference between the channels of a gray image.
DARK_LEVEL = 255 - images.LIGHT_LEVEL
# Real transparency is mostly fully opaque or fully transparent; a measurement is neither.
MIN_OPAQUE_FRACTION, MIN_TRANSPARENT_FRACTION = 0.01, 0.3
MIN_HIGH_BYTE = 64  # of 16-bit color images; below it, the high bytes alone lose the image


@dataclass(frozen=True)
class AlphaStats:
    """The statistics of one image that is not fully opaque."""

    opaque_fraction: float
    transparent_fraction: float
    min_visible_level: int
    max_visible_level: int


@dataclass(frozen=True)
class ValueRanges:
    """Three values of each image that determine the scale: its extremes, and any fraction."""

    files: list[DataFile]
    values: np.ndarray  # float32, (file count, 3)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield all the values as one block."""
        yield self.values.copy()

    def create_error(self, row_index: int, pixel_index: int | None, reason: str) -> DataError:
        """Create an error that names the file."""
        subject = "" if pixel_index is None else "a pixel "
        return DataError(f"{self.files[row_index]}: {subject}{reason}")


def infer_image_format(files: Sequence[DataFile], name: str, config: DataConfig) -> ImageFormat:
    """Resolve the format from a sample of `files`, and a high bit depth's scale from all."""
    sizes, alpha_stats, high_bytes = [], [], []
    has_color = has_hidden_color = has_high_bit_depth = False
    sample_indices = np.random.default_rng(0).permutation(len(files))[:SAMPLE_FILE_COUNT]
    for _, image in _decode_readable_images([files[index] for index in sample_indices]):
        sizes.append((image.height, image.width))
        if images.has_high_bit_depth(image):
            has_high_bit_depth = True
        elif image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA"))
            has_color = has_color or _has_color(pixels[..., :3] * (pixels[..., 3:] / 255))
            has_hidden_color = has_hidden_color or _has_color(pixels[..., :3])
            if pixels[..., 3].min() < 255:
                alpha_stats.append(_compute_alpha_stats(pixels))
        elif not has_color and image.mode != "L":
            has_color = _has_color(np.asarray(image.convert("RGB")))
        if image.info.get("is_16_bit_color"):
            high_bytes.append(np.asarray(image)[..., :3].max())
    if high_bytes and max(high_bytes) < MIN_HIGH_BYTE and not config.as_is:
        raise DataError(
            f"{name} has 16-bit color images with values below {256 * (int(max(high_bytes)) + 1)}, "
            "of which only the high 8 bits can be decoded. Rescale them to 8 bits, or save them "
            "as arrays with numpy.savez."
        )

    height, width = choose_image_size(sizes or [(1, 1)], name, config)  # Reading lists bad files.
    background = _choose_background(alpha_stats)
    has_color = has_color or (background == "ignore" and has_hidden_color)
    return ImageFormat(
        kind="pictures",
        shape=(height, width, config.channels or (3 if has_color else 1)),
        scale=_infer_scale(files, config) if has_high_bit_depth else None,
        alpha_background=background,
    )


def choose_image_size(
    sizes: Sequence[tuple[int, int]], name: str, config: DataConfig
) -> tuple[int, int]:
    """Return `data.shape`, or the median (height, width), reduced to MAX_DEFAULT_SIDE."""
    if config.shape:
        if min(config.shape) < 0:
            message = f"{name}: to resize images, data.shape needs both sides, not {config.shape}."
            raise DataError(message, "data.shape")
        return config.shape[0], config.shape[1]
    height, width = map(median_low, zip(*sizes, strict=True))
    factor = min(1, MAX_DEFAULT_SIDE / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))


def _decode_readable_images(files: Sequence[DataFile]) -> Iterator[tuple[DataFile, Image.Image]]:
    for file in files:
        with warnings.catch_warnings(), suppress(images.CorruptedImageError):
            warnings.simplefilter("ignore")  # Pillow warns about unusual metadata.
            yield file, images.decode_image(file, MAX_DEFAULT_SIDE)


def _has_color(pixels: np.ndarray) -> bool:
    return bool(np.ptp(pixels, axis=2).max() > COLOR_TOLERANCE)


def _compute_alpha_stats(pixels: np.ndarray) -> AlphaStats:
    alpha = pixels[..., 3]
    visible_levels = pixels[alpha > 0, :3]
    return AlphaStats(
        opaque_fraction=float(np.mean(alpha == 255)),
        transparent_fraction=float(np.mean(alpha == 0)),
        min_visible_level=visible_levels.min() if visible_levels.size else 0,
        max_visible_level=visible_levels.max() if visible_levels.size else 255,
    )


def _choose_background(stats: list[AlphaStats]) -> int | Literal["ignore"] | None:
    """Return a gray level on which every image stays visible, or `ignore` for a measurement."""
    if not stats:
        return None
    has_light = any(image.min_visible_level > images.LIGHT_LEVEL for image in stats)
    has_dark = any(image.max_visible_level < DARK_LEVEL for image in stats)
    is_measurement = (
        np.mean([image.opaque_fraction for image in stats]) < MIN_OPAQUE_FRACTION
        and np.mean([image.transparent_fraction for image in stats]) < MIN_TRANSPARENT_FRACTION
        and any(image.min_visible_level < image.max_visible_level for image in stats)
    )
    if is_measurement:
        return "ignore"
    if has_light:
        return 128 if has_dark else 0
    return 255


def _infer_scale(files: Sequence[DataFile], config: DataConfig) -> Scale:
    """Apply the rules for arrays to the images of a high bit depth."""
    measured_files, rows = [], []
    for file, image in _decode_readable_images(files):
        if images.has_high_bit_depth(image):
            values = np.asarray(image, "float32").ravel()
            measured_files.append(file)
            rows.append([values.min(), values.max(), values[(values != np.rint(values)).argmax()]])
    ranges = ValueRanges(measured_files, np.array(rows, "float32"))
    scaled = scaling.scale_training_pixels(ranges, config.as_is)
    return scaled.scale or (scaling.UNIT_SCALE if scaled.is_unit_scale else scaling.BYTE_SCALE)
