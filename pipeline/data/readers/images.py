"""Image files, converted to one shape and one scale."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from pipeline.data import scaling
from pipeline.data.drawings import DrawingStyle
from pipeline.data.image_set import check_size_limits
from pipeline.data.listing import DataFile
from pipeline.data.schema import ImageFormat, Scale, Shape
from pipeline.errors import DataError
from pipeline.formatting import format_list, format_shape
from pipeline.progress import ProgressCallback, ProgressUpdate

MAX_PIXEL_COUNT = 64_000_000  # of one file
MAX_FILE_BYTES = 2**28
MAX_LISTED_FILE_COUNT = 20  # in an error message
JPEG_DRAFT_FACTOR = 8  # A JPEG is decoded at no less than this many times the final size.
LIGHT_LEVEL = 200  # Content above this level would be invisible on white.
# Pillow's other plugins run external programs, or accept files without a signature.
PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


class CorruptedImageError(DataError):
    """An image file cannot be decoded."""


def read_images(
    files: Sequence[DataFile],
    name: str,
    image_format: ImageFormat,
    on_progress: ProgressCallback,
    drawing_style: DrawingStyle | None = None,
    skip_checks: bool = False,
) -> tuple[np.ndarray, Counter[str]]:
    """Decode and convert image files.

    Returns:
        The uint8 images (file count, height, width, channels), and the number of images that each
        conversion was applied to.

    Raises:
        CorruptedImageError: It lists the files that cannot be decoded, without a remedy.
    """
    shape = image_format.shape
    if shape[2] not in (1, 3):
        raise DataError(f"{name}: image files give 1 or 3 channels, not {shape[2]}.")
    check_size_limits(name, len(files), shape)
    images = np.empty((len(files), *shape), "uint8")
    change_counts: Counter[str] = Counter()
    corrupted_files = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns about unusual metadata.
        for index, file in enumerate(files):
            try:
                image = decode_image(file, max(shape[:2]))
            except CorruptedImageError:
                corrupted_files.append(file)
                continue
            changes = ["used only the first frame"] if image.info.get("is_animated") else []
            if has_high_bit_depth(image):
                image = _reduce_bit_depth(image, file, image_format.scale, skip_checks)
            elif image.has_transparency_data:
                image = _remove_alpha(image, image_format.alpha_background, changes)
            image = _fit_image(image, shape, drawing_style, changes)
            images[index] = np.asarray(image).reshape(shape)
            change_counts.update(changes)
            detail = f"{index + 1:,} of {len(files):,} images"
            on_progress(ProgressUpdate("Reading", index + 1, len(files), detail))
    if corrupted_files:
        listed_files = format_list(corrupted_files, MAX_LISTED_FILE_COUNT)
        raise CorruptedImageError(f"Truncated, or not an image: {listed_files}.")
    return images, change_counts


def decode_image(file: DataFile, target_size: int) -> Image.Image:
    """Decode the first frame, and apply its EXIF orientation.

    `info` gains `is_animated`, and `is_16_bit_color` if Pillow kept only the high bytes.
    """
    with file.open() as stream:
        content = stream.read(MAX_FILE_BYTES)
    try:
        image = Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)
        if image.width * image.height > MAX_PIXEL_COUNT:
            raise Image.DecompressionBombError
        if image.format != "JPEG":
            is_animated = image.format != "MPO" and getattr(image, "is_animated", False)
            is_16_bit_color = image.mode.startswith("RGB") and ";16" in str(image.tile[:1])
            image.info |= {"is_animated": is_animated, "is_16_bit_color": is_16_bit_color}
        image.draft(None, (JPEG_DRAFT_FACTOR * target_size,) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        image.load()
    except Image.DecompressionBombError:
        raise DataError(f"{file} exceeds the limit of {MAX_PIXEL_COUNT:,} pixels.") from None
    except Exception:  # Pillow's decoders raise errors of many classes.
        file.check_readable()
        raise CorruptedImageError(f"Truncated, or not an image: {file}.") from None
    return image


def has_high_bit_depth(image: Image.Image) -> bool:
    """Return whether the values are 16-bit, 32-bit or float, which Pillow would clip at 255."""
    return image.mode.startswith("I") or image.mode == "F"


def _reduce_bit_depth(
    image: Image.Image, file: DataFile, scale: Scale | None, skip_checks: bool
) -> Image.Image:
    values = np.asarray(image, "float32")
    if not np.isfinite(values).all():
        raise DataError(f"{file} has values that are NaN or infinite. Replace them by numbers.")
    if scale is None and image.mode == "F":
        scale = scaling.BYTE_SCALE if values.max() > 1 else scaling.UNIT_SCALE
    low, high = scale = scale or (0.0, 65535.0)
    if not skip_checks and scaling.is_far_outside(values.min(), values.max(), scale):
        raise DataError(
            f"{file} has values from {values.min():g} to {values.max():g}, outside the range "
            f"{low:g} to {high:g} of the training images. {scaling.SKIP_CHECK_ADVICE}",
            "data.as_is",
        )
    return Image.fromarray(scaling.apply_scale(values, scale))


def _remove_alpha(
    image: Image.Image, background: int | str | None, changes: list[str]
) -> Image.Image:
    image = image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels[..., 3].min() == 255:
        return image.convert("RGB")
    if isinstance(background, str):
        changes.append("dropped band 4, which is tagged as alpha but is nearly nowhere opaque")
        return image.convert("RGB")
    if background is None:
        is_light = pixels[pixels[..., 3] > 0, :3].min(initial=255) > LIGHT_LEVEL
        background = 0 if is_light else 255
    color_name = {0: "black", 255: "white"}.get(background, "gray")
    changes.append(f"applied the alpha channel as transparency over {color_name}")
    canvas = Image.new("RGBA", image.size, (background, background, background, 255))
    return Image.alpha_composite(canvas, image).convert("RGB")


def _fit_image(
    image: Image.Image, shape: Shape, drawing_style: DrawingStyle | None, changes: list[str]
) -> Image.Image:
    """Convert an opaque image to `shape`, and append each conversion to `changes`."""
    height, width, channel_count = shape
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if channel_count == 1 and image.mode == "RGB":
        red, green, blue = image.split()
        if not red == green == blue:
            changes.append("converted to grayscale")
        image = image.convert("L")
    if drawing_style:
        image = drawing_style.normalize_image(image, changes)
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
        changes.append(f"resized to {format_shape(shape[:2])}")
    return image.convert("RGB") if channel_count == 3 else image
