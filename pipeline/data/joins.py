"""Joining ids to image files, labels to images, and a sample submission's ids to test images."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pipeline.data import fields, listing
from pipeline.data.discovery import names
from pipeline.data.layout import Annotations, Split
from pipeline.data.listing import DataFile
from pipeline.errors import DataError
from pipeline.formatting import format_count

PathKey = tuple[str, ...]  # the last directories of a path, and its name without an extension
MAX_ID_DEPTH = 3  # directories that are compared, if the names alone are not unique


def remove_image_suffix(name: str) -> str:
    """Return `name` without its extension, if that is an image format's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if f"{dot}{suffix}".lower() in names.IMAGE_SUFFIXES else name


def get_path_key(path: str, depth: int) -> PathKey:
    """Return what identifies a file in `path`, using at most `depth` of its directories."""
    if depth == 0:
        name = path.replace("\\", "/").rpartition("/")[2]
        return (fields.get_comparison_key(remove_image_suffix(name)),)
    *directories, name = path.replace("\\", "/").split("/")
    parts = [*directories[max(0, len(directories) - depth) :], remove_image_suffix(name)]
    return tuple(map(fields.get_comparison_key, parts))


@dataclass
class FileIndex:
    """Looks up image files by the ids of a table: names or paths, with or without extensions."""

    splits: Mapping[DataFile, Split | None]  # by the directory of each file
    named_files: Collection[DataFile] = ()  # those in a directory that a param names
    masks: Collection[DataFile] = ()  # An id means one of these only if no other file has it.
    _files_by_depth: dict[int, dict[PathKey, list[DataFile]]] = field(default_factory=dict)

    @property
    def file_count(self) -> int:
        """The number of indexed files."""
        return len(self.splits)

    def get_split(self, file: DataFile) -> Split | None:
        """Return the split of the directory that holds `file`."""
        return self.splits[file]

    def has_name(self, row_id: str) -> bool:
        """Return whether any file has the name that `row_id` ends with."""
        return bool(self._look_up(row_id, 0))

    def find_files(
        self, ids: Sequence[str], locations: Sequence[str], split: Split, table_file: DataFile
    ) -> list[DataFile]:
        """Return the file of each id. Raises DataError if one is missing or ambiguous."""
        candidates = self.list_candidates(ids, split, table_file)
        if missing_indices := [index for index, files in enumerate(candidates) if not files]:
            index, other_count = missing_indices[0], len(missing_indices) - 1
            others = f", nor have {format_count(other_count, 'later row')}" if other_count else ""
            raise DataError(
                f"{locations[index]}: {ids[index]!r} has no image file{others}. "
                "Add the missing files, or delete their rows."
            )
        remedy = (
            "Write its directory and its extension in the table, or name the directory in "
            f"data.{'test' if split == 'test' else 'train'}."
        )
        for row_id, location, files in zip(ids, locations, candidates, strict=True):
            if len(files) > 1:
                description = f"{row_id!r} of {location}"
                files[0] = listing.select_unique_file(files, description, remedy) or files[0]
        return [files[0] for files in candidates]

    def list_candidates(
        self, ids: Sequence[str], split: Split, table_file: DataFile
    ) -> list[list[DataFile]]:
        """List the files that each id can mean.

        A condition that holds for most rows is required of all, so that an id whose file is
        missing does not match a file of the same name elsewhere.
        """
        paths = [row_id.replace("\\", "/").removeprefix("./") for row_id in ids]
        if adjacent_files := self._find_adjacent_files(paths, split, table_file):
            return [[file] for file in adjacent_files]
        # The directories that all ids share may have been renamed since the table was written.
        prefix = posixpath.commonprefix(paths)
        prefix_length = prefix.rfind("/") + 1
        depths = [path.count("/", prefix_length) for path in paths]
        candidates = list(map(self._look_up, paths, depths))
        if 2 * sum(map(bool, candidates)) < len(ids):
            # The files have been moved into one directory.
            candidates = [self._look_up(path, 0) for path in paths]

        def narrow_candidates(condition: Callable[[int, DataFile], bool]) -> None:
            narrowed = [
                [file for file in files if condition(index, file)]
                for index, files in enumerate(candidates)
            ]
            if 2 * sum(map(bool, narrowed)) > sum(map(bool, candidates)):
                candidates[:] = narrowed

        for extra_depth in range(1, min(MAX_ID_DEPTH, prefix.count("/")) + 1):
            narrow_candidates(
                lambda index, file, extra=extra_depth: (  # type: ignore[misc]
                    get_path_key(file.path, depths[index] + extra)
                    == get_path_key(paths[index], depths[index] + extra)
                )
            )
        if self.named_files:
            narrow_candidates(
                lambda _, file: file in self.named_files and self.splits[file] == split
            )
        if self.masks:
            narrow_candidates(lambda _, file: file not in self.masks)
        outer_names = {
            path[prefix_length:].partition("/")[0] for path in paths if "/" in path[prefix_length:]
        }
        has_split_directories = len(set(map(names.get_split, outer_names)) - {None}) > 1
        if not has_split_directories and any(len(files) > 1 for files in candidates):
            if table_file.directory:
                narrow_candidates(lambda _, file: file.path.startswith(table_file.directory))
            narrow_candidates(lambda _, file: self.splits[file] == split)
            narrow_candidates(lambda _, file: (self.splits[file] == "test") == (split == "test"))
        for index, files in enumerate(candidates):
            if len(files) > 1:
                candidates[index] = _prefer_exact_name(files, paths[index].rpartition("/")[2])
        return candidates

    @cached_property
    def _files_by_path(self) -> dict[str, DataFile]:
        return {file.path: file for file in self.splits}

    def _find_adjacent_files(
        self, paths: Sequence[str], split: Split, table_file: DataFile
    ) -> list[DataFile] | None:
        """Return the files if all `paths` are relative to the table, and are in `split`.

        This keeps a table in each class directory linear, although their names repeat.
        """
        files = []
        for path in paths:
            file = self._files_by_path.get(table_file.directory + path)
            if file is None or self.splits[file] != split:
                return None
            files.append(file)
        return None if self.named_files else files

    def _look_up(self, path: str, depth: int) -> list[DataFile]:
        if depth not in self._files_by_depth:
            files_by_key = self._files_by_depth[depth] = defaultdict(list)
            for file in self.splits:
                files_by_key[get_path_key(file.path, depth)].append(file)
        return list(self._files_by_depth[depth].get(get_path_key(path, depth), ()))


