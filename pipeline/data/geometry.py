"""Reshaping flat rows of values into images."""

import numpy as np

from pipeline.data.schema import ImageFormat


def get_stored_axes(image_format: ImageFormat) -> str:
    """Return the order of height, width and channels in a file, such as `chw`."""
    spatial_axes = "wh" if image_format.transpose else "hw"
    return f"c{spatial_axes}" if image_format.channels_first else f"{spatial_axes}c"


def reshape_to_images(values: np.ndarray, image_format: ImageFormat) -> np.ndarray:
    """View values in stored order as (row_count, height, width, channels)."""
    axes = get_stored_axes(image_format)
    stored = values.reshape(-1, *(image_format.shape["hwc".index(axis)] for axis in axes))
    return np.einsum(f"n{axes}->nhwc", stored)
