"""Inferring which rows belong together, such as the images of one patient."""

import re
from collections import Counter
from collections.abc import Sequence

from pipeline.data import fields
from pipeline.data.discovery import names
from pipeline.data.listing import DataFile
from pipeline.data.table import Column

MIN_GROUP_COUNT = 10  # the default of validation.folds
MIN_ENTITY_GROUP_COUNT = 3  # if the name says that the values are patients or the like
ID_NAME_PATTERN = re.compile(r".+([ _.-](id|ID|Id)|[a-z](Id|ID))")
ROBOFLOW_PATTERN = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.\w+")  # an augmented copy of group 1


def find_group_column(columns: Sequence[Column], labels: list[str] | None) -> Column | None:
    """Return the id-like column that repeats. Of several, the one with the fewest groups."""
    candidates = []
    for column in columns:
        is_entity = names.get_column_type(column.name) == "group"
        is_id_like = is_entity or ID_NAME_PATTERN.fullmatch(column.name or "")
        if is_id_like and can_be_groups(normalize_group_names(column.values), labels, is_entity):
            candidates.append((not is_entity, len(set(column.values)), column))
    return min(candidates, key=lambda candidate: candidate[:2])[2] if candidates else None


def find_path_groups(
    files: Sequence[DataFile], labels: list[str], directory_names: list[str] | None = None
) -> tuple[list[str], str] | None:
    """Return the groups that the paths of labeled images give, and their description.

    Args:
        files: The images.
        labels: Their labels.
        directory_names: Each file's directory next to its class directory, if there are such.
    """
    directories = [file.directory for file in files]
    entity_names = {
        directory: next(filter(names.is_entity_name, directory.split("/")), "")
        for directory in set(directories)
    }
    groups = [entity_names[directory] for directory in directories]
    if can_be_groups(groups, labels, is_entity=True):
        return groups, f"directories such as {max(groups)}"
    if directory_names and can_be_groups(directory_names, labels, is_entity=False):
        return directory_names, f"directories such as {max(directory_names)}"
    matches = (".rf." in file.path and ROBOFLOW_PATTERN.fullmatch(file.name) for file in files)
    groups = [match[1] if match else "" for match in matches]
    if can_be_groups(groups, labels, is_entity=False):
        return groups, "the file names before .rf."
    return None


def can_be_groups(groups: Sequence[str], labels: list[str] | None, is_entity: bool) -> bool:
    """Return whether the names repeat, are enough for folds, and are not just the classes."""
    group_sizes = Counter(filter(None, groups))
    min_count = MIN_ENTITY_GROUP_COUNT if is_entity else MIN_GROUP_COUNT
    if len(group_sizes) < min_count or max(group_sizes.values()) == 1:
        return False
    if labels is None:
        return True
    # A class within one group could never be in a training fold and a validation fold at once.
    group_counts = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    return sum(count > 1 for count in group_counts.values()) >= len(group_counts) / 2


def normalize_group_names(values: list[str]) -> list[str]:
    """Return the group names, with an empty string for a missing value."""
    group_names = fields.normalize_labels(values)
    return ["" if name.lower() in fields.MISSING_MARKERS else name for name in group_names]