def match_rows(
    ids: Sequence[str], ids_name: object, images: Annotations, images_name: str
) -> list[int | None]:
    """Return the image row of each id, or None for an id that no image has.

    Images without ids are matched by a saved index, by row number or by position.

    Raises:
        DataError: If those readings disagree, and nothing shows which one is meant.
    """
    if images.ids:
        return _look_up_ids(ids, images.ids)
    row_count, saved_index = len(images.locations), images.saved_index
    if saved_index:
        indices = _look_up_ids(ids, saved_index)
        match_count = sum(index is not None for index in indices)
        if match_count == row_count:
            return indices
        if match_count > row_count / 2 and not fields.is_row_numbering(saved_index):
            raise DataError(
                f"{images_name} has a saved index of which only {match_count:,} of {row_count:,} "
                f"values are ids of {ids_name}. Correct the index, or remove that column if both "
                "files have their rows in the same order."
            )
    positions = list(range(len(ids)))
    if all(map(fields.is_integer, ids)):
        numbers = [int(row_id) for row_id in ids]
        first_number = min(numbers)
        offsets = [number - first_number for number in numbers]
        if offsets != positions and sorted(offsets) == positions:
            if list(ids) != sorted(ids) and offsets != positions[::-1]:
                raise DataError(
                    f"{ids_name} has the ids {first_number} to {max(numbers)} in shuffled order, "
                    f"but {images_name} has no ids, so its rows could be in that order or in "
                    "numeric order. Add an id column to it, or sort both files by id."
                )
            positions = offsets  # The ids are row numbers that were sorted in another way.
    return [position if position < row_count else None for position in positions]


