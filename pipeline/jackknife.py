"""Standard errors of scores, by the delete-a-group jackknife."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pipeline.metrics import Metric

GROUP_COUNT = 20


@dataclass(frozen=True)
class Estimate:
    """A statistic and its standard error, which is infinite for fewer than GROUP_COUNT rows."""

    value: float
    standard_error: float

    def compute_half_width(self, confidence: float = 0.95) -> float:
        """Return half the width of the two-sided confidence interval."""
        return float(stats.t.ppf((1 + confidence) / 2, GROUP_COUNT - 1) * self.standard_error)

    def is_significantly_positive(self, confidence: float = 0.95) -> bool:
        """Return whether the whole confidence interval is above zero."""
        return self.value > self.compute_half_width(confidence)


def estimate_score(metric: Metric, probabilities: np.ndarray, labels: np.ndarray) -> Estimate:
    """Estimate the score of `probabilities` (row_count, class_count) on `labels` (row_count,)."""

    def compute_score(indices: np.ndarray) -> float:
        return metric.compute_score(probabilities[indices], labels[indices])

    return _run_jackknife(compute_score, len(labels))


def estimate_improvement(
    metric: Metric, probabilities: np.ndarray, baseline: np.ndarray, labels: np.ndarray
) -> Estimate:
    """Estimate the paired difference in score, positive if `probabilities` beat `baseline`."""

    def compute_difference(indices: np.ndarray) -> float:
        score = metric.compute_score(probabilities[indices], labels[indices])
        baseline_score = metric.compute_score(baseline[indices], labels[indices])
        return metric.sign * (score - baseline_score)

    return _run_jackknife(compute_difference, len(labels))


def _run_jackknife(statistic: Callable[[np.ndarray], float], row_count: int) -> Estimate:
    indices = np.random.default_rng(0).permutation(row_count)
    if row_count < GROUP_COUNT:
        return Estimate(statistic(indices), np.inf)
    replicates = [
        statistic(np.delete(indices, np.s_[group::GROUP_COUNT])) for group in range(GROUP_COUNT)
    ]
    return Estimate(statistic(indices), float(np.std(replicates) * np.sqrt(GROUP_COUNT - 1)))
