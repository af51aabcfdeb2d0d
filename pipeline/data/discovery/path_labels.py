"""Inferring labels and groups from the directories and the names of image files."""

import functools
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.discovery import grouping, names, split_directories
from pipeline.data.discovery.split_directories import SplitDirectory
from pipeline.data.layout import Annotations, ImageSource
from pipeline.data.listing import DataFile
from pipeline.data.table import format_shard_names
from pipeline.errors import DataError

MAX_LOOSE_FRACTION = 0.1  # Fewer images than this beside the class directories are illustrations.
FILE_LABEL_PATTERN = re.compile(r"(.*?[^\W\d_])[ ._(-]*\d+\)?\.\w+")  # cat.0.jpg, cat (1).jpg
SHARD_DIRECTORY_PATTERN = re.compile(
    r"(.*[ _-])?(batch|chunk|fold|shard|images)[ _-]?\d+(\.zip)?", re.IGNORECASE
)
GENERIC_NAME_PATTERN = re.compile(
    r"(img|image|dsc[a-z]?|photo|pic|picture|pxl|screenshot|frame|file|sample|id|[a-f\d]{6,})?",
    re.IGNORECASE,
)


def create_unlabeled_source(directories: Sequence[SplitDirectory]) -> ImageSource:
    """List the images of `directories`, with their paths below the common directory as ids."""
    files: list[DataFile] = []
    subdirectories = []
    for directory in directories:
        sorted_files = split_directories.sort_files(directory.files)
        files += sorted_files
        subdirectories += _list_subdirectories(sorted_files, directory.path)
    top = split_directories.get_common_directory(files)
    ids = [file.path[len(top) :] for file in files]
    if len(files) == 1:
        name = str(files[0])
    elif len(directories) == 1:
        name = posixpath.join(files[0].root, top).rstrip("/")
    else:
        name = format_shard_names([str(directory) for directory in directories])
    annotations = Annotations([str(file) for file in files], ids=ids)
    return ImageSource(name, files, annotations, subdirectories=subdirectories)


def create_training_source(
    directories: Sequence[SplitDirectory], config: DataConfig
) -> ImageSource:
    """Label the images by their class directories, or else by their file names if possible."""
    source = create_unlabeled_source(directories)
    levels = _remove_common_levels(source.subdirectories)
    loose_files = {file for file, path in zip(source.files, levels, strict=True) if not path}
    if loose_files and len(loose_files) < len(source.files):
        if len(loose_files) > MAX_LOOSE_FRACTION * len(source.files):
            raise DataError(
                f"{source.name} holds both directories of images and images outside them, such as "
                f"{min(loose_files, key=str).name}. Move those into a class directory, or into a "
                "directory named test."
            )
        remaining = [
            replace(directory, files=[f for f in directory.files if f not in loose_files])
            for directory in directories
        ]
        return create_training_source([d for d in remaining if d.files], config)
    return add_training_labels(source, levels, config)


def add_training_labels(
    source: ImageSource, levels: list[list[str]], config: DataConfig
) -> ImageSource:
    """Attach the labels that the paths give. Without any, `source` is unchanged.

    Args:
        source: Images without labels.
        levels: Each file's directories below the one that all have in common.
        config: An integer `label_column` selects one of the levels.
    """
    label_level = None
    if all(levels):
        is_selected = isinstance(config.label_column, int)
        label_level = (
            config.label_column if is_selected else _infer_label_level(source.name, levels)
        )
    if isinstance(label_level, int):
        labels = select_level(levels, label_level, "data.label_column", source)
        origin = f"the directory names at level {label_level}"
    else:
        labels, origin = _parse_file_names(source.files), "the file names"
        counts = Counter(labels)
        is_generic = any(GENERIC_NAME_PATTERN.fullmatch(n) or names.get_split(n) for n in counts)
        if len(counts) < 2 or is_generic or len(counts) > len(labels) / 2:
            return source
    annotations = replace(source.annotations, labels=labels)
    annotations = annotations.add_notes(f"{source.name}: the labels are {origin}.")
    return replace(source, annotations=annotations)


def add_path_groups(sources: list[ImageSource], config: DataConfig) -> list[ImageSource]:
    """Attach the groups that the paths give, unless a table has given groups.

    Args:
        sources: The labeled training and validation splits. A group may span both.
        config: An integer `group_column` selects a directory level.
    """
    annotations = sources[0].annotations
    if annotations.groups:
        return sources
    files = [file for source in sources for file in source.files]
    labels = [label for source in sources for label in source.annotations.labels or []]
    levels = [path for source in sources for path in _remove_common_levels(source.subdirectories)]
    if isinstance(config.group_column, int) and not annotations.has_label_column:
        combined = replace(sources[0], files=files)
        groups = select_level(levels, config.group_column, "data.group_column", combined)
        description = f"the directories at level {config.group_column}"
    elif config.group_column is None:
        directory_names = None
        if not annotations.has_label_column and max(map(len, levels)) > 1:
            directory_names = list(map(_get_other_level_name, levels, labels))
        if not (inferred := grouping.find_path_groups(files, labels, directory_names)):
            return sources
        groups, description = inferred
    else:
        return sources
    grouped_sources = []
    for source in sources:
        source_groups, groups = groups[: len(source.files)], groups[len(source.files) :]
        annotations = replace(source.annotations, groups=source_groups, group_name=description)
        grouped_sources.append(replace(source, annotations=annotations))
    return grouped_sources