def attach_labels(
    images: Annotations, images_name: str, labels: Annotations, labels_name: str, keep_ids: bool
) -> Annotations:
    """Give each image its row of a label file.

    Args:
        images: The annotations of the pixel file.
        images_name: The pixel file.
        labels: The annotations of the label file.
        labels_name: The label file.
        keep_ids: Whether images without ids take those of the label file.
    """
    row_count, label_count = len(images.locations), len(labels.locations)
    image_indices = _match_label_rows(images, images_name, labels, labels_name)
    has_keys = bool((images.ids or images.saved_index) and (labels.ids or labels.saved_index))
    label_indices = {row: index for index, row in enumerate(image_indices) if row is not None}
    is_positional = image_indices[:row_count] == list(range(row_count))
    if label_count != row_count and (not has_keys or (is_positional and not labels.ids)):
        raise DataError(
            f"{labels_name} has {label_count:,} labels, but {images_name} has {row_count:,} "
            "images. One is truncated, or they do not belong together."
        )
    for row in range(row_count):
        if row not in label_indices:
            row_id = (images.ids or images.saved_index or images.locations)[row]
            raise images.create_error(row, f"the id {row_id!r} has no label in {labels_name}.")
    labels = labels.select_rows([label_indices[row] for row in range(row_count)])
    notes = [f"{images_name}: the {'labels' if labels.labels else 'ids'} are in {labels_name}."]
    if label_count > row_count:
        unused_rows = format_count(label_count - row_count, "row")
        notes.append(f"Not used: {unused_rows} of {labels_name} (no image has that id).")
    takes_ids = keep_ids and not images.ids
    return replace(
        images,
        locations=labels.locations,
        labels=labels.labels,
        label_name=labels.label_name,
        has_label_column=labels.has_label_column,
        ids=labels.ids if takes_ids else images.ids,
        id_name=labels.id_name if takes_ids else images.id_name,
        groups=labels.groups or images.groups,
        group_name=labels.group_name or images.group_name,
        notes=(*images.notes, *notes, *labels.notes),
    )


def _match_label_rows(
    images: Annotations, images_name: str, labels: Annotations, labels_name: str
) -> list[int | None]:
    positions: list[int | None] = list(range(len(labels.locations)))
    keys = labels.ids or labels.saved_index
    if not keys:
        return positions
    indices = match_rows(keys, labels_name, images, images_name)
    if labels.ids or not images.ids:
        return indices
    # The label file has only a saved index, which may be the images' ids or just row numbers.
    is_numbering = fields.is_row_numbering(keys)
    if sum(index is not None for index in indices) < len(images.ids):
        has_few_matches = sum(index is not None for index in indices) <= len(images.ids) / 2
        return positions if is_numbering or has_few_matches else indices
    if indices != positions and is_numbering and not labels.index_name:
        raise DataError(
            f"The unnamed first column of {labels_name} could be the ids of {images_name}, or row "
            f"numbers. Name it {images.id_name or 'id'} if it holds ids, and otherwise remove it."
        )
    return indices


def _look_up_ids(ids: Sequence[str], image_ids: Sequence[str]) -> list[int | None]:
    """Match ids exactly or, if that is unambiguous, without directories, extensions and padding."""
    indices_by_id = {row_id: index for index, row_id in enumerate(image_ids)}
    exact_indices = [indices_by_id.get(row_id) for row_id in ids]
    if None not in exact_indices:
        return exact_indices
    for depth in range(MAX_ID_DEPTH + 1):
        indices_by_key = {get_path_key(row_id, depth): i for i, row_id in enumerate(image_ids)}
        keys = [get_path_key(row_id, depth) for row_id in ids]
        if len(indices_by_key) == len(image_ids) and len(set(keys)) == len(keys):
            return [indices_by_key.get(key) for key in keys]
    return exact_indices


def _prefer_exact_name(files: list[DataFile], name: str) -> list[DataFile]:
    """Narrow `files` to those with exactly this name, and then to the outermost ones."""
    files = [f for f in files if name in (f.name, remove_image_suffix(f.name))] or files
    min_depth = min(file.path.count("/") for file in files)
    outer_files = [file for file in files if file.path.count("/") == min_depth]
    # Only the same directory within another, such as sample/train, is a lesser candidate.
    is_nested = all(file.directory.endswith(outer_files[0].directory) for file in files)
    return outer_files if is_nested and outer_files[0].directory else files
