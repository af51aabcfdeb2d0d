"""Group assignment, and the splits that must respect the groups."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from pipeline.config.params import Params
from pipeline.config.schema import ValidationConfig
from pipeline.data import validation
from pipeline.data.dataset import Dataset
from pipeline.data.groups import assign_groups
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import Annotations
from pipeline.data.schema import ImageFormat
from pipeline.data.splits import assign_folds
from pipeline.ensemble import warm_start
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.errors import ConfigError
from pipeline.metrics import METRICS
from pipeline.planning import probe
from pipeline.study.runner import run_variants

SHAPE = 16, 16, 1


@pytest.fixture
def log_capture(caplog, monkeypatch):
    """Capture the module's messages, however earlier tests configured logging."""
    logger = logging.getLogger("pipeline.data.groups")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    return caplog


def create_images(row_count):
    return np.random.default_rng(0).integers(10, 240, (row_count, *SHAPE), "uint8")


def add_noise(images):
    return images + np.random.default_rng(1).integers(0, 6, images.shape, "uint8")


def create_dataset(images):
    labels = [str(index % 3) for index in range(len(images))]
    annotations = Annotations([""] * len(images), labels)
    lines = np.arange(len(images))
    train = ImageSet("train.csv", images, lines, ImageFormat(shape=SHAPE), annotations)
    return validation.create_dataset(train, "Python")


def create_grouped_dataset(seed):
    names = np.random.default_rng(seed).integers(30, size=300).astype(str).tolist()
    return assign_groups(create_dataset(create_images(300)), names)


def create_jobs(dataset, fold_count=5):
    overrides = {"validation.folds": fold_count, "train.pilot_epochs": 1}
    params = Params().apply_overrides(overrides, "the test")
    jobs = create_member_jobs(dataset, params, 5, "member", 1)
    keys = [warm_start.get_warm_start_key(job, 0) for job in jobs]
    return jobs, warm_start.create_pretraining_jobs(keys, dataset, params.validation)


def assert_disjoint_groups(dataset, train_indices, validation_indices):
    assert not set(dataset.groups[train_indices]) & set(dataset.groups[validation_indices])


@pytest.mark.parametrize("group_names", [None, [""] * 60])
def test_groups_equal_hashes_without_names_or_near_duplicates(group_names, log_capture):
    dataset = create_dataset(create_images(50)[np.arange(60) % 50])
    groups = assign_groups(dataset, group_names).groups
    assert groups.dtype == np.uint64
    np.testing.assert_array_equal(groups, dataset.image_hashes)
    assert not log_capture.messages


def test_names_duplicates_and_near_duplicates_are_connected(log_capture):
    images = create_images(8)
    images[2], images[4] = images[1], add_noise(images[3])
    dataset = create_dataset(images)
    groups = assign_groups(dataset, ["a", "a", "b", "b", "", "c", "", ""]).groups
    hashes = dataset.image_hashes.tolist()
    assert groups.tolist() == [min(hashes[:5])] * 5 + hashes[5:]
    assert "2 rows in 1 group;" in log_capture.text
    assert "8 rows in 4 groups; the largest group has 5 rows" in log_capture.text


def test_near_duplicates_form_groups_in_any_row_order():
    images = add_noise(create_images(40).repeat(15, axis=0))
    groups = assign_groups(create_dataset(images), None).groups
    assert len(set(groups)) == 40
    np.testing.assert_array_equal(groups, groups[::15].repeat(15))
    order = np.random.default_rng(0).permutation(len(images))
    shuffled_groups = assign_groups(create_dataset(images[order]), None).groups
    np.testing.assert_array_equal(shuffled_groups, groups[order])


@pytest.mark.parametrize("blank_value", range(10))
def test_common_image_does_not_merge_named_groups(blank_value):
    images = create_images(40)
    images[::2] = blank_value
    names = [f"patient{index // 2}" for index in range(40)]
    groups = assign_groups(create_dataset(images), names).groups
    assert len(set(groups)) == 20
    np.testing.assert_array_equal(groups[::2], groups[1::2])


def test_oversized_cluster_is_reported_and_not_grouped(log_capture):
    images = create_images(100)
    images[:50] = add_noise(images[:1].repeat(50, axis=0))
    dataset = assign_groups(create_dataset(images), None)
    np.testing.assert_array_equal(dataset.groups, dataset.image_hashes)
    assert "50 rows are not grouped" in log_capture.text


