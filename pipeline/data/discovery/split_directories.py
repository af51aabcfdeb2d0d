"""Assigning the directories of image files to splits."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.discovery import names, shards
from pipeline.data.discovery.inventory import sample_files
from pipeline.data.discovery.pixel_sources import get_split_param
from pipeline.data.layout import Split
from pipeline.data.listing import DataFile
from pipeline.errors import DataError

MASK_NAME = r"(mask|seg|segmentation|gt|label|annotation|trimap)s?"
MASK_WORD_PATTERN = re.compile(MASK_NAME, re.IGNORECASE)
MASK_SUFFIX_PATTERN = re.compile(rf"(.+?)[ _.-]{MASK_NAME}([ _-]?\d+)?", re.IGNORECASE)
MASK_PREFIX_PATTERN = re.compile(r"masks?[ _.-](.+)", re.IGNORECASE)
IMAGE_AFFIX_PATTERN = re.compile(r"^(image|img)[ _.-]|[ _.-](image|img)$", re.IGNORECASE)
MASK_DIRECTORY_PATTERN = re.compile(rf"(.*?)(?<![a-z]){MASK_NAME}/", re.IGNORECASE)
IMAGE_DIRECTORY_PATTERN = re.compile(r"(image|img)s?/", re.IGNORECASE)


@dataclass(frozen=True)
class SplitDirectory:
    """The images below one directory."""

    path: str  # relative to the download; unless it is empty, it ends with a slash
    split: Split | None  # None for all the images that are in no split's directory
    files: list[DataFile]
    is_named_by_param: bool = False

    def __str__(self) -> str:
        """Return the path for messages."""
        return posixpath.join(self.files[0].root, self.path).rstrip("/")


def find_split_directories(files: Sequence[DataFile], config: DataConfig) -> list[SplitDirectory]:
    """Give each image the split of the outermost directory that names one, or of a param."""
    top = get_common_directory(files)
    groups: dict[tuple[str, Split | None, bool], list[DataFile]] = defaultdict(list)
    for directory, members in _group_by_directory(files).items():
        groups[_find_split_prefix(directory, members[0], top, config)] += members
    return [
        SplitDirectory(path, split, members, is_named_by_param)
        for (path, split, is_named_by_param), members in groups.items()
    ]


def merge_class_directories(directories: list[SplitDirectory]) -> list[SplitDirectory]:
    """Beside other class directories, treat `train`, `valid` or `test tube` as a class too."""
    unassigned = next((d for d in directories if d.split is None), None)
    if unassigned is None or any(d.is_named_by_param and d.split == "train" for d in directories):
        return directories
    class_names = {name for file in unassigned.files for name in _split_path(file, unassigned.path)}
    if not class_names:
        return directories

    def is_class(directory: SplitDirectory) -> bool:
        if directory.split is None:
            return True
        name = directory.path.removeprefix(unassigned.path).rstrip("/")
        if directory.is_named_by_param or "/" in name:
            return False
        subdirectories = {n for file in directory.files for n in _split_path(file, directory.path)}
        if directory.split == "val":
            return subdirectories.isdisjoint(class_names)
        return not subdirectories and (directory.split == "train" or not is_split_name(name))

    if any(d.split == "train" for d in directories) and not all(map(is_class, directories)):
        return directories
    class_files = [file for d in directories if is_class(d) for file in d.files]
    other_directories = [directory for directory in directories if not is_class(directory)]
    return [SplitDirectory(unassigned.path, None, class_files), *other_directories]


def merge_splits_within_classes(directories: list[SplitDirectory]) -> list[SplitDirectory]:
    """Read CLASS/train and CLASS/test as one directory per split, with the classes at level 0."""
    if not _are_within_classes([d for d in directories if d.split == "train"]):
        return directories
    top = get_parent(get_parent(next(d.path for d in directories if d.split == "train")))
    files_by_split: dict[Split, list[DataFile]] = defaultdict(list)
    other_directories = []
    for directory in directories:
        is_within_class = (
            directory.path.startswith(top) and directory.path.count("/", len(top)) == 2
        )
        if directory.split and is_within_class:
            files_by_split[directory.split] += directory.files
        else:
            other_directories.append(directory)
    merged = [SplitDirectory(top, split, files) for split, files in files_by_split.items()]
    return merged + other_directories


def select_split_directories(
    directories: Sequence[SplitDirectory], split: Split, training_parent: str | None = None
) -> list[SplitDirectory]:
    """Return the directories that together make `split`.

    A directory that a param names precedes the others, one beside the training directory precedes
    one elsewhere, and an outer one precedes a nested one such as sample/train.

    Raises:
        DataError: If several remain that are alternatives rather than parts.
    """
    candidates = [directory for directory in directories if directory.split == split]
    candidates = [d for d in candidates if d.is_named_by_param] or candidates
    siblings = [d for d in candidates if get_parent(d.path) == training_parent]
    candidates = siblings or candidates
    min_depth = min((_count_levels(directory) for directory in candidates), default=0)
    candidates = [directory for directory in candidates if _count_levels(directory) == min_depth]
    # Only directories with the same file count and byte count can be copies.
    directories_by_size: dict[tuple[int, int], list[SplitDirectory]] = defaultdict(list)
    selected = []
    for directory in candidates:
        size = len(directory.files), sum(file.size for file in directory.files)
        if not any(_is_copy(directory, other) for other in directories_by_size[size]):
            directories_by_size[size].append(directory)
            selected.append(directory)
    if split == "val" or len(selected) < 2:
        return selected
    if split == "train" and _are_within_classes(selected):
        raise DataError(
            f"{selected[0]} and {selected[1]} could be two classes, or two versions of the train "
            "images. For classes, set data.label_column to 0. Otherwise, name one of them in "
            "data.train.",
            "data.label_column",
        )
    relative_paths = [f.path.removeprefix(d.path) for d in selected for f in d.files]
    are_disjoint = len(set(relative_paths)) == len(relative_paths)
    if not (are_disjoint and (split == "test" or shards.are_shards([d.path for d in selected]))):
        raise DataError(
            f"{selected[0]} and {selected[1]} could both be the {split} images. "
            f"Name one of them in data.{split}.",
            f"data.{split}",
        )
    return sorted(selected, key=lambda directory: fields.get_natural_sort_key(directory.path))


def find_masks(files: Sequence[DataFile]) -> set[DataFile]:
    """Return the files named like NAME_mask.png beside NAME.png, or in masks/ beside images/."""
    masks: set[DataFile] = set()
    files_by_directory = _group_by_directory(files)
    image_prefixes = {
        directory[: match.start()].lower()
        for directory in files_by_directory
        for match in IMAGE_DIRECTORY_PATTERN.finditer(directory)
    }
    for directory, members in files_by_directory.items():
        match = MASK_DIRECTORY_PATTERN.match(directory)
        if match and match[1].lower() in image_prefixes:
            masks.update(members)
            continue
        stems = [file.path[len(directory) :].rpartition(".")[0] for file in members]
        masks.update(members[index] for index in _find_mask_stems(stems, directory))
    return masks


def get_common_directory(files: Iterable[DataFile]) -> str:
    """Return the deepest directory that holds all `files`, in the form of `directory`."""
    prefix = posixpath.commonprefix([file.path for file in files])
    return prefix[: prefix.rfind("/") + 1]


def get_parent(directory_path: str) -> str:
    """Return the parent of a path that ends with a slash."""
    return directory_path[: directory_path.rfind("/", 0, -1) + 1]


def is_split_name(name: str) -> bool:
    """Return whether a directory's name is a split and nothing else, unlike `test tube`."""
    return names.get_split(name) is not None and len(names.split_words(name) - {"zip"}) == 1


