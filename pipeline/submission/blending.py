"""Choosing the weights of a blend from its inputs' out-of-fold probabilities.

`input_probabilities` always has the shape (input_count, row_count, class_count).
"""

from dataclasses import dataclass

import numpy as np

from pipeline.config.schema import ValidationConfig
from pipeline.data import splits
from pipeline.jackknife import estimate_improvement
from pipeline.metrics import MIN_PROBABILITY, Metric

FOLD_COUNT = 5
EM_ITERATION_COUNT = 100


@dataclass(frozen=True)
class Blend:
    """The weights of a blend, and its probabilities on the out-of-fold rows."""

    weights: np.ndarray
    oof_probabilities: np.ndarray  # cross-validated if the weights are fitted
    is_fitted: bool = False


def create_fixed_blend(input_probabilities: np.ndarray, weights: np.ndarray | None = None) -> Blend:
    """Return the blend with `weights`, which sum to 1 and are equal by default."""
    if weights is None:
        weights = np.full(len(input_probabilities), 1 / len(input_probabilities))
    return Blend(weights, apply_weights(input_probabilities, weights))


def select_blend(
    input_probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray, metric: Metric
) -> Blend:
    """Return equal weights, unless fitted ones are significantly better in cross-validation."""
    equal_blend = create_fixed_blend(input_probabilities)
    if len(np.unique(groups)) < FOLD_COUNT:
        return equal_blend
    likelihoods = input_probabilities[:, np.arange(len(labels)), labels].clip(MIN_PROBABILITY)
    row_folds = splits.assign_folds(labels, groups, ValidationConfig(folds=FOLD_COUNT))
    cross_validated = np.empty_like(input_probabilities[0])
    for fold in range(FOLD_COUNT):
        is_held_out = row_folds == fold
        weights = _fit_blend_weights(likelihoods[:, ~is_held_out])
        cross_validated[is_held_out] = apply_weights(input_probabilities[:, is_held_out], weights)
    baseline = equal_blend.oof_probabilities
    if estimate_improvement(metric, cross_validated, baseline, labels).is_significantly_positive():
        return Blend(_fit_blend_weights(likelihoods), cross_validated, is_fitted=True)
    return equal_blend


def apply_weights(input_probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum over the inputs, of shape (row_count, class_count)."""
    return np.tensordot(weights, input_probabilities, axes=1)


def _fit_blend_weights(likelihoods: np.ndarray) -> np.ndarray:
    """Minimize the log loss by expectation-maximization, given each input's label probabilities."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(EM_ITERATION_COUNT):
        weights *= np.mean(likelihoods / (weights @ likelihoods), axis=1)
    return weights
