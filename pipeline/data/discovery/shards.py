"""Recognizing the numbered parts of one table or directory."""

import re
from collections.abc import Sequence

from pipeline.data.listing import DataFile
from pipeline.errors import DataError

# Hugging Face writes train-00000-of-00002-HASH.parquet, and Spark part-00000-UUID-c000.parquet.
HASH_PATTERN = re.compile(r"(?<=\d)-[0-9a-f]{8}[0-9a-f-]{8,}")
SHARD_COUNT_PATTERN = re.compile(r"\d+-of-(\d+)")
# These number alternatives, which overlap, rather than parts.
ALTERNATIVE_PATTERN = re.compile(r"(?<![a-z])(v|ver|version|fold|copy)[ _-]?$|\($", re.IGNORECASE)


def get_shard_pattern(path: str) -> str:
    """Return what all shards of one table have in common."""
    return re.sub(r"\d+", "#", HASH_PATTERN.sub("", path))


def are_shards(paths: Sequence[str]) -> bool:
    """Return whether the paths differ only in one number, which counts from 0 or 1."""
    if len(paths) < 2 or len(set(map(get_shard_pattern, paths))) > 1:
        return False
    parts = [re.split(r"(\d+)", HASH_PATTERN.sub("", path)) for path in paths]
    varying_indices = [
        i for i, values in enumerate(zip(*parts, strict=True)) if len(set(values)) > 1
    ]
    if len(varying_indices) != 1 or ALTERNATIVE_PATTERN.search(parts[0][varying_indices[0] - 1]):
        return False
    numbers = sorted(int(path_parts[varying_indices[0]]) for path_parts in parts)
    is_consecutive = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[-1] + 1))
    return is_consecutive or SHARD_COUNT_PATTERN.search(paths[0]) is not None


def check_complete(files: Sequence[DataFile]) -> None:
    """Raise DataError if names such as train-00000-of-00003 show that a shard is missing."""
    match = SHARD_COUNT_PATTERN.search(files[0].name)
    if match and int(match[1]) != len(files):
        raise DataError(
            f"{files[0]} is one of {int(match[1])} shards, but {len(files)} are present. Download "
            "the others, or to use one shard alone, name it in data.train or data.test."
        )
