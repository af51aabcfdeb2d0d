"""Random augmentation: drawing the transforms, and applying them in SciPy for previews.

A transform is a row of nine values. The first eight are those of Keras's `affine_transform`, which
map output to input (x, y) coordinates. The ninth is 1 to invert the image, and otherwise 0.
"""

import numpy as np

from pipeline.config.schema import AugmentConfig
from pipeline.network.tta import FLIP_AXES

AFFINE_VALUE_COUNT = 8


def draw_transforms(
    config: AugmentConfig, image_shape: tuple[int, ...], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw random transforms of shape (count, 9) for images of (height, width, channels)."""
    size_xy = np.array([image_shape[1], image_shape[0]])
    angles = np.radians(rng.uniform(-config.rotation, config.rotation, count))
    zooms = rng.uniform(1 - config.zoom, 1 + config.zoom, (count, 1, 2))
    shifts = rng.uniform(-config.shift, config.shift, (count, 2)) * size_xy
    for batch_axis in FLIP_AXES[config.flip]:
        xy_index = 2 - batch_axis
        zooms[:, 0, xy_index] *= rng.choice([-1, 1], count)
    is_inverted = rng.integers(2, size=count) if config.invert else np.zeros(count)

    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.stack([cos, -sin, sin, cos], axis=1).reshape(count, 2, 2)
    matrices = rotations * zooms
    center = (size_xy - 1) / 2
    offsets = center - matrices @ center + np.einsum("nij,nj->ni", rotations, shifts)
    affine_values = np.concatenate([matrices, offsets[..., None]], axis=2).reshape(count, 6)
    projective_values = np.zeros((count, 2))
    return np.column_stack([affine_values, projective_values, is_inverted]).astype("float32")


def preview_transforms(
    images: np.ndarray, transforms: np.ndarray, config: AugmentConfig, max_pixel_value: int
) -> np.ndarray:
    """Apply `transforms` as the training step does, but without importing Keras."""
    warped = resample_images(images, transforms, config.interpolation, config.fill)
    is_inverted = transforms[:, None, None, AFFINE_VALUE_COUNT:]
    return np.where(is_inverted, max_pixel_value - warped, warped)


def resample_images(
    images: np.ndarray,
    transforms: np.ndarray,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
) -> np.ndarray:
    """Compute `keras.ops.image.affine_transform` with SciPy."""
    from scipy import ndimage

    order = 1 if interpolation == "bilinear" else 0
    mode = "grid-constant" if fill_mode == "constant" else "nearest"
    warped = []
    for image, transform in zip(images, transforms, strict=True):
        xx, xy, offset_x, yx, yy, offset_y = transform[:6]
        matrix = [[yy, yx, 0, offset_y], [xy, xx, 0, offset_x], [0, 0, 1, 0]]  # (y, x, channel)
        warped.append(ndimage.affine_transform(image.astype(float), matrix, order=order, mode=mode))
    return np.array(warped)
