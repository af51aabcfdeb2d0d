"""The per-class check behind `auto` flips, inversion and deskewing."""

import numpy as np
import pytest

from pipeline.planning.invariance import find_degraded_classes


def generate_output_pair(rng, labels, signal):
    """Return two equally good outputs for each row, as an invariant transform gives."""
    class_count = labels.max() + 1
    row_logits = rng.normal(size=(len(labels), class_count)) + signal * np.eye(class_count)[labels]
    exponentials = np.exp(row_logits + rng.normal(0, 0.7, (2, *row_logits.shape)))
    return exponentials / exponentials.sum(axis=2, keepdims=True)


@pytest.mark.parametrize(("class_count", "row_count"), [(2, 100), (10, 1500), (120, 600)])
@pytest.mark.parametrize("signal", [1, 4, 8])
def test_an_invariant_transform_is_rarely_rejected(class_count, row_count, signal):
    rng, labels = np.random.default_rng(0), np.arange(row_count) % class_count
    pairs = (generate_output_pair(rng, labels, signal) for _ in range(100))
    false_positive_count = sum(bool(find_degraded_classes(*pair, labels)) for pair in pairs)
    assert false_positive_count <= 4


@pytest.mark.parametrize("rare_row_count", [1, 3, 30])
@pytest.mark.parametrize("seed", range(5))
def test_two_rare_classes_that_swap_are_detected(seed, rare_row_count):
    labels = np.concatenate([np.arange(1500) % 8, np.repeat([8, 9], rare_row_count)])
    original, transformed = generate_output_pair(np.random.default_rng(seed), labels, 6)
    transformed[:, [8, 9]] = transformed[:, [9, 8]]
    degraded = find_degraded_classes(original, transformed, labels)
    assert degraded.keys() == {8, 9}
    probability_before, probability_after = degraded[8]
    assert probability_before == pytest.approx(original[labels == 8, 8].mean())
    assert probability_after < 0.1
