"""Deskewing: normalizing the position, size and slant of a drawing by its image moments."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

VARIANCE_EPSILON = 0.25  # in square pixels; gives a line of one pixel a nonzero width
FOREGROUND_EPSILON = 1e-6  # gives a blank image finite moments
IMAGE_AXES = (1, 2, 3)


def deskew_images(
    images: Any,
    target_std: float,
    max_pixel_value: int,
    ops: ModuleType,
    resample: Callable[[Any, Any], Any],
) -> Any:
    """Center each image's foreground, remove its shear, and scale it to a fixed size.

    The background is black or white, whichever is closer to the image's mean, so an inverted image
    gets the same transform as the original.

    Args:
        images: Pixels of shape (row_count, height, width, channels).
        target_std: The foreground's standard deviation afterwards, as a fraction of each dimension.
        max_pixel_value: The value of white.
        ops: `numpy` or `keras.ops`.
        resample: Applies affine transforms to images, like `keras.ops.image.affine_transform`.
    """
    is_white = ops.round(ops.mean(images, IMAGE_AXES, keepdims=True) / max_pixel_value)
    background = is_white * max_pixel_value
    foreground = images - background
    intensity = ops.abs(foreground) + FOREGROUND_EPSILON
    density = intensity / ops.sum(intensity, IMAGE_AXES, keepdims=True)
    return resample(foreground, _compute_transforms(density, target_std, ops)) + background


def _compute_transforms(density: Any, target_std: float, ops: ModuleType) -> Any:
    """Return Keras's affine transforms (row_count, 8), which map output to input coordinates."""
    height, width = density.shape[1:3]
    center_x, center_y = (width - 1) / 2, (height - 1) / 2
    x = np.arange(width, dtype="float32")[:, None]
    y = np.arange(height, dtype="float32")[:, None, None]

    def compute_moment(*factors: np.ndarray) -> Any:
        return ops.sum(math.prod(factors, start=density), IMAGE_AXES)

    mean_x, mean_y = compute_moment(x), compute_moment(y)
    variance_y = compute_moment(y * y) - mean_y * mean_y + VARIANCE_EPSILON
    covariance = compute_moment(x, y) - mean_x * mean_y
    variance_x = compute_moment(x * x) - mean_x * mean_x
    unsheared_variance_x = variance_x - covariance * covariance / variance_y + VARIANCE_EPSILON

    scale_x = ops.sqrt(unsheared_variance_x) / (target_std * width)
    scale_y = ops.sqrt(variance_y) / (target_std * height)
    shear = scale_y * covariance / variance_y
    offset_x = mean_x - scale_x * center_x - shear * center_y
    offset_y = mean_y - scale_y * center_y
    zero = ops.zeros_like(scale_y)
    return ops.stack([scale_x, shear, offset_x, zero, scale_y, offset_y, zero, zero], axis=1)
