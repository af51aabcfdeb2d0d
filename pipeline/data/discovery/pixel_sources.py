"""Assigning tables and arrays of pixels to splits, with their shards and their label files."""

import re
from collections.abc import Callable, Sequence

from pipeline.config.schema import DataConfig
from pipeline.data import fields, listing
from pipeline.data.discovery import dialect, names, shards
from pipeline.data.discovery.inventory import Inventory
from pipeline.data.layout import PixelSource, Split
from pipeline.data.listing import DataFile
from pipeline.data.readers import arrays
from pipeline.errors import DataError

ID_FILE_WORDS = names.ID_WORDS | {"idx", "keys", "uids", "files", "paths"}


def get_split_param(config: DataConfig, split: Split) -> str | None:
    """Return `data.train` or `data.test`. No param names a validation split."""
    return {"train": config.train, "test": config.test}.get(split)


def belongs_to_split(file: DataFile, split: Split, config: DataConfig) -> bool:
    """Return whether the split's param names `file` or, without one, its path says so."""
    if param_value := get_split_param(config, split):
        return names.find_param_prefix(file, param_value) is not None
    return names.get_file_split(file) == split


def select_split_files(
    pixel_files: Sequence[DataFile], split: Split, config: DataConfig
) -> list[DataFile]:
    """Return the split's file, or its shards. Raises DataError if several files could be meant."""
    param_value = get_split_param(config, split)
    candidates = [file for file in pixel_files if belongs_to_split(file, split, config)]
    preferences: list[Callable[[DataFile], bool]] = [
        lambda file: param_value in (file.path, str(file)),
        lambda file: file.path.partition(".zip/")[2] == param_value,
        lambda file: names.get_file_split(file) == split,
        lambda file: file.name.lower() == f"{split}.csv",
        lambda file: file.suffix != ".txt",
    ]
    for is_preferred in preferences:
        candidates = list(filter(is_preferred, candidates)) or candidates
    remedy = f"Keep only one, or name it in data.{split}."
    return select_file_or_shards(candidates, f"the {split} file", remedy, f"data.{split}")


def select_file_or_shards(
    candidates: Sequence[DataFile], description: str, remedy: str, parameter: str | None = None
) -> list[DataFile]:
    """Return the shards of one table in order, or else the only candidate."""
    candidates = [file for file in candidates if not file.is_archived] or candidates
    if shards.are_shards([file.path for file in candidates]):
        shards.check_complete(candidates)
        return sorted(candidates, key=lambda file: fields.get_natural_sort_key(file.path))
    file = listing.select_unique_file(candidates, description, remedy, parameter)
    return [file] if file else []


def select_validation_files(
    pixel_files: Sequence[DataFile], train_file: DataFile
) -> list[DataFile]:
    """Return the validation file whose path differs from `train_file`'s only in the split."""

    def get_pattern(file: DataFile) -> set[str]:
        split_words = set().union(*names.SPLIT_WORDS.values())
        return names.split_words(shards.get_shard_pattern(file.path)) - split_words - {"of"}

    candidates = [
        file
        for file in pixel_files
        if names.get_file_split(file) == "val"
        and file.is_archived == train_file.is_archived
        and get_pattern(file) == get_pattern(train_file)
    ]
    return select_file_or_shards(candidates, "the validation file", "Keep only one.")


def has_split_column(file: DataFile) -> bool:
    """Return whether a pixel table has a column such as `Usage`."""
    if names.get_file_format(file) == "frame":
        header = [column.name for column in dialect.read_table(file, 1).columns]
    elif names.get_file_format(file) == "text":
        header = [*dialect.open_delimited_file(file).first_rows[0][1]]
    else:
        return False
    return "split" in map(names.get_column_type, header)


def create_pixel_source(
    files: list[DataFile], inventory: Inventory, config: DataConfig
) -> PixelSource:
    """Find the files of labels, ids and groups that belong to the pixel `files`."""
    split = names.get_file_split(files[0])
    same_split = [f for f in inventory.annotation_files if names.get_file_split(f) == split]
    no_split = [f for f in inventory.annotation_files if names.get_file_split(f) is None]

    def find_files(role: str, candidates: list[DataFile]) -> list[DataFile]:
        candidates = [file for file in candidates if _get_annotation_role(file) == role]
        matches = [_select_nearest(file, candidates, role, config) for file in files]
        return list(dict.fromkeys(filter(None, matches)))

    def find_arrays(role: str) -> list[DataFile]:
        if len(files) > 1 or names.get_file_format(files[0]) != "array":
            return find_files(role, same_split)
        row_count = arrays.read_array_shape(files[0])[:1]
        candidates = [file for file in no_split if names.get_file_format(file) == "array"]
        same_length = [f for f in candidates if arrays.read_array_shape(f)[:1] == row_count]
        return find_files(role, same_split) or find_files(role, same_length)

    label_candidates = same_split
    if split == "train" and not any(_get_annotation_role(f) == "label" for f in same_split):
        label_candidates = same_split + no_split
    label_files = (
        find_files("label", label_candidates)
        or find_files("array", same_split or label_candidates)
        or find_files("table", same_split if split else [])
    )
    return PixelSource(files, label_files, find_arrays("id"), find_arrays("group"))


def _get_annotation_role(file: DataFile) -> str:
    """Return label, id or group by the file's name; or else array, table or text by its format."""
    name = file.name
    if re.fullmatch(r"arr_\d+\.npy", name):  # numpy.savez gave the array no name.
        name = file.directory.rstrip("/").rpartition("/")[2]
    if names.has_label_word(name):
        return "label"
    words = names.split_words(name)
    if names.get_file_format(file) != "array":
        if words & ID_FILE_WORDS and _has_single_column(file):
            return "id"
        return "text" if file.suffix == ".txt" else "table"
    if any(names.get_column_type(word) == "group" for word in words):
        return "group"
    return "id" if words & ID_FILE_WORDS else "array"


def _has_single_column(file: DataFile) -> bool:
    try:
        return len(dialect.read_table(file, 2).columns) == 1
    except DataError:
        return False  # If the file is needed, reading it reports the error.


def _select_nearest(
    pixel_file: DataFile, candidates: list[DataFile], role: str, config: DataConfig
) -> DataFile | None:
    """Return the candidate whose path shares the most words and numbers with `pixel_file`."""

    def get_tokens(file: DataFile) -> set[str]:
        return names.split_words(file.path) | set(re.findall(r"(?<!idx)\d+", file.path))

    def get_rank(file: DataFile) -> tuple[bool, int]:
        is_selected = isinstance(config.label_column, str) and config.label_column in file.name
        return is_selected, len(get_tokens(file) & get_tokens(pixel_file))

    best_rank = max(map(get_rank, candidates), default=None)
    nearest = [file for file in candidates if get_rank(file) == best_rank]
    if role in ("id", "group"):
        return listing.select_unique_file(nearest, f"the {role}s of {pixel_file}", "Keep only one.")
    try:
        return listing.select_unique_file(
            nearest,
            f"the labels of {pixel_file}",
            "Keep only one, or for an array set data.label_column to its name.",
            "data.label_column",
        )
    except DataError:
        if role == "table":  # Tables that are not named as labels may be any metadata.
            return None
        raise
