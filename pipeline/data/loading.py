"""Loading the splits of a `DataLayout`: read each source, and join its annotations to it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import fields, joins, pixel_loading, validation
from pipeline.data.discovery import column_roles, path_labels
from pipeline.data.discovery.column_roles import RoleHints
from pipeline.data.image_loading import load_image_source
from pipeline.data.image_set import ImageSet, check_size_limits
from pipeline.data.layout import (
    Annotations,
    DataLayout,
    ImageSource,
    PixelSource,
    Source,
    TrainingLabels,
)
from pipeline.data.schema import Schema
from pipeline.data.table_loading import create_image_set, load_frames, load_pixel_source
from pipeline.errors import DataError
from pipeline.formatting import format_count
from pipeline.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    import pandas as pd


def load_training_split(
    layout: DataLayout, config: DataConfig, on_progress: ProgressCallback = ignore_progress
) -> ImageSet:
    """Read the training split, resolving the image format, and append any validation split."""
    first_source, *validation_sources = layout.train
    if isinstance(first_source, ImageSource):
        for source in validation_sources:
            assert isinstance(source, ImageSource)
            annotations = _append_validation(
                first_source.annotations, source.annotations, source.name
            )
            first_source = replace(
                first_source,
                files=first_source.files + source.files,
                table_files=first_source.table_files + source.table_files,
                annotations=annotations,
            )
        return check_groups_found(
            load_image_source(first_source, config, None, on_progress), config
        )

    sample = layout.sample_submission
    hints = RoleHints(prediction_names=sample.prediction_names if sample else ())
    train = load_pixel_source(first_source, config, None, hints, on_progress)
    if not len(train.images):
        raise DataError(f"{train.name}: the split column marks no row as a training row.")
    for source in validation_sources:
        assert isinstance(source, PixelSource)
        schema = validation.create_dataset(train, "", skip_checks=True).schema
        training_labels = replace(
            _get_training_labels(schema), group_name=train.annotations.group_name
        )
        hints = RoleHints(training_labels)
        extra = load_pixel_source(source, config, schema, hints, on_progress, keep_ids=False)
        if len(set(extra.labels or [])) < 2:
            note = f"Not used: {extra.name} (a validation split without labels)."
            train = replace(train, annotations=train.annotations.add_notes(note))
            continue
        validation.check_distribution(extra, schema, config)
        check_size_limits(train.name, len(train.images) + len(extra.images), schema.shape)
        images = np.concatenate([train.images, extra.images])
        train = ImageSet(
            train.name,
            images,
            np.arange(1, len(images) + 1),
            train.image_format.model_copy(update={"kind": "array"}),
            _append_validation(train.annotations, extra.annotations, extra.name),
        )
    return check_groups_found(train, config)


def load_test_split(
    source: Source,
    config: DataConfig,
    schema: Schema,
    on_progress: ProgressCallback = ignore_progress,
) -> ImageSet | None:
    """Read images with the training format, and check them. None means that there are no rows."""
    if isinstance(source, PixelSource):
        test = load_pixel_source(
            source, config, schema, RoleHints(_get_training_labels(schema)), on_progress
        )
    else:
        if not source.annotations.labels:
            source = path_labels.add_known_labels(source, schema.classes)
        if schema.bare_ids and not source.table_files:  # Write ids as the training table does.
            bare_ids = [joins.remove_image_suffix(i) for i in source.annotations.ids or []]
            if len(set(bare_ids)) == len(bare_ids):
                source = replace(source, annotations=replace(source.annotations, ids=bare_ids))
        test = load_image_source(source, config, schema, on_progress)
    validation.check_distribution(test, schema, config)
    return test if len(test.images) else None


def load_array(array: np.ndarray, name: str, config: DataConfig, schema: Schema | None) -> ImageSet:
    """Read an array of images. Without a `schema`, it is training data and sets the format."""
    pixel_input = pixel_loading.open_array(array, name, config, schema)
    pixels = pixel_loading.load_pixels([pixel_input], config, schema)
    return create_image_set(pixels, Annotations(pixels.table.locations))


def load_frame(
    frame: "pd.DataFrame", name: str, config: DataConfig, schema: Schema | None
) -> ImageSet:
    """Read a DataFrame whose labels are given separately, and whose rows may be oversampled."""
    if frame.empty:
        raise DataError(f"{name} is empty.")
    pixels = load_frames({name: frame}, config, schema, ignore_progress)
    training_labels = _get_training_labels(schema) if schema else None
    hints = RoleHints(training_labels, has_other_labels=True, allows_duplicate_ids=True)
    return create_image_set(pixels, column_roles.infer_annotations(pixels.table, config, hints))


def _get_training_labels(schema: Schema) -> TrainingLabels:
    return TrainingLabels(set(schema.classes), schema.label_name, schema.id_name)


def _append_validation(train: Annotations, extra: Annotations, extra_name: str) -> Annotations:
    """Append the rows of a validation split, with its labels spelled as the training classes."""
    train_count, extra_count = len(train.locations), len(extra.locations)
    class_names = fields.match_classes(extra.labels or [], train.labels or [])
    labels = [class_names.get(label, label) for label in extra.labels or []]
    ids = None
    if train.ids:
        extra_ids = extra.ids or [str(index + 1) for index in range(extra_count)]
        ids = train.ids + [f"{extra_name}/{row_id}" for row_id in extra_ids]
    groups = None
    if train.groups or extra.groups:
        groups = (train.groups or [""] * train_count) + (extra.groups or [""] * extra_count)
    note = f"{extra_name} adds {format_count(extra_count, 'image')} to the training set."
    return replace(
        train,
        locations=train.locations + extra.locations,
        labels=(train.labels or []) + labels,
        ids=ids,
        saved_index=None,
        splits=None,
        groups=groups,
        group_name=train.group_name or extra.group_name,
        notes=(*train.notes, note, *extra.notes),
    )


def check_groups_found(train: ImageSet, config: DataConfig) -> ImageSet:
    """Return `train`, or raise DataError if `data.group_column` selects nothing in it."""
    if config.group_column not in (None, "none") and not train.annotations.groups:
        raise DataError(
            f"data.group_column is {config.group_column!r}, but {train.name} has no such column.",
            "data.group_column",
        )
    return train
