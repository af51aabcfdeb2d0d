"""Cross-validation folds: the fold of each row, and the fold that each member holds out."""

import math
import warnings

import numpy as np

from pipeline.config.schema import ValidationConfig
from pipeline.errors import ConfigError
from pipeline.formatting import format_count

# Within these limits, groups are sets of duplicates, and their first rows represent them.
SMALL_GROUP_SIZE = 10  # A group may have this many rows, or MAX_GROUP_FRACTION of a fold.
MAX_GROUP_FRACTION = 0.1
MAX_MEAN_GROUP_SIZE = 4  # unless all groups are equally large
MAX_MIXED_LABEL_FRACTION = 0.1  # of the rows, whose label is not that of their group's first row

WEIGHT_SCALE = 1000  # Integer class weights keep the folds independent of float rounding.


def assign_folds(labels: np.ndarray, groups: np.ndarray, config: ValidationConfig) -> np.ndarray:
    """Return each row's fold in a stratified split, or -1 for all if `config.folds` is 0.

    Rows with equal `groups` share a fold, and no fold is empty. A fold may lack a class.

    Raises:
        ConfigError: If there are fewer groups than folds.
    """
    if not config.folds:
        return np.full(len(labels), -1)
    _, first_indices, group_indices, group_sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    if config.folds > len(group_sizes):
        raise ConfigError(
            f"validation.folds is {config.folds}, but the training set has only "
            f"{format_count(len(group_sizes), 'group')} (rows with the same group name or with "
            "duplicate images form one group). Lower validation.folds, or set data.group_column "
            "to none.",
            "validation.folds",
        )
    first_labels = labels[first_indices]
    has_mixed_labels = np.mean(labels != first_labels[group_indices]) > MAX_MIXED_LABEL_FRACTION
    if has_mixed_labels or _has_large_groups(group_sizes, config.folds):
        return _balance_groups(labels, group_indices, config)[group_indices]
    return _stratify_groups(first_labels, config)[group_indices]


def _has_large_groups(group_sizes: np.ndarray, fold_count: int) -> bool:
    """Return whether ignoring `group_sizes` would unbalance the folds."""
    max_group_size = max(SMALL_GROUP_SIZE, MAX_GROUP_FRACTION * group_sizes.sum() / fold_count)
    if group_sizes.max() > max_group_size:
        return True
    return bool(group_sizes.mean() > MAX_MEAN_GROUP_SIZE and np.ptp(group_sizes))


def _stratify_groups(group_labels: np.ndarray, config: ValidationConfig) -> np.ndarray:
    """Return each group's fold, treating each group as one row."""
    from sklearn.model_selection import KFold, StratifiedKFold

    can_stratify = np.bincount(group_labels).max() >= config.folds
    splitter_class = StratifiedKFold if can_stratify else KFold
    splitter = splitter_class(config.folds, shuffle=True, random_state=config.seed)
    group_folds = np.empty(len(group_labels), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for fold, (_, validation_indices) in enumerate(splitter.split(group_labels, group_labels)):
            group_folds[validation_indices] = fold
    return group_folds


def _balance_groups(
    labels: np.ndarray, group_indices: np.ndarray, config: ValidationConfig
) -> np.ndarray:
    """Return each group's fold, balancing the folds' sizes and class counts.

    From the largest group to the smallest, each goes to the fold where it adds least to the
    chi-squared statistic of both. An empty fold has the lowest cost, so none stays empty.
    StratifiedGroupKFold is similar, but much slower, and can leave a fold empty.
    """
    class_sizes, group_sizes = np.bincount(labels), np.bincount(group_indices)
    class_weights = WEIGHT_SCALE * len(labels) // class_sizes.clip(1)
    sorted_labels = labels[np.argsort(group_indices)]
    labels_by_group = np.split(sorted_labels, np.cumsum(group_sizes)[:-1])
    rng = np.random.default_rng(config.seed)
    shuffled_groups = rng.permutation(len(group_sizes))

    class_costs = np.zeros((len(class_sizes), config.folds), "int64")  # of adding one row
    size_costs = np.zeros(config.folds, "int64")
    group_folds = np.empty(len(group_sizes), int)
    for group in shuffled_groups[np.argsort(-group_sizes[shuffled_groups], kind="stable")]:
        group_labels = labels_by_group[group]
        fold = (class_costs[group_labels].sum(axis=0) + len(group_labels) * size_costs).argmin()
        np.add.at(class_costs[:, fold], group_labels, class_weights[group_labels])
        size_costs[fold] += WEIGHT_SCALE * len(group_labels)
        group_folds[group] = fold
    return rng.permutation(config.folds)[group_folds]  # or fold 0 would have the largest group


def get_member_fold(member_index: int, fold_count: int, config_cycle_length: int) -> int | None:
    """Return the fold that a member holds out, or None if `fold_count` is 0.

    Members cycle through both the folds and their configs. Whenever both cycles restart together,
    the folds shift by one, so that each fold is held out by members of different configs.
    """
    if not fold_count:
        return None
    shift = 0
    if config_cycle_length > 1:
        shift = member_index // math.lcm(fold_count, config_cycle_length)
    return (member_index + shift) % fold_count
