"""Assembling the splits of a download of image files."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pipeline.config.schema import DataConfig
from pipeline.data.discovery import column_roles, dialect, image_tables, names, path_labels
from pipeline.data.discovery import split_directories as directory_rules
from pipeline.data.discovery.column_roles import RoleHints
from pipeline.data.discovery.image_tables import ImageTable
from pipeline.data.discovery.inventory import Inventory
from pipeline.data.discovery.pixel_sources import get_split_param
from pipeline.data.discovery.split_directories import SplitDirectory
from pipeline.data.joins import FileIndex
from pipeline.data.layout import ImageSource, SampleSubmission, Split, TrainingLabels
from pipeline.data.listing import DataFile
from pipeline.data.table import concatenate_tables
from pipeline.errors import DataError
from pipeline.formatting import format_count, format_list

MIN_CLASS_SIZE = 4  # Directories with fewer images on average are not taken for classes.


class MissingTrainingDataError(DataError):
    """The training images or their labels are absent, perhaps in an unsupported format."""


@dataclass(frozen=True)
class ImageSplits:
    """The sources of a download of image files."""

    train: list[ImageSource]  # the training split, and then any validation split
    test: ImageSource | None
    masks: set[DataFile]


def find_image_splits(
    inventory: Inventory, sample: SampleSubmission | None, config: DataConfig
) -> ImageSplits:
    """Take each split from the tables that list it, or else from its directories."""
    table_files = list(filter(names.is_table, inventory.annotation_files))
    all_directories = directory_rules.find_split_directories(inventory.image_files, config)
    masks = directory_rules.find_masks(inventory.image_files)
    tables = {}
    if table_files:
        index = replace(_create_index(all_directories), masks=masks)
        tables = image_tables.find_image_tables(table_files, index, config)
    _check_split_params(all_directories, tables, config)
    directories = _remove_files(all_directories, masks)

    hints = RoleHints(prediction_names=sample.prediction_names if sample else ())
    train = _create_training_table_source(tables.get("train", []), config, hints)
    training_parent = None
    if train is None:
        if config.label_column == 0:
            directories = directory_rules.merge_splits_within_classes(directories)
        directories = directory_rules.merge_class_directories(directories)
        train_directories = (
            directory_rules.select_split_directories(directories, "train")
            or [directory for directory in directories if directory.split is None]
            or directories
        )
        train = path_labels.create_training_source(train_directories, config)
        path, split = train_directories[0].path, train_directories[0].split
        training_parent = directory_rules.get_parent(path) if split else path
        directories = [directory for directory in directories if directory not in train_directories]
    used_tables = {table.file for split_tables in tables.values() for table in split_tables}
    _check_labels_found(train, [file for file in table_files if file not in used_tables], config)

    annotations = train.annotations
    training_labels = TrainingLabels(
        set(annotations.labels or []),
        annotations.label_name,
        annotations.id_name,
        annotations.group_name,
    )
    hints = replace(hints, training_labels=training_labels)
    directories = _remove_files(directories, set(train.files))
    validation = _create_table_source(tables.get("val", []), "val", config, hints)
    if validation is None and (
        selected := directory_rules.select_split_directories(directories, "val", training_parent)
    ):
        validation = path_labels.create_unlabeled_source(selected)
    if validation and not validation.annotations.labels:
        validation = path_labels.add_known_labels(validation, training_labels.classes)
    sources = [train]
    if validation and validation.annotations.labels:
        _check_class_spelling(validation, training_labels.classes)
        sources.append(validation)
        directories = _remove_files(directories, set(validation.files))

    test = _create_table_source(tables.get("test", []), "test", config, hints)
    if test:
        _check_disjoint(train, test, config)
    elif selected := _select_test_directories(directories, train, sample, training_parent):
        test = path_labels.create_unlabeled_source(selected)
    return ImageSplits(path_labels.add_path_groups(sources, config), test, masks)


def create_input_source(image_files: list[DataFile]) -> ImageSource:
    """Return the test images among `image_files`, if they have both splits; or else all of them."""
    directories = directory_rules.find_split_directories(image_files, DataConfig())
    if {"train", "test"} <= {directory.split for directory in directories}:
        selected = directory_rules.select_split_directories(directories, "test")
    else:
        top = directory_rules.get_common_directory(image_files)
        selected = [SplitDirectory(top, None, image_files)]
    return path_labels.create_unlabeled_source(selected)


def _create_index(directories: Sequence[SplitDirectory]) -> FileIndex:
    splits = {file: directory.split for directory in directories for file in directory.files}
    named_files = {file for d in directories if d.is_named_by_param for file in d.files}
    return FileIndex(splits, named_files)


def _remove_files(
    directories: Sequence[SplitDirectory], files: set[DataFile]
) -> list[SplitDirectory]:
    if not files:
        return list(directories)
    remaining = (replace(d, files=[f for f in d.files if f not in files]) for d in directories)
    return [directory for directory in remaining if directory.files]


def _check_split_params(
    directories: Sequence[SplitDirectory], tables: dict[Split, list[ImageTable]], config: DataConfig
) -> None:
    split: Split
    for split in ("train", "test"):
        value = get_split_param(config, split)
        names_directory = any(d.is_named_by_param and d.split == split for d in directories)
        names_table = any(table.rank == 2 for table in tables.get(split, []))
        if value and not (names_directory or names_table):
            raise DataError(
                f"data.{split} is {value!r}, but that is neither a directory of images nor a table "
                f"that lists images. The images are in {format_list(directories)}.",
                f"data.{split}",
            )


def _create_training_table_source(
    tables: list[ImageTable], config: DataConfig, hints: RoleHints
) -> ImageSource | None:
    """Return the training images that tables list. Their labels may come from their paths."""
    train = _create_table_source(tables, "train", config, hints)
    if train is None:
        return None
    _check_not_test_images(train, config)
    if train.annotations.labels:
        _check_label_column(train, config, hints)
        return train
    if not (train.annotations.groups or any(table.rank for table in tables)):
        return None  # A mere list of files, such as duplicates.txt, does not define the split.
    return path_labels.add_training_labels(train, train.subdirectories, config)


def _create_table_source(
    tables: list[ImageTable], split: Split, config: DataConfig, hints: RoleHints
) -> ImageSource | None:
    selected = image_tables.select_tables(tables, split, config, hints)
    if not selected:
        return None
    table = concatenate_tables([image_table.table for image_table in selected])
    files = [file for image_table in selected for file in image_table.image_files]
    # The names in a table of each directory may repeat from one directory to the next.
    id_column = table.columns[selected[0].id_position]
    hints = replace(hints, id_column=id_column, allows_duplicate_ids=len(selected) > 1)
    levels = path_labels.list_levels(files)
    try:
        annotations = column_roles.infer_annotations(table, config, hints)
    except DataError as error:
        if error.parameter != "data.label_column" or not all(levels):
            raise
        remedy = f"If the directories are the classes, move {table.name} out of the download."
        raise DataError(f"{error} {remedy}", error.parameter) from None
    if len(selected) > 1 and not id_column.is_unique:
        top = directory_rules.get_common_directory(files)
        annotations = replace(annotations, ids=[file.path[len(top) :] for file in files])
    column_roles.check_ids([file.path for file in files], table.locations)
    table_files = [image_table.file for image_table in selected]
    return ImageSource(table.name, files, annotations, table_files, levels)


def _check_labels_found(
    train: ImageSource, unmatched_tables: Sequence[DataFile], config: DataConfig
) -> None:
    """Raise DataError without labels, or if a table of labels names none of the images."""
    has_labels = train.annotations.labels is not None
    for file in [] if train.annotations.has_label_column else unmatched_tables:
        is_label_table = names.has_label_word(file.name) or names.get_file_split(file) == "train"
        if (has_labels and (config.train or not is_label_table)) or file.suffix == ".txt":
            continue
        table = dialect.infer_header(dialect.read_table(file))
        if len(table.locations) >= len(train.files) / 2:
            raise MissingTrainingDataError(
                f"No column of {file} ({format_list(table.columns)}) matches the names of the "
                f"images, such as {train.files[0].name}. Add a column with each row's file name"
                + (
                    ", or delete the table to take the labels from the paths."
                    if has_labels
                    else "."
                )
            )
    if not has_labels and all(train.subdirectories):
        raise MissingTrainingDataError(
            f"{train.name} has no labels, unless directories such as {train.subdirectories[0][0]} "
            "are the classes. If so, set data.label_column to 0. Otherwise, add a train.csv of "
            "file names and labels.",
            "data.label_column",
        )
    if not has_labels:
        raise MissingTrainingDataError(
            f"{train.name} has {format_count(len(train.files), 'image')}, but no labels. Put them "
            "in one directory per class, or add a train.csv of file names and labels."
        )
    if isinstance(config.label_column, str) and not train.annotations.has_label_column:
        raise DataError(
            f"data.label_column is {config.label_column!r}, but no table lists the images of "
            f"{train.name}. Set it to null to take the labels from the paths.",
            "data.label_column",
        )


def _check_label_column(train: ImageSource, config: DataConfig, hints: RoleHints) -> None:
    """Reject a label column of an unknown name if the images have other classes by directory."""
    label_name, labels = train.annotations.label_name, train.annotations.labels or []
    if not label_name or config.label_column is not None or not all(train.subdirectories):
        return
    if names.get_column_type(label_name) or label_name in hints.prediction_names:
        return
    directory_names = [path[0] for path in train.subdirectories]
    distinct_names = set(directory_names)
    are_classes = len(distinct_names) <= len(labels) / MIN_CLASS_SIZE and all(
        name.isdigit() or not (re.search(r"\d", name) or names.get_split(name))
        for name in distinct_names
    )
    if are_classes and len(set(zip(directory_names, labels, strict=True))) > len(distinct_names):
        raise DataError(
            f"The labels could be column {label_name} of {train.name}, or directories such as "
            f"{directory_names[0]}. For the column, set data.label_column to {label_name}. For "
            f"the directories, move {train.name} out of the download.",
            "data.label_column",
        )


def _check_not_test_images(train: ImageSource, config: DataConfig) -> None:
    """Reject a training table whose ids matched test images because the others are missing."""
    top = directory_rules.get_common_directory([*train.files, *train.table_files])
    directory_names = directory_rules.get_common_directory(train.files)[len(top) :].split("/")
    splits = set(map(names.get_split, directory_names))
    is_training_table = names.get_file_split(train.table_files[0]) == "train"
    if is_training_table and "test" in splits and "train" not in splits and not config.train:
        raise MissingTrainingDataError(
            f"The ids of {train.name} match only test images, such as {train.files[0]}. Add the "
            "training images, or if that is intended, name the table in data.train.",
            "data.train",
        )


def _check_class_spelling(validation: ImageSource, classes: Collection[str]) -> None:
    """Reject a validation label that differs from a training class only in letter case."""
    classes_by_key = {class_name.casefold(): class_name for class_name in classes}
    for index, label in enumerate(validation.annotations.labels or []):
        if label not in classes and (class_name := classes_by_key.get(label.casefold())):
            reason = f"the label is {label!r}, but the training class is {class_name!r}. Rename it."
            raise validation.annotations.create_error(index, reason)


def _check_disjoint(train: ImageSource, test: ImageSource, config: DataConfig) -> None:
    """Reject a test table whose ids matched training images because the test images are missing."""
    shared_count = len(set(train.files) & set(test.files))
    if shared_count > len(test.files) / 2 and not (config.train and config.test):
        raise DataError(
            f"{test.name} lists {format_count(shared_count, 'image')} that {train.name} lists too, "
            f"such as {test.files[0]}. Add the test images, or if that is intended, name both "
            "tables in data.train and data.test."
        )


def _select_test_directories(
    directories: list[SplitDirectory],
    train: ImageSource,
    sample: SampleSubmission | None,
    training_parent: str | None,
) -> list[SplitDirectory]:
    """Among the remaining images, select those of the test split, which the sample may extend."""
    if named_directories := [d for d in directories if d.is_named_by_param and d.split == "test"]:
        return directory_rules.select_split_directories(named_directories, "test")
    candidates = [directory for directory in directories if directory.split != "train"]
    if sample and candidates:
        matches = _create_index(candidates).list_candidates(sample.ids, "test", sample.file)
        listed_files = {files[0] for files in matches if len(files) == 1}
        if len(listed_files) > len(sample.ids) / 2:
            # A test directory is taken whole, so that a truncated sample is noticed.
            return [
                replace(d, files=[f for f in d.files if d.split == "test" or f in listed_files])
                for d in candidates
                if not listed_files.isdisjoint(d.files)
            ]
    if selected := directory_rules.select_split_directories(directories, "test", training_parent):
        return selected
    # Without a directory for them, the test images are those that the training table omits.
    top = directory_rules.get_common_directory(train.files)
    if not train.table_files or "train" in map(names.get_split, top.split("/")):
        return []
    if names.get_split(train.files[0].directory.removeprefix(top)) == "train":
        return []
    unassigned = [directory for directory in directories if directory.split is None]
    # An image beside the directory of the training images, such as preview.png, illustrates them.
    illustrations = {f for d in unassigned for f in d.files if f.directory == d.path != top}
    return _remove_files(unassigned, illustrations)