def sort_files(files: Iterable[DataFile]) -> list[DataFile]:
    """Sort by path, with 2.png before 10.png."""
    get_key = functools.cache(fields.get_natural_sort_key)  # Directories and names repeat.
    return sorted(files, key=lambda file: get_key(file.directory) + get_key(file.name))


def _are_within_classes(directories: Sequence[SplitDirectory]) -> bool:
    """Return whether the directories have the form CLASS/train, without subdirectories."""
    parents = {get_parent(directory.path) for directory in directories}
    return (
        len(parents) == len(directories) > 1
        and "" not in parents
        and len(set(map(get_parent, parents))) == 1
        and all(file.directory == d.path for d in directories for file in d.files)
    )


def _find_mask_stems(stems: list[str], directory: str) -> list[int]:
    """Return the indices of stems such as 1_mask or mask_1, if 1 or 1_img is among `stems`."""
    if not MASK_WORD_PATTERN.search("/".join(stems)):
        return []
    image_stems = {*stems, *(IMAGE_AFFIX_PATTERN.sub("", stem) for stem in stems)}
    is_mask_class = "mask" in directory.rstrip("/").rpartition("/")[2].lower()  # of face masks
    matches = (
        MASK_SUFFIX_PATTERN.fullmatch(stem)
        or (None if is_mask_class else MASK_PREFIX_PATTERN.fullmatch(stem))
        for stem in stems
    )
    return [index for index, match in enumerate(matches) if match and match[1] in image_stems]


def _group_by_directory(files: Iterable[DataFile]) -> dict[str, list[DataFile]]:
    files_by_directory = defaultdict(list)
    for file in files:
        files_by_directory[file.directory].append(file)
    return files_by_directory


def _find_split_prefix(
    directory: str, file: DataFile, top: str, config: DataConfig
) -> tuple[str, Split | None, bool]:
    split: Split
    for split in ("test", "train"):
        prefix = names.find_param_prefix(file, get_split_param(config, split))
        if prefix is not None and directory.startswith(prefix):
            return prefix, split, True
    path = top
    for name in directory[len(top) :].split("/"):
        path += f"{name}/"
        if named_split := names.get_split(name):
            return path, named_split, False
    return top, None, False


def _split_path(file: DataFile, top: str) -> list[str]:
    return file.path[len(top) :].split("/")[:-1]


def _count_levels(directory: SplitDirectory) -> int:
    """Count the directories above and including this one. An archive is not a level."""
    return directory.path.count("/") - directory.path.lower().count(".zip/", 0, -1)


def _is_copy(directory: SplitDirectory, other: SplitDirectory) -> bool:
    samples = (sample_files(sort_files(d.files)) for d in (directory, other))
    return all(file.is_copy_of(other_file) for file, other_file in zip(*samples, strict=True))
