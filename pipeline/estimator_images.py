"""The estimator's `X` as separate images: paths of image files, or arrays of mixed sizes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from pipeline.config.schema import DataConfig
from pipeline.data import fields, joins, listing, loading
from pipeline.data.discovery.image_format import choose_image_size
from pipeline.data.image_set import ImageSet, check_size_limits
from pipeline.data.layout import Annotations, ImageSource
from pipeline.data.schema import Schema, Shape
from pipeline.errors import DataError
from pipeline.progress import ignore_progress

MAX_CHANNEL_COUNT = 4


def load_images(X: Any, name: str, config: DataConfig, schema: Schema | None) -> ImageSet | None:
    """Read image files, or resize arrays to one shape. None means that `X` needs neither."""
    was_resized = schema is not None and schema.kind == "pictures"
    items = _list_items(X, was_resized)
    if not len(items):
        return None
    if _is_image_path(items[0]):
        return _load_files(items, name, config, schema)
    if not all(isinstance(item, Image.Image) or np.ndim(item) in (2, 3) for item in items):
        return None
    images = [_convert_to_array(item) for item in items]
    shapes = {image.shape for image in images}
    if len(shapes) == 1 and not (schema and was_resized and shapes != {schema.shape}):
        return None
    if schema:
        shape = schema.shape
    else:
        sizes = [(len(image), image.shape[1]) for image in images]
        height, width = choose_image_size(sizes, name, config)
        shape = height, width, config.channels or max(image.shape[2] for image in images)
    check_size_limits(name, len(images), shape)
    resized = [
        _resize_array(image, shape, f"{name}, row {i + 1}") for i, image in enumerate(images)
    ]
    image_set = loading.load_array(np.stack(resized), name, config, schema)
    image_format = image_set.image_format.model_copy(update={"kind": "pictures"})
    return replace(image_set, image_format=image_format)


def _list_items(X: Any, includes_numeric_arrays: bool) -> Any:
    """Return the items of a sequence or of a DataFrame's column of paths, and otherwise none."""
    if isinstance(X, pd.DataFrame):
        if X.shape[1] >= fields.MIN_PIXEL_COUNT:  # A pixel table may have file names as its ids.
            return []
        first_row = X.head(1).to_numpy(object).ravel()
        path_indices = [index for index, value in enumerate(first_row) if _is_image_path(value)]
        return X.iloc[:, path_indices[0]].tolist() if len(path_indices) == 1 else []
    if isinstance(X, pd.Series):
        return X.tolist()
    if isinstance(X, np.ndarray) and X.ndim:
        if X.dtype.kind in "OU":
            return X[:, 0] if X.shape[1:] == (1,) else X
        is_single_color_image = X.ndim == 3 and X.shape[2] <= MAX_CHANNEL_COUNT
        return X if includes_numeric_arrays and not is_single_color_image else []
    return X if isinstance(X, list | tuple) else []


def _is_image_path(value: object) -> bool:
    if isinstance(value, str):
        return joins.remove_image_suffix(value) != value
    return isinstance(value, os.PathLike)


def _load_files(paths: Any, name: str, config: DataConfig, schema: Schema | None) -> ImageSet:
    locations = [f"{name}, row {index + 1}" for index in range(len(paths))]
    for location, path in zip(locations, paths, strict=True):
        if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):
            raise DataError(f"{location}: there is no image file {str(path)!r}.", name)
    files = [listing.get_file(Path(path)) for path in paths]
    source = ImageSource(name, files, Annotations(locations, ids=[str(path) for path in paths]))
    return loading.load_image_source(source, config, schema, ignore_progress)


def _convert_to_array(image: Any) -> np.ndarray:
    """Return an array of shape (height, width, channels)."""
    if isinstance(image, Image.Image) and image.mode in ("1", "P", "CMYK"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    array = np.atleast_3d(np.asarray(image))
    is_channels_first = array.shape[0] in (1, 3) and array.shape[2] > MAX_CHANNEL_COUNT
    return np.moveaxis(array, 0, 2) if is_channels_first else array


def _resize_array(image: np.ndarray, shape: Shape, location: str) -> np.ndarray:
    height, width, channel_count = shape
    if image.dtype.kind not in "buif" or not image.size or image.shape[2] not in (1, channel_count):
        raise DataError(
            f"{location} has the shape {image.shape} and the dtype {image.dtype}; expected "
            f"numbers in {channel_count} channels."
        )
    channels = [
        Image.fromarray(channel).resize((width, height), Image.Resampling.BICUBIC)
        for channel in np.moveaxis(image.astype("float32"), 2, 0)
    ]
    resized = np.dstack([np.asarray(channel) for channel in channels]).clip(
        image.min(), image.max()
    )
    return np.broadcast_to(np.rint(resized) if image.dtype.kind in "bui" else resized, shape)