def add_known_labels(source: ImageSource, classes: Collection[str]) -> ImageSource:
    """Label validation or test images, if a directory level or the file names give `classes`."""
    depth = min(map(len, source.subdirectories), default=0)
    candidates = [
        [_normalize_name(path[level]) for path in source.subdirectories] for level in range(depth)
    ]
    if not candidates:
        file_labels = _parse_file_names(source.files)
        candidates = [file_labels] if set(file_labels) <= set(classes) else []

    def count_matches(labels: list[str]) -> int:
        matches = fields.match_classes(labels, classes)
        return sum(label in matches for label in labels)

    labels = max(candidates, key=count_matches, default=None)
    if labels is None or not count_matches(labels):
        return source
    return replace(source, annotations=replace(source.annotations, labels=labels))


def select_level(
    levels: list[list[str]], level: int, parameter: str, source: ImageSource
) -> list[str]:
    """Return each file's directory at `level`. Raises DataError if a file has none there."""
    for file, path in zip(source.files, levels, strict=True):
        if not -len(path) <= level < len(path):
            raise DataError(
                f"{parameter} is {level}, but {file} has no directory at that level below "
                f"{source.name}. The outermost is 0, and the innermost is -1.",
                parameter,
            )
    return [_normalize_name(path[level]) for path in levels]


def list_levels(files: Sequence[DataFile]) -> list[list[str]]:
    """Return each file's directories below the one that all have in common."""
    return _list_subdirectories(files, split_directories.get_common_directory(files))


def _list_subdirectories(files: Sequence[DataFile], top: str) -> list[list[str]]:
    """Return each file's directories below `top`. The files of a directory share one list."""
    split_path = functools.cache(lambda directory: directory[len(top) :].split("/")[:-1])
    return [split_path(file.directory) for file in files]


def _remove_common_levels(paths: list[list[str]]) -> list[list[str]]:
    common_count = len(posixpath.commonprefix(paths))
    return [path[common_count:] for path in paths] if common_count else paths


@functools.lru_cache(maxsize=4096)
def _normalize_name(directory_name: str) -> str:
    return unicodedata.normalize("NFC", directory_name.removesuffix(".zip"))


def _get_other_level_name(path: list[str], label: str) -> str:
    """Return the directory below the class directory, or the outermost one if that is above it."""
    if len(path) < 2:
        return ""
    return path[1] if _normalize_name(path[0]) == label else path[0]


def _parse_file_names(files: Sequence[DataFile]) -> list[str]:
    """Return the text before each file's number, or an empty string if it has no such form."""
    matches = (FILE_LABEL_PATTERN.fullmatch(file.name) for file in files)
    return [unicodedata.normalize("NFC", match[1]) if match else "" for match in matches]


def _infer_label_level(name: str, levels: list[list[str]]) -> int | None:
    """Return the level of the class directories, or None if they are splits or shards."""
    outer_names = {path[0] for path in levels}
    if sum(map(split_directories.is_split_name, outer_names)) > 1:
        return None
    if all(map(SHARD_DIRECTORY_PATTERN.fullmatch, outer_names)):
        inner_levels = _remove_common_levels([path[1:] for path in levels])
        return 1 if all(inner_levels) and len({path[1] for path in levels}) > 1 else None
    pairs = {(path[0], path[1]) for path in levels if len(path) > 1}
    pairs = {(outer, inner) for outer, inner in pairs if inner != _normalize_name(outer)}
    inner_counts = Counter(inner for _, inner in pairs)
    if len(inner_counts) < 2 or all(map(names.is_entity_name, inner_counts)):
        return 0
    is_nested = all(len(path) > 1 for path in levels)
    is_alphabetical_index = all(
        outer.lower() == inner[0].lower() and not re.search(r"\d", inner) for outer, inner in pairs
    )
    if is_nested and (is_alphabetical_index or all(map(names.is_entity_name, outer_names))):
        return 1

    repeated_names = [n for n, count in inner_counts.items() if count > 1 or n in outer_names]
    if len(repeated_names) < 2:
        are_ids = all(re.search(r"\d", inner) for inner in inner_counts)
        has_one_subdirectory = len(pairs) == len({outer for outer, _ in pairs})
        if are_ids or has_one_subdirectory or not is_nested:
            return 0
    outer, inner = min(pair for pair in pairs if pair[1] in (repeated_names or inner_counts))
    if not is_nested:
        raise DataError(
            f"In {name}, the classes could be directories such as {outer}, or those within it, "
            f"such as {inner}. Name the directory that holds the classes in data.train, or set "
            "data.label_column to 0 for the outer level.",
            "data.train",
        )
    raise DataError(
        f"In {name}, the classes could be directories such as {outer}, or those within it, such "
        f"as {inner}. Set data.label_column to 0 for the outer level, or to 1 for the inner level.",
        "data.label_column",
    )
