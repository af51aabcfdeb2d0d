"""Test-time augmentation (TTA)."""

from types import ModuleType
from typing import Any

import numpy as np

from pipeline.config.schema import AugmentConfig

# The batch axes that each value of `augment.flip` reverses.
FLIP_AXES = {"none": (), "horizontal": (2,), "vertical": (1,), "both": (2, 1)}


def create_tta_variants(
    images: Any, augment: AugmentConfig, max_pixel_value: int, ops: ModuleType = np
) -> list[Any]:
    """Return `images`, and a copy for each flip and for the inversion that `augment` enables.

    Args:
        images: Pixels of shape (row_count, height, width, channels).
        augment: The augmentation that the network was trained with.
        max_pixel_value: The value of white.
        ops: `numpy` or `keras.ops`.
    """
    variants = [images, *(ops.flip(images, axis) for axis in FLIP_AXES[augment.flip])]
    if augment.invert:
        variants.append(max_pixel_value - ops.minimum(images, max_pixel_value))
    return variants