def test_groups_are_saved_and_loaded(tmp_path):
    dataset = create_grouped_dataset(0)
    dataset.save(tmp_path)
    np.testing.assert_array_equal(Dataset.load(tmp_path).groups, dataset.groups)


@pytest.mark.parametrize("seed", range(5))
def test_folds_without_groups_match_stratified_k_fold(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(4, size=200), np.append(range(200), rng.integers(200, size=100))
    expected = np.empty(200, int)
    splitter = StratifiedKFold(5, shuffle=True, random_state=seed)
    for fold, (_, indices) in enumerate(splitter.split(labels, labels)):
        expected[indices] = fold
    folds = assign_folds(labels[groups], groups, ValidationConfig(folds=5, seed=seed))
    np.testing.assert_array_equal(folds, expected[groups])


@pytest.mark.parametrize("seed", range(20))
def test_no_group_spans_two_folds_and_no_fold_is_empty(seed):
    rng = np.random.default_rng(seed)
    fold_count = int(rng.integers(2, 11))
    sizes = rng.zipf(1.5, fold_count + rng.integers(5)).clip(max=500)
    groups = np.arange(len(sizes)).repeat(sizes)
    labels = rng.integers(4, size=len(groups))
    folds = assign_folds(labels, groups, ValidationConfig(folds=fold_count, seed=seed))
    assert len(set(zip(groups, folds, strict=True))) == len(sizes)
    assert set(folds) == set(range(fold_count))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mixed_fraction", [0, 0.5])
def test_unequal_groups_give_balanced_stratified_folds(seed, mixed_fraction):
    rng = np.random.default_rng(seed)
    groups = np.arange(120).repeat(rng.integers(1, 100, 120))
    is_mixed = rng.random(len(groups)) < mixed_fraction
    labels = np.where(is_mixed, rng.integers(3, size=len(groups)), groups % 3)
    folds = assign_folds(labels, groups, ValidationConfig(folds=5, seed=seed))
    for fold in range(5):
        class_counts = np.bincount(labels[folds == fold])
        np.testing.assert_allclose(class_counts, np.bincount(labels) / 5, rtol=0.1)


def test_error_for_fewer_groups_than_folds_names_both_remedies():
    with pytest.raises(ConfigError, match=r"3 groups.*Lower validation.folds.*data.group_column"):
        assign_folds(np.arange(30) % 2, np.arange(30) % 3, ValidationConfig(folds=5))


@pytest.mark.parametrize("seed", range(3))
def test_members_and_warm_starts_do_not_train_on_validation_groups(seed):
    dataset = create_grouped_dataset(seed)
    for job, pretraining_job in zip(*create_jobs(dataset), strict=True):
        assert_disjoint_groups(dataset, job.train_indices, job.validation_indices)
        assert_disjoint_groups(dataset, pretraining_job.train_indices, job.validation_indices)


def test_warm_starts_respect_groups_without_folds():
    dataset = create_grouped_dataset(0)
    _, pretraining_jobs = create_jobs(dataset, fold_count=0)
    for job in pretraining_jobs:
        assert_disjoint_groups(dataset, job.train_indices, job.validation_indices)


@pytest.mark.parametrize("seed", range(3))
def test_probe_does_not_train_on_validation_groups(seed):
    dataset = create_grouped_dataset(seed)
    train_indices, validation_indices, _ = probe._split_rows(dataset, seed)
    assert_disjoint_groups(dataset, train_indices, validation_indices)


def test_single_group_is_valid_without_folds():
    dataset = assign_groups(create_dataset(create_images(30)), ["a"] * 30)
    assert all(map(len, probe._split_rows(dataset, 0)))
    _, pretraining_jobs = create_jobs(dataset, fold_count=0)
    assert len(pretraining_jobs[0].train_indices) == 15


def test_job_fingerprints_change_with_the_groups():
    fingerprints = []
    for dataset in map(create_grouped_dataset, range(2)):
        jobs, pretraining_jobs = create_jobs(dataset)
        digest = dataset.schema.digest
        fingerprints.append(
            {job.compute_fingerprint(digest, None) for job in jobs + pretraining_jobs}
        )
    assert not set.intersection(*fingerprints)


def test_study_rejects_a_fold_with_fewer_rows_than_runs():
    dataset = assign_groups(create_dataset(create_images(30)), ["a"] * 29 + ["b"])
    variants = {"base": Params().apply_overrides({"validation.folds": 2}, "the test")}
    with pytest.raises(ConfigError, match="has 1 row, too few to score 2 runs"):
        run_variants(variants, 4, SimpleNamespace(dataset=dataset), METRICS["accuracy"])
