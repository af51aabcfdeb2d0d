"""Uniform, hard-example and class-balanced sampling of batches."""

import math
from itertools import chain

import numpy as np
import pytest
from support import create_member_config

from pipeline.config.schema import TrainConfig
from pipeline.training.sampler import BatchSampler


def is_in_rare_class(indices):
    return indices % 100 == 99


def create_sampler(is_train_row, seed=0, **train_options):
    config = create_member_config(train=TrainConfig(**train_options))
    labels = is_in_rare_class(np.arange(len(is_train_row))).astype(int)
    return BatchSampler(config, np.flatnonzero(is_train_row), labels, np.random.default_rng(seed))


def draw_epoch_indices(sampler):
    return np.concatenate(list(sampler.iterate_epoch()), axis=None)


@pytest.mark.parametrize("seed", range(20))
def test_every_epoch_has_the_same_shape_and_no_validation_row(seed):
    rng = np.random.default_rng(seed)
    is_train_row = np.append(rng.random(rng.integers(1, 300)) < 0.8, True)
    batch_size = int(rng.integers(2, 130))
    sampler = create_sampler(is_train_row, seed, batch_size=batch_size)
    epochs = [[], [], []]
    for batches in epochs:
        for batch in chain.from_iterable(sampler.iterate_epoch()):
            sampler.update_hardness(batch, rng.choice([0, 0.5, 1], len(batch)))
            batches.append(batch)

    train_row_count = is_train_row.sum()
    expected_batch_size = min(batch_size, max(2, train_row_count))
    expected_step_count = math.ceil(train_row_count / expected_batch_size)
    assert np.shape(epochs) == (3, expected_step_count, expected_batch_size)
    assert is_train_row[np.array(epochs)].all()
    assert len(np.unique(epochs[0])) == train_row_count


def test_hard_examples_are_oversampled_but_noisy_labels_are_not():
    sampler = create_sampler(np.ones(10_000, bool), batch_size=100)
    hard_indices, noisy_indices, easy_indices = np.split(np.arange(10_000), [300, 600])
    for indices, probability in [(hard_indices, 0.4), (noisy_indices, 1e-4), (easy_indices, 0.99)]:
        sampler.update_hardness(indices, np.full(len(indices), probability))
    draw_counts = np.bincount(draw_epoch_indices(sampler), minlength=10_000)
    assert (draw_counts[hard_indices] == 5).all()  # once in each round
    assert draw_counts[noisy_indices].mean() == pytest.approx(0.88, abs=0.15)
    assert draw_counts[easy_indices].mean() == pytest.approx(0.88, abs=0.15)


def test_without_hard_example_sampling_each_row_is_drawn_once_per_epoch():
    sampler = create_sampler(np.ones(1000, bool), batch_size=100, focus=0)
    sampler.update_hardness(np.arange(10), np.full(10, 0.4))
    assert sorted(draw_epoch_indices(sampler)) == list(range(1000))


@pytest.mark.parametrize(
    ("balance", "expected_fraction"), [(0, 0.01), (0.5, 1 / (1 + 99**0.5)), (1, 0.5)]
)
def test_balance_oversamples_a_rare_class(balance, expected_fraction):
    sampler = create_sampler(np.ones(2000, bool), batch_size=100, balance=balance)
    [batches] = sampler.iterate_epoch()
    assert is_in_rare_class(batches).mean() == pytest.approx(expected_fraction, abs=0.01)
