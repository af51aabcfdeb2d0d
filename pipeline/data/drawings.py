"""Normalizing a drawing, or a photo of one, to match training images of strokes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from pipeline.data.schema import Schema

SUPERSAMPLING = 4  # The drawing is processed at this many times the final size.
MAX_BACKGROUND_DEVIATION = 0.03  # from black or white, as a fraction of the range
MIN_INVERSION_DIFFERENCE = 100  # gray levels between the two backgrounds
MIN_FOREGROUND_RATIO = 0.6  # Strokes are thickened up to this fraction of the training mean.


@dataclass(frozen=True)
class DrawingStyle:
    """The background, the size and the stroke weight of the training images."""

    size: tuple[int, int]  # width, height
    has_dark_background: bool
    extent: int  # the longer side of a typical drawing, in pixels
    mean_foreground: float  # from 0 (all background) to 1
    is_from_image_files: bool

    @classmethod
    def from_schema(cls, schema: Schema) -> Self | None:
        """Return None unless the training images are grayscale on a black or white background."""
        height, width, channel_count = schema.shape
        mean_image = np.reshape(schema.mean_image, schema.shape)[..., 0] / schema.max_pixel_value
        background = np.median(mean_image[[0, 0, -1, -1], [0, -1, 0, -1]])
        is_plain = not MAX_BACKGROUND_DEVIATION < background < 1 - MAX_BACKGROUND_DEVIATION
        if channel_count != 1 or not is_plain:
            return None
        foreground = np.abs(mean_image - background.round())
        row_indices, column_indices = np.nonzero(foreground >= 0.15 * foreground.max())
        return cls(
            size=(width, height),
            has_dark_background=bool(background < 0.5),
            extent=int(max(np.ptp(row_indices), np.ptp(column_indices))) + 1,
            mean_foreground=foreground.mean(),
            is_from_image_files=schema.kind == "pictures",
        )

    def normalize_image(self, image: Image.Image, changes: list[str]) -> Image.Image:
        """Convert a grayscale image to this style, and append each conversion to `changes`."""
        values = np.asarray(image)
        border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        background, minimum, maximum = np.median(border), int(values.min()), int(values.max())
        has_dark_background = background - minimum < maximum - background
        training_background = 0 if self.has_dark_background else 255
        is_inverted = (
            has_dark_background != self.has_dark_background
            and abs(background - training_background) > MIN_INVERSION_DIFFERENCE
        )
        if is_inverted:
            changes.append("inverted")
        is_normalized = image.size == self.size or (self.is_from_image_files and not is_inverted)
        if is_normalized or minimum == maximum:
            return ImageOps.invert(image) if is_inverted else image

        foreground = _extract_foreground(image if has_dark_background else ImageOps.invert(image))
        drawing = centered = self._center_drawing(foreground)
        changes.append("removed the background, and cropped and centered the drawing")
        for _ in range(SUPERSAMPLING):
            if np.asarray(drawing).mean() / 255 < MIN_FOREGROUND_RATIO * self.mean_foreground:
                drawing = drawing.filter(ImageFilter.MaxFilter(3))
        if drawing is not centered:
            changes.append("thickened the strokes")
        drawing = ImageOps.autocontrast(drawing.reduce(SUPERSAMPLING))
        changes.append(f"resized to {self.size[1]}x{self.size[0]}")
        return drawing if self.has_dark_background else ImageOps.invert(drawing)

    def _center_drawing(self, foreground: Image.Image) -> Image.Image:
        """Resize to the typical extent, and center by the center of mass, as MNIST does."""
        extent = SUPERSAMPLING * self.extent
        drawing = ImageOps.contain(foreground.crop(foreground.getbbox()), (extent, extent))
        drawing = ImageOps.autocontrast(drawing)
        weights = np.asarray(drawing) + 1e-6
        y, x = (np.average(indices, weights=weights) for indices in np.indices(weights.shape))
        canvas = Image.new("L", (SUPERSAMPLING * self.size[0], SUPERSAMPLING * self.size[1]))
        left = np.clip(round(canvas.width / 2 - x), 0, max(0, canvas.width - drawing.width))
        top = np.clip(round(canvas.height / 2 - y), 0, max(0, canvas.height - drawing.height))
        canvas.paste(drawing, (int(left), int(top)))
        return canvas


def _extract_foreground(image: Image.Image) -> Image.Image:
    """Keep the light strokes, and remove uneven lighting, paper texture and small components."""
    from scipy import ndimage

    values = np.asarray(ImageOps.contain(image, (512, 512)), "float32")
    strokes = ndimage.white_tophat(values, size=256)
    intensity = strokes / max(strokes.max(), 1)
    component_indices, _ = ndimage.label(intensity > 0.35, np.ones((3, 3)))
    areas = np.bincount(component_indices.ravel())
    areas[0] = 0
    is_stroke = (areas > 0.03 * areas.max())[component_indices]
    return Image.fromarray((255 * is_stroke * np.minimum(1, 1.5 * intensity)).astype("uint8"))
