"""Creating a training set from an `ImageSet`, and checking other images against it."""

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import fields, label_checks
from pipeline.data.dataset import Dataset
from pipeline.data.image_set import ImageSet
from pipeline.data.scaling import MIN_CHECKED_ROW_COUNT, SKIP_CHECK_ADVICE
from pipeline.data.schema import Schema
from pipeline.errors import DataError
from pipeline.files import compute_sha256

MAX_BRIGHTNESS_RATIO = 3
VARIANCE_SAMPLE_COUNT = 200


def create_dataset(
    train: ImageSet, source: str, classes: list[str] | None = None, skip_checks: bool = False
) -> Dataset:
    """Encode the labels, and compute the schema.

    Args:
        train: The training split.
        source: The resolved `data.source`.
        classes: The classes in order. By default they are the distinct labels, which are checked.
        skip_checks: Whether to accept labels that look like missing values, tags or measurements.
    """
    annotations, images = train.annotations, train.images
    if annotations.labels is None:
        raise DataError(
            f"{train.name} has no label column, and no label file belongs to it. Check whether the "
            "training and test files are swapped; otherwise add the labels or set "
            "data.label_column.",
            "data.label_column",
        )
    if classes is None:
        label_checks.check_labels(annotations, train.name, skip_checks)
        classes = sorted(set(annotations.labels), key=fields.get_class_sort_key)
    label_checks.check_class_count(annotations, train.name, classes)
    if not images.any():
        raise DataError(f"{train.name}: every pixel is 0.")
    labels = _encode_labels(annotations.labels, classes)
    column_names = {"label_name": annotations.label_name, "id_name": annotations.id_name}
    shape = train.image_format.shape
    schema = Schema(
        **dict(train.image_format.model_copy(update=column_names)),
        source=source,
        file=train.name,
        row_count=len(images),
        digest=compute_sha256(f"{train.digest}{shape}".encode() + labels.tobytes()),
        classes=classes,
        max_pixel_value=int(images.max()),
        brightness=_compute_brightness(images),
        mean_image=images.mean(axis=0).round().astype(int).ravel().tolist(),
    )
    ids = np.array(train.ids or [], str)
    hashes = train.image_hashes
    return Dataset(schema, images, labels, train.lines, hashes, ids, images[:0], groups=hashes)


def check_distribution(test: ImageSet, schema: Schema, config: DataConfig) -> None:
    """Reject images that are rescaled, inverted or transposed, if there are enough to tell."""
    if config.as_is or len(test.images) < MIN_CHECKED_ROW_COUNT:
        return
    brightness = _compute_brightness(test.images)
    brightness_ratio = brightness / max(schema.brightness, 1)
    test_mean, training_mean = test.images.mean(axis=0), np.reshape(schema.mean_image, schema.shape)

    def is_closer(transformed_mean: np.ndarray) -> bool:
        # The mean of a few photos is far from the training mean by chance.
        deviation = np.linalg.norm(test.images[:VARIANCE_SAMPLE_COUNT].std(axis=0))
        standard_error = deviation / np.sqrt(len(test.images))
        distance = np.linalg.norm(test_mean - training_mean)
        transformed_distance = np.linalg.norm(transformed_mean - training_mean)
        return bool(distance > 3 * standard_error and transformed_distance < distance / 2)

    if brightness and not 1 / MAX_BRIGHTNESS_RATIO < brightness_ratio < MAX_BRIGHTNESS_RATIO:
        problem = (
            f"are on another scale than those of {schema.file}: the median maximum is "
            f"{brightness:g}, against {schema.brightness:g} (0 to 1 counts as 0 to 255)"
        )
    elif is_closer(schema.max_pixel_value - test_mean):
        problem = f"look inverted relative to those of {schema.file}"
    elif test.images.min() > training_mean.min() + schema.max_pixel_value / 4:
        problem = (
            f"are on another scale than those of {schema.file}: the minimum is "
            f"{test.images.min()}, against at most {training_mean.min()}"
        )
    elif schema.shape[0] == schema.shape[1] and is_closer(test_mean.swapaxes(0, 1)):
        problem = f"look transposed relative to those of {schema.file}"
    else:
        return
    message = f"{test.name}: the images {problem}. Preprocess both alike. {SKIP_CHECK_ADVICE}"
    raise DataError(message, "data.as_is")


def encode_test_labels(test: ImageSet, schema: Schema) -> np.ndarray | None:
    """Return the test labels as class indices, or None if they are absent or a placeholder."""
    labels = test.labels or []
    distinct_labels = set(labels)
    class_names = fields.match_classes(distinct_labels, schema.classes)
    is_constant = len(distinct_labels) == 1 and (
        test.annotations.has_label_column or not class_names
    )
    if not labels or is_constant:
        return None
    for index, label in enumerate(labels):
        if label not in class_names:
            reason = f"the label {label!r} is not a class of {schema.file}."
            raise test.annotations.create_error(index, reason)
    return _encode_labels([class_names[label] for label in labels], schema.classes)


def check_not_swapped(test: ImageSet, schema: Schema, config: DataConfig) -> None:
    """Reject a labeled test split of over twice the training size, unless params name both."""
    is_labeled = encode_test_labels(test, schema) is not None
    is_large = len(test.images) > 2 * schema.row_count
    if is_labeled and is_large and not (config.train and config.test):
        raise DataError(
            f"{test.name} has {len(test.images):,} labeled rows and {schema.file} only "
            f"{schema.row_count:,}, so they may be swapped. "
            "If they are not, name them in data.train and data.test.",
            "data.train",
        )


def _encode_labels(labels: list[str], classes: list[str]) -> np.ndarray:
    class_indices = {name: index for index, name in enumerate(classes)}
    return np.array([class_indices[label] for label in labels], "<i4")


def _compute_brightness(images: np.ndarray) -> float:
    return float(np.median(images.max(axis=(1, 2, 3))))
