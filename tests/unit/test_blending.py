"""Choosing between equal and fitted blend weights."""

import numpy as np
import pytest
from scipy.special import softmax

from pipeline.metrics import METRICS
from pipeline.submission.blending import select_blend

ROW_COUNT = 2000
CLASS_COUNT = 4


def select_weights(rng, labels, margins):
    """Blend one random input per margin, which is the logit added to each row's true class."""
    one_hot_labels = np.eye(CLASS_COUNT)[labels]
    logits = [rng.normal(size=one_hot_labels.shape) + margin * one_hot_labels for margin in margins]
    input_probabilities = softmax(logits, axis=-1)
    image_hashes = np.arange(ROW_COUNT)
    return select_blend(input_probabilities, labels, image_hashes, METRICS["accuracy"]).weights


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_fitted_only_if_inputs_differ_in_accuracy(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASS_COUNT, size=ROW_COUNT)
    assert select_weights(rng, labels, margins=[1, 1, 1]).tolist() == [1 / 3] * 3
    assert select_weights(rng, labels, margins=[1.5, 0, 0])[0] > 0.9
