"""The assignment of rows and members to cross-validation folds."""

from collections import defaultdict

import numpy as np
import pytest

from pipeline.config.params import Params
from pipeline.config.schema import ValidationConfig
from pipeline.data.splits import assign_folds, get_member_fold
from pipeline.errors import ConfigError


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_stratified_and_duplicates_have_the_same_fold(seed):
    rng = np.random.default_rng(seed)
    group_labels = rng.integers(0, 7, rng.integers(100, 300))
    group_count, fold_count = len(group_labels), int(rng.integers(2, 11))
    groups = np.append(np.arange(group_count), rng.integers(group_count, size=200))
    config = ValidationConfig(folds=fold_count, seed=seed)
    row_folds = assign_folds(group_labels[groups], groups, config)

    group_folds = row_folds[:group_count]
    np.testing.assert_array_equal(row_folds, group_folds[groups])
    class_counts_by_fold = [
        np.bincount(group_labels[group_folds == fold], minlength=7) for fold in range(fold_count)
    ]
    assert np.ptp(class_counts_by_fold, axis=0).max() <= 1


def test_classes_with_fewer_rows_than_folds_are_split():
    row_folds = assign_folds(np.arange(12) % 6, np.arange(12), ValidationConfig())
    assert set(row_folds) == set(range(10))


def test_more_folds_than_distinct_images_are_rejected():
    labels = np.arange(12) % 6
    with pytest.raises(ConfigError, match="only 6 ") as error:
        assign_folds(labels, groups=labels, config=ValidationConfig())
    assert error.value.parameter == "validation.folds"


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.straighten": [0.2, 0]},
        {"model.architecture": [f"{units}-10" for units in range(4, 9)]},
    ],
)
def test_each_fold_is_held_out_by_members_with_different_configs(overrides):
    params = Params().apply_overrides(overrides, "test")
    configs_by_fold = defaultdict(set)
    for index in range(20):
        fold = get_member_fold(index, 10, params.config_cycle_length)
        model_config, _, _ = params.get_member_sections(index)
        configs_by_fold[fold].add(model_config)
    assert [len(configs) for configs in configs_by_fold.values()] == [2] * 10


def test_members_with_one_config_cycle_through_the_folds():
    folds = [get_member_fold(index, fold_count=10, config_cycle_length=1) for index in range(15)]
    assert folds == [*range(10), *range(5)]
