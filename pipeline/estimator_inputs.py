"""The estimator's `X`: reading it as images, with its columns in the order of the training set."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from pipeline import estimator_images
from pipeline.config.schema import DataConfig
from pipeline.data import geometry, loading, scaling
from pipeline.data.image_set import ImageSet
from pipeline.data.schema import ImageFormat, Schema
from pipeline.errors import DataError
from pipeline.formatting import format_shape

SAMPLE_ROW_COUNT = 200  # rows on which two pixel orders are compared
# One pixel order is accepted over another if it leaves less than this fraction of the total
# variation. Sorting the column names as text about doubles the total variation of a digit.
VARIATION_RATIO = 0.85
MIN_VARIATION_VALUES = 256  # With fewer values in all, the ratio can be reached by chance.


def read_training_rows(X: Any, data_config: DataConfig) -> ImageSet:
    """Read the images of `fit`, inferring their shape and their scale."""
    X = _convert_to_pandas(X)
    if image_set := estimator_images.load_images(X, "X", data_config, None):
        return image_set
    if isinstance(X, pd.DataFrame):
        return loading.load_frame(X, "X", data_config, None)
    return loading.load_array(check_array(X, allow_nd=True, input_name="X"), "X", data_config, None)


def describe_features(X: Any) -> dict[str, Any]:
    """Return the fields of `Schema` that describe the columns of a DataFrame."""
    X = _convert_to_pandas(X)
    if not isinstance(X, pd.DataFrame):
        return {}
    names = [str(name) for name in X.columns] if _has_feature_names(X) else None
    return {"feature_count": X.shape[1], "feature_names": names}


def read_rows(X: Any, input_name: str, data_config: DataConfig, schema: Schema) -> ImageSet:
    """Read images for a fitted model.

    Named columns are matched by name, unnamed columns are in the order of the training columns,
    and shaped arrays are images.
    """
    X = _convert_to_pandas(X)
    if image_set := estimator_images.load_images(X, input_name, data_config, schema):
        return image_set
    if isinstance(X, pd.DataFrame):
        is_positional = (
            schema.feature_names is not None
            and X.shape[1] in (schema.feature_count, len(schema.pixel_columns))
            and list(X.columns) == list(range(X.shape[1]))
        )
        if not is_positional:
            return _read_frame(X, input_name, data_config, schema)
    return _read_array(X, input_name, data_config, schema)


def warn_about_export_order(schema: Schema) -> None:
    """Warn if reshaping the training columns does not give the images that the export takes."""
    if _get_pixel_order(schema) is not None:
        warnings.warn(
            "The exported model takes shaped images, but the training columns were not in image "
            "order. Sort the pixel columns by the numbers in their names before reshaping them.",
            stacklevel=3,
        )


def _convert_to_pandas(X: Any) -> Any:
    """Convert a Polars or Arrow table, so that its column names are kept."""
    return X.to_pandas() if hasattr(X, "columns") and hasattr(X, "to_pandas") else X


def _has_feature_names(X: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in X.columns)


def _read_frame(
    X: pd.DataFrame, input_name: str, data_config: DataConfig, schema: Schema
) -> ImageSet:
    image_set = loading.load_frame(X, input_name, data_config, schema)
    is_matched_by_name = set(image_set.image_format.pixel_names) == set(schema.pixel_names)
    frame_order = _get_pixel_order(image_set.image_format)
    if is_matched_by_name and (frame_order is not None or _has_feature_names(X)):
        return image_set
    if frame_order is None:
        if not data_config.as_is:
            _check_image_order(image_set, schema)
        return image_set
    # The reader sorted the columns, which is correct only if the training pixels were sorted too.
    mean_image = np.reshape(schema.mean_image, (1, *schema.shape))
    if not _is_smoother(mean_image, _permute_pixels(mean_image, frame_order, schema)):
        raise DataError(
            f"{input_name}: the pixel columns are not in the order of the numbers in their names, "
            "and the training data did not have these names, so the column order is ambiguous. "
            f"Pass {input_name}.to_numpy() with the training column order, or fit on a DataFrame.",
            input_name,
        )
    return image_set


def _read_array(X: Any, input_name: str, data_config: DataConfig, schema: Schema) -> ImageSet:
    pixel_count, pixel_order = math.prod(schema.shape), _get_pixel_order(schema)
    if schema.feature_count not in (None, pixel_count) and schema.kind != "pictures":
        table = np.asarray(X)  # An id or label column may hold text.
        if table.shape[1:] == (schema.feature_count,):
            if not schema.pixel_columns:  # One column holds whole images.
                X = pd.DataFrame(table, columns=schema.feature_names)
                return _read_frame(X, input_name, data_config, schema)
            X = table[:, sorted(schema.pixel_columns)]
            X = X.astype(object) if X.dtype.kind == "U" else X
    array = check_array(X, allow_nd=True, input_name=input_name)
    if pixel_count not in (array[0].size, array.size):
        raise DataError(
            f"{input_name} has {array[0].size} features, but EnsembleClassifier is expecting "
            f"{schema.feature_count or pixel_count} features as input: images of "
            f"{format_shape(schema.shape)}.",
            input_name,
        )
    if pixel_order is not None and array.shape[1:] == (pixel_count,):
        image_set = loading.load_array(array[:, pixel_order], input_name, data_config, schema)
        _check_training_column_order(image_set, pixel_order, schema, data_config.as_is)
    else:
        image_set = loading.load_array(array, input_name, data_config, schema)
        if not data_config.as_is:
            _check_image_order(image_set, schema)
    return image_set


def _check_training_column_order(
    image_set: ImageSet, pixel_order: np.ndarray, schema: Schema, as_is: bool
) -> None:
    """Reject rows that were permuted by `pixel_order` although they were in image order."""
    images = _sample_images(image_set)
    unpermuted_images = _permute_pixels(images, np.argsort(pixel_order), schema)
    if not as_is and _is_better_order(unpermuted_images, images, pixel_order, schema):
        raise DataError(
            f"{image_set.name} appears to be in image order, but a flat array must have the column "
            "order of the training data, which was different. Pass a DataFrame with the column "
            "names or an array of shaped images, or set data.as_is to true to skip this check.",
            image_set.name,
        )
    if not _is_better_order(images, unpermuted_images, pixel_order, schema):
        warnings.warn(
            f"{image_set.name} has no feature names, so it is read in the column order of the "
            "training data, which was not image order. Pass a DataFrame to match columns by name.",
            stacklevel=2,
        )


def _check_image_order(image_set: ImageSet, schema: Schema) -> None:
    """Reject rows that were read as images although they have the training column order."""
    pixel_order = _get_pixel_order(schema)
    if pixel_order is None:
        return
    images = _sample_images(image_set)
    if _is_better_order(_permute_pixels(images, pixel_order, schema), images, pixel_order, schema):
        raise DataError(
            f"{image_set.name} appears to have the column order of the training data, which was "
            "not image order. Pass a DataFrame with the training column names or its flat array, "
            "or set data.as_is to true to skip this check.",
            image_set.name,
        )


def _get_pixel_order(image_format: ImageFormat) -> np.ndarray | None:
    """Return the reader's permutation of the pixel columns, or None for the identity."""
    if image_format.pixel_columns == sorted(image_format.pixel_columns):
        return None
    return np.argsort(np.argsort(image_format.pixel_columns))


