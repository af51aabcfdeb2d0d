"""Loading a `PixelSource`: its tables or arrays, joined to its labels, ids and groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import fields, joins, pixel_loading
from pipeline.data.discovery import column_roles, dialect, grouping, names
from pipeline.data.discovery.column_roles import RoleHints
from pipeline.data.image_loading import read_image_files
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import Annotations, PixelSource, Split
from pipeline.data.listing import DataFile
from pipeline.data.pixel_loading import LoadedPixels, PixelInput
from pipeline.data.readers import arrays
from pipeline.data.schema import Schema
from pipeline.data.table import Column, Table, concatenate_tables, format_shard_names
from pipeline.errors import DataError
from pipeline.formatting import format_list
from pipeline.progress import ProgressCallback

if TYPE_CHECKING:
    import pandas as pd


def load_pixel_source(
    source: PixelSource,
    config: DataConfig,
    schema: Schema | None,
    hints: RoleHints,
    on_progress: ProgressCallback,
    keep_ids: bool = True,
) -> ImageSet:
    """Read a source. With `keep_ids`, test images without ids take those of their label file."""
    # The labels are read first, so that an unsupported task is reported before the pixels' errors.
    labels, label_error = None, None
    hints = replace(hints, join_name=source.sample_id_name)
    try:
        labels = _load_label_files(source.label_files, config, hints)
    except DataError as error:
        label_error = error
    # With a label file, an index in data.label_column refers to that file.
    has_label_index = source.label_files and isinstance(config.label_column, int)
    pixel_config = config.model_copy(update={"label_column": None}) if has_label_index else config
    try:
        pixels = _load_pixel_files(source.files, pixel_config, schema, on_progress)
    except DataError as error:
        raise label_error or error from None

    table, row_count = pixels.table, len(pixels.images)
    # A much shorter file only names the classes, unless the pixel file has no column of its own.
    is_label_file = label_error or (labels and 2 * len(labels.locations) > row_count)
    pixel_hints = replace(
        hints,
        join_name=hints.join_name or (labels.id_name if labels else None),
        has_other_labels=bool(is_label_file) or not table.columns,
        allows_duplicate_ids=source.split_filter is not None,  # Ids may restart in each split.
    )
    annotations = column_roles.infer_annotations(table, pixel_config, pixel_hints)
    annotations = _attach_ids_and_groups(annotations, source, table.name, config)
    label_name = format_shard_names([str(file) for file in source.label_files] or [""])
    if annotations.labels and source.label_files:
        annotations = annotations.add_notes(f"Not used: {label_name} ({table.name} has labels).")
    elif label_error:
        raise label_error
    elif labels:
        if annotations.id_name and annotations.id_name != labels.id_name:
            label_hints = replace(hints, join_name=annotations.id_name)
            labels = _load_label_files(source.label_files, config, label_hints) or labels
        # pandas names the only column of an array 0, as it numbers the pixel columns.
        has_numeric_header = (
            len(labels.locations) == row_count + 1 and (labels.labels or [""])[0] == "0"
        )
        if has_numeric_header and pixels.image_format.pixel_names and not labels.ids:
            labels = labels.select_rows(range(1, row_count + 1))
        keep_ids = keep_ids and schema is not None
        annotations = joins.attach_labels(annotations, table.name, labels, label_name, keep_ids)
    needs_ids = schema and keep_ids and config.id_column is not None
    if needs_ids and not annotations.ids and names.is_table(source.files[0]):
        message = f"data.id_column is {config.id_column!r}, but there is no such column."
        raise DataError(f"{table.name}: {message}", "data.id_column")
    if annotations.splits and not source.split_filter:
        annotations = annotations.add_notes(
            f"Not used: the split column of {table.name} (each split has files of its own)."
        )
    image_set = create_image_set(pixels, annotations)
    return _filter_split(image_set, source.split_filter) if source.split_filter else image_set


def load_frames(
    frames_by_name: dict[str, "pd.DataFrame"],
    config: DataConfig,
    schema: Schema | None,
    on_progress: ProgressCallback,
) -> LoadedPixels:
    """Read DataFrames of pixels, or of encoded image files."""
    from pipeline.data.readers import frames
    from pipeline.data.readers.images import CorruptedImageError

    first_frame = next(iter(frames_by_name.values()))
    encoded_indices = frames.find_encoded_image_columns(first_frame)
    if not encoded_indices:
        inputs: list[PixelInput] = []
        for name, frame in frames_by_name.items():
            first_shard = inputs[0] if inputs else None
            inputs.append(pixel_loading.open_frame(frame, name, config, schema, first_shard))
        return pixel_loading.load_pixels(inputs, config, schema)

    files, tables = [], []
    for name, frame in frames_by_name.items():
        image_indices = frames.find_encoded_image_columns(frame) or [0]
        other_indices = [index for index in range(frame.shape[1]) if index not in image_indices]
        files += frames.list_encoded_images(frame, name, image_indices[0])
        indexed_frame = frames.index_by_image_paths(frame, image_indices[0])
        tables.append(frames.convert_to_table(indexed_frame, name, other_indices))
    table = concatenate_tables(tables)
    try:
        images, image_format, notes = read_image_files(
            files, table.name, config, schema, on_progress
        )
    except CorruptedImageError as error:
        raise DataError(f"{error} Replace or delete these rows.") from None
    for index in encoded_indices[1:]:
        notes.append(
            f"Not used: column {first_frame.columns[index]} of {table.name} (more images)."
        )
    image_format = image_format.model_copy(update={"kind": "array", "has_encoded_images": True})
    return LoadedPixels(images, np.arange(1, len(images) + 1), image_format, table, tuple(notes))


def create_image_set(pixels: LoadedPixels, annotations: Annotations) -> ImageSet:
    """Combine the pixels with their annotations."""
    annotations = annotations.add_notes(*pixels.notes)
    name = pixels.table.name
    return ImageSet(name, pixels.images, pixels.lines, pixels.image_format, annotations)


def _load_pixel_files(
    files: Sequence[DataFile],
    config: DataConfig,
    schema: Schema | None,
    on_progress: ProgressCallback,
) -> LoadedPixels:
    """Choose the reader by the file format."""
    file_format = names.get_file_format(files[0])
    if file_format == "frame":
        from pipeline.data.readers import frames

        frames_by_name = {str(file): frames.read_frame(file) for file in files}
        return load_frames(frames_by_name, config, schema, on_progress)
    inputs: list[PixelInput] = []
    for file in files:
        if file_format == "array":
            array = arrays.read_array(file)
            inputs.append(pixel_loading.open_array(array, str(file), config, schema))
        else:
            first_shard = inputs[0] if inputs else None
            inputs.append(pixel_loading.open_text_file(file, config, schema, first_shard))
    return pixel_loading.load_pixels(inputs, config, schema)


def _load_label_files(
    files: Sequence[DataFile], config: DataConfig, hints: RoleHints
) -> Annotations | None:
    if not files:
        return None
    if names.get_file_format(files[0]) == "array":
        table = concatenate_tables([_read_array_column(file, is_label=True) for file in files])
        labels = fields.normalize_labels(table.columns[0].values)
        return Annotations(table.locations, labels, has_label_column=True)
    table = concatenate_tables([dialect.infer_header(dialect.read_table(file)) for file in files])
    is_label_table = hints.training_labels is None or names.has_label_word(files[0].name)
    hints = replace(hints, is_label_table=is_label_table)
    return column_roles.infer_annotations(table, config, hints)


def _read_array_column(file: DataFile, is_label: bool = False) -> Table:
    array = arrays.read_array(file)
    # MATLAB stores a vector with the shape (1, row_count).
    is_row_vector = array.ndim == 2 and len(array) == 1 and not np.isin(array, (0, 1)).all()
    if is_label and array.ndim == 2 and array.shape[1] > 1 and not is_row_vector:
        array = arrays.decode_one_hot(array, file)
    values = arrays.format_values(array)
    locations = [f"{file}, row {index + 1}" for index in range(len(values))]
    return Table(str(file), [Column(0, None, values)], 1, locations)


def _read_column_files(files: list[DataFile], row_count: int, name: str) -> Table:
    """Read arrays or one-column tables that hold one value for each of the images in `name`."""
    if names.get_file_format(files[0]) == "array":
        table = concatenate_tables([_read_array_column(file) for file in files])
    else:
        tables = [dialect.read_table(file) for file in files]
        if sum(len(table.locations) for table in tables) == row_count + len(tables):
            tables = [table if table.has_header else table.promote_header() for table in tables]
        table = concatenate_tables(tables)
    if len(table.locations) != row_count:
        raise DataError(
            f"{table.name} has {len(table.locations):,} values, but {name} has "
            f"{row_count:,} images."
        )
    return table


def _attach_ids_and_groups(
    annotations: Annotations, source: PixelSource, name: str, config: DataConfig
) -> Annotations:
    """Add the ids and the groups that are in files of their own."""
    row_count = len(annotations.locations)
    if source.id_files and annotations.ids:
        annotations = annotations.add_notes(
            f"Not used: {format_list(source.id_files)} ({name} has ids)."
        )
    elif source.id_files:
        table = _read_column_files(source.id_files, row_count, name)
        ids = fields.normalize_ids(table.columns[0].values)
        column_roles.check_ids(ids, table.locations)
        note = f"{name}: the ids are in {table.name}."
        annotations = replace(annotations, ids=ids).add_notes(note)
    if source.group_files and (annotations.groups or config.group_column == "none"):
        note = f"Not used: {format_list(source.group_files)} (see data.group_column)."
        annotations = annotations.add_notes(note)
    elif source.group_files:
        table = _read_column_files(source.group_files, row_count, name)
        groups = grouping.normalize_group_names(table.columns[0].values)
        annotations = replace(annotations, groups=groups, group_name=table.name)
    return annotations


def _filter_split(image_set: ImageSet, split: Split) -> ImageSet:
    """Keep the test rows, or the training and validation rows, by the table's split column."""
    values = image_set.annotations.splits or []
    row_splits = [names.get_split(value) for value in values]
    if None in row_splits:
        index = row_splits.index(None)
        reason = f"the split is {values[index]!r}; expected train, validation or test."
        raise image_set.annotations.create_error(index, reason)
    indices = [i for i, value in enumerate(row_splits) if (value == "test") == (split == "test")]
    selected = image_set.select_rows(indices)
    column_roles.check_ids(selected.ids or [], selected.annotations.locations)
    return selected
