"""The entry points of discovery: from a list of files to a `DataLayout`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pipeline.config.schema import DataConfig
from pipeline.data import listing
from pipeline.data.discovery import (
    image_sources,
    names,
    path_labels,
    pixel_sources,
    sample_submission,
    shards,
    split_directories,
)
from pipeline.data.discovery.inventory import Inventory, create_inventory
from pipeline.data.layout import DataLayout, PixelSource, Source, Split, list_source_files
from pipeline.data.listing import DataFile
from pipeline.errors import DataError
from pipeline.formatting import format_list

ANNOTATION_SUFFIXES = (".json", ".xml", ".xlsx", ".xls")  # unsupported formats of label files


def discover_layout(files: list[DataFile], location: str, config: DataConfig) -> DataLayout:
    """Assign each of a download's files to a split, or ignore it with a reason.

    Args:
        files: The result of `listing.list_files`.
        location: The download's directory, for error messages.
        config: Its values override the inference.

    Raises:
        DataError: If a split is missing, or the files can be read in several ways.
    """
    files = _remove_pulled_dvc_files(files)
    sample_files = list(filter(sample_submission.is_sample_submission, files))
    inventory = create_inventory([file for file in files if file not in sample_files], config)
    sample = sample_submission.read_sample_submission(sample_files)
    train: Sequence[Source] = []
    test: Source | None = None
    masks: set[DataFile] = set()
    has_training_pixels = any(
        pixel_sources.belongs_to_split(file, "train", config) for file in inventory.pixel_files
    )
    if inventory.image_files and not has_training_pixels:
        try:
            splits = image_sources.find_image_splits(inventory, sample, config)
            train, test, masks = splits.train, splits.test, splits.masks
        except DataError as error:
            # Beside a file of pixels, image files outside a training split only illustrate it.
            is_training_split = any(
                names.get_file_split(f) == "train" for f in inventory.image_files
            )
            if is_training_split or not inventory.pixel_files:
                if isinstance(error, image_sources.MissingTrainingDataError):
                    _check_supported(files)
                raise
    if not train:
        train, test = _find_pixel_splits(files, inventory, location, config)
    if test is None and not config.train and (sample or _list_unsupported_files(files, "test")):
        raise _create_missing_split_error(files, location, "test", config)

    used_files = {file for source in (*train, test) if source for file in list_source_files(source)}
    _check_file_names(used_files)
    if sample:
        used_files.add(sample.file)
        if isinstance(test, PixelSource):
            test = replace(test, sample_id_name=sample.columns[sample.id_position].name)
    return DataLayout(train, test, sample, _explain_ignored(files, used_files, inventory, masks))


def discover_input(path: Path) -> Source:
    """Return the images to predict in a file, a directory or an archive: its test split, if any."""
    files, config = listing.list_files(path), DataConfig()
    is_unknown_file = len(files) == 1 and not names.get_file_format(files[0])
    if is_unknown_file and files[0].suffix not in names.UNSUPPORTED_FORMATS:
        return PixelSource(files)  # The user named the file, so it is tried as text.
    inventory = create_inventory(files, config)
    source: Source
    if inventory.image_files and not inventory.pixel_files:
        source = image_sources.create_input_source(inventory.image_files)
        source = replace(source, is_single_input=len(inventory.image_files) == 1)
    else:
        test_files = [f for f in inventory.pixel_files if names.get_file_split(f) == "test"]
        selected_files = pixel_sources.select_file_or_shards(
            test_files or inventory.pixel_files or inventory.annotation_files,
            "the file to predict",
            "Pass only one of them.",
        )
        if not selected_files:
            raise _create_missing_split_error(files, str(path), "test", config)
        source = PixelSource(selected_files)
        if inventory.pixel_files:
            source = pixel_sources.create_pixel_source(selected_files, inventory, config)
    _check_file_names(source.files)
    return source


def _remove_pulled_dvc_files(files: list[DataFile]) -> list[DataFile]:
    """Omit each .dvc file whose data is present. The others explain why data is missing."""
    dvc_files = [file for file in files if file.path.endswith(".dvc")]
    if not dvc_files:
        return files
    paths = {file.path for file in files}
    for directory in {file.directory for file in files}:
        paths.update(parent.as_posix() for parent in PurePosixPath(directory, "_").parents)
    pulled_files = {file for file in dvc_files if file.path.removesuffix(".dvc") in paths}
    return [file for file in files if file not in pulled_files]


def _find_pixel_splits(
    files: list[DataFile], inventory: Inventory, location: str, config: DataConfig
) -> tuple[list[Source], Source | None]:
    pixel_files = inventory.pixel_files
    train_files = pixel_sources.select_split_files(pixel_files, "train", config)
    test_files = pixel_sources.select_split_files(pixel_files, "test", config)
    other_files = [file for file in pixel_files if file not in test_files]
    can_use_any_file = not (config.train or _list_unsupported_files(files, "train"))
    if not train_files and can_use_any_file and (other_files or not config.test):
        unsplit_files = [file for file in other_files if names.get_file_split(file) != "val"]
        train_files = pixel_sources.select_file_or_shards(
            unsplit_files or other_files or pixel_files,
            "the training file",
            "Name it in data.train.",
            "data.train",
        )
        test_files = test_files if other_files else []
    if not train_files or (config.test and not test_files):
        split: Split = "test" if train_files else "train"
        raise _create_missing_split_error(files, location, split, config)
    if train_files == test_files and not (config.train and config.test):
        message = f"{train_files[0]} cannot be both splits. Set data.train and data.test."
        raise DataError(message, "data.train")
    for split_files, param_value in ((train_files, config.train), (test_files, config.test)):
        if len(split_files) == 1 and not param_value:
            shards.check_complete(split_files)

    if not test_files and pixel_sources.has_split_column(train_files[0]):
        source = PixelSource(train_files)
        return [replace(source, split_filter="train")], replace(source, split_filter="test")
    remaining_files = [file for file in other_files if file not in train_files]
    validation_files = pixel_sources.select_validation_files(remaining_files, train_files[0])
    train: list[Source] = [
        pixel_sources.create_pixel_source(split_files, inventory, config)
        for split_files in (train_files, validation_files)
        if split_files
    ]
    if test_files:
        return train, pixel_sources.create_pixel_source(test_files, inventory, config)
    if test_images := [f for f in inventory.image_files if names.get_file_split(f) == "test"]:
        top = split_directories.get_common_directory(test_images)
        directory = split_directories.SplitDirectory(top, "test", test_images)
        return train, path_labels.create_unlabeled_source([directory])
    copies = {(file.name, file.size) for file in train_files}
    could_be_test = any(
        names.get_file_split(file) is None and (file.name, file.size) not in copies
        for file in remaining_files
    )
    if could_be_test and not config.train:
        raise _create_missing_split_error(files, location, "test", config)
    return train, None


def _check_file_names(files: Collection[DataFile]) -> None:
    """Reject the paths that a CSV file of ids cannot hold."""
    for file in files:
        if file.path.isprintable():
            continue
        path = str(file)
        has_invalid_bytes = not path.isascii() and any("\ud800" <= c <= "\udfff" for c in path)
        if has_invalid_bytes or "\n" in path or "\r" in path:
            problem = "is not UTF-8" if has_invalid_bytes else "contains a line break"
            remedy = "Rename the file or its directory."
            if file.is_archived:
                remedy = "Replace the archive by its extracted files, with valid UTF-8 names."
            raise DataError(f"The path {path!r} {problem}. {remedy}")


def _explain_ignored(
    files: list[DataFile], used_files: set[DataFile], inventory: Inventory, masks: set[DataFile]
) -> dict[str, list[DataFile]]:
    ignored_files = [file for file in files if file not in used_files]
    if not ignored_files:
        return {}
    used_names = {(file.name, file.size) for file in used_files}
    used_directories = {file.directory for file in inventory.image_files if file in used_files}
    pixel_files = set(inventory.pixel_files)
    files_by_reason = defaultdict(list)
    for file in ignored_files:
        file_format = names.get_file_format(file)
        if file in masks:
            reason = "segmentation masks"
        elif file_format == "image" and file.directory in used_directories:
            reason = "not listed in a table of labels or ids"
        elif (file.name, file.size) in used_names:
            reason = "same name and size as a file that is used"
        elif file_format is None:
            reason = "unsupported format"
        elif file_format == "image" or file in pixel_files:
            reason = "not in the training or test split; see data.train and data.test"
        else:
            reason = "no labels or ids of the images that are used"
        files_by_reason[reason].append(file)
    return dict(files_by_reason)


def _list_unsupported_files(files: list[DataFile], split: Split) -> list[DataFile]:
    return [
        file
        for file in files
        if file.suffix in names.UNSUPPORTED_FORMATS and names.get_file_split(file) == split
    ]


def _check_supported(files: list[DataFile]) -> None:
    """Raise DataError if the training images or the labels may be in an unsupported format."""
    for file in files:
        is_required = names.get_split(file.name) == "train" or names.has_label_word(file.name)
        if is_required and file.suffix in names.UNSUPPORTED_FORMATS:
            raise DataError(f"{file} is {names.UNSUPPORTED_FORMATS[file.suffix]}.") from None
    for file in files:
        if file.suffix in ANNOTATION_SUFFIXES and file.name != "dataset-metadata.json":
            raise DataError(
                f"The images have no labels in a supported format. If {file} holds them, convert "
                "it to a train.csv of file names and labels. Otherwise, put the images in one "
                "directory per class."
            ) from None


def _create_missing_split_error(
    files: list[DataFile], location: str, split: Split, config: DataConfig
) -> DataError:
    unsupported_files = _list_unsupported_files(files, split) or [
        file for file in files if file.suffix in names.UNSUPPORTED_FORMATS
    ]
    for file in unsupported_files[:1]:
        if split == "train" or names.get_file_split(file) != "train":
            return DataError(f"{file} is {names.UNSUPPORTED_FORMATS[file.suffix]}.")
    content = f"It holds {format_list(file.path for file in files)}." if files else "It is empty."
    if param_value := pixel_sources.get_split_param(config, split):
        message = f"data.{split} is {param_value!r}, but {location} has no images under that name."
        return DataError(f"{message} {content}", f"data.{split}")
    if split == "test" and any(map(names.get_file_format, files)):
        return DataError(
            f"{location} has no test split. {content} Add one, name it in data.test, "
            "or name the training data in data.train to train without one.",
            "data.test",
        )
    return DataError(
        f"{location} holds no images in a supported format. {content} "
        "Expected CSV, Parquet, .npz, .npy or IDX files, or image files."
    )