def _sample_images(image_set: ImageSet) -> np.ndarray:
    return image_set.images[:: max(1, len(image_set.images) // SAMPLE_ROW_COUNT)].astype("float32")


def _permute_pixels(
    images: np.ndarray, pixel_order: np.ndarray, image_format: ImageFormat
) -> np.ndarray:
    """Apply a permutation of stored columns to images of (row_count, height, width, channels)."""
    axes = geometry.get_stored_axes(image_format)
    stored = np.einsum(f"nhwc->n{axes}", images).reshape(len(images), -1)
    permuted = stored[:, pixel_order]
    return geometry.reshape_to_images(permuted, image_format)


def _is_better_order(
    images: np.ndarray, other_images: np.ndarray, pixel_order: np.ndarray, schema: Schema
) -> bool:
    """Return whether `images` are clearly more like the training images than `other_images`.

    The mean image also detects a flip or a transposition, which leaves the total variation equal.
    """
    training_mean = np.reshape(schema.mean_image, (1, *schema.shape))
    if len(images) >= scaling.MIN_CHECKED_ROW_COUNT:
        distance = np.linalg.norm(images.mean(axis=0) - training_mean)
        other_distance = np.linalg.norm(other_images.mean(axis=0) - training_mean)
        standard_error = np.linalg.norm(images.std(axis=0)) / math.sqrt(len(images))
        smaller, larger = sorted([float(distance), float(other_distance)])
        if larger > 3 * standard_error and smaller < larger / 2:
            return bool(distance < other_distance)
    # Smoothness is evidence only if `pixel_order` made the training images smoother.
    unpermuted_mean = _permute_pixels(training_mean, np.argsort(pixel_order), schema)
    return (
        images.size >= MIN_VARIATION_VALUES
        and _is_smoother(training_mean, unpermuted_mean)
        and _is_smoother(images, other_images)
    )


def _is_smoother(images: np.ndarray, other_images: np.ndarray) -> bool:
    return _compute_variation(images) < VARIATION_RATIO * _compute_variation(other_images)


def _compute_variation(images: np.ndarray) -> float:
    """Return the total variation: the sum of the absolute differences between adjacent pixels."""
    return float(sum(np.abs(np.diff(images, axis=axis)).sum() for axis in (1, 2)))
