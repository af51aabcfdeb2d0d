"""Comparing variants by the scores of their paired runs, and recommending one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pipeline.metrics import Metric

SIGNIFICANCE_LEVEL = 0.05
DECIMAL_COUNT = 12  # Scores are rounded to this, so that floating-point noise breaks no tie.
TOLERANCE = 10.0**-DECIMAL_COUNT


@dataclass(frozen=True)
class VariantResult:
    """One variant's score, and its comparison with the best variant."""

    name: str
    mean_score: float
    confidence_interval: tuple[float, float] | None  # Student's 95%; None for a single run
    p_value: float | None  # Holm-corrected; None for the best variant


@dataclass(frozen=True)
class StudyResult:
    """The comparison of all variants."""

    variants: list[VariantResult]
    best_name: str
    recommended_name: str  # the cheapest variant within the margin of the best


def compare_variants(
    scores: Mapping[str, Sequence[float]],
    disjoint_scores: Mapping[str, Sequence[float]],
    costs: Mapping[str, float],
    margin: float,
    metric: Metric,
) -> StudyResult:
    """Compare variants whose run i has the same seed and the same validation fold.

    Args:
        scores: By variant, each run's score on its whole fold. Their mean ranks the variants.
        disjoint_scores: Each run's score on rows that no other run is scored on. Tests and
            intervals use these, because scores on shared rows are not independent.
        costs: By variant, its training cost.
        margin: How much worse than the best score the recommended variant may be.
        metric: What the scores measure.
    """
    sign = metric.sign
    means = {name: round(float(np.mean(values)), DECIMAL_COUNT) for name, values in scores.items()}
    best_name = max(means, key=lambda name: (sign * means[name], -costs[name]))
    other_names = [name for name in means if name != best_name]
    raw_p_values = [
        compute_wilcoxon_p_value(np.subtract(disjoint_scores[best_name], disjoint_scores[name]))
        for name in other_names
    ]
    p_values = dict(zip(other_names, apply_holm_correction(raw_p_values), strict=True))
    variants = [
        VariantResult(
            name, mean, _compute_interval(disjoint_scores[name], metric), p_values.get(name)
        )
        for name, mean in means.items()
    ]
    deficits = {name: sign * (means[best_name] - mean) for name, mean in means.items()}
    candidate_names = [name for name in means if deficits[name] <= margin + TOLERANCE]
    recommended_name = min(candidate_names, key=lambda name: (costs[name], deficits[name]))
    return StudyResult(variants, best_name, recommended_name)


def split_shared_folds(run_folds: Sequence[int | None]) -> list[slice]:
    """Return each run's slice of its validation fold, so that runs of one fold are disjoint."""
    return [
        slice(run_folds[:index].count(fold), None, run_folds.count(fold))
        for index, fold in enumerate(run_folds)
    ]


def is_non_inferior(score_deficit: float, paired_differences: np.ndarray, margin: float) -> bool:
    """Return whether a variant is no worse, or within `margin` and not significantly worse."""
    if score_deficit <= TOLERANCE:
        return True
    is_significant = compute_wilcoxon_p_value(paired_differences) <= SIGNIFICANCE_LEVEL
    return score_deficit <= margin + TOLERANCE and not is_significant


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` for multiple comparisons, keeping their order."""
    order = np.argsort(p_values)
    scaled = np.sort(p_values) * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def compute_min_repeat_count(comparison_count: int) -> int:
    """Return the fewest paired runs that can be significant. For n runs, p >= 2 / 2^n."""
    return math.ceil(math.log2(2 * comparison_count / SIGNIFICANCE_LEVEL))


def compute_wilcoxon_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of the signed-rank test, or 1 without two nonzero values."""
    differences = differences.round(DECIMAL_COUNT)
    differences = differences[differences != 0]
    return float(stats.wilcoxon(differences).pvalue) if len(differences) > 1 else 1.0


def _compute_interval(scores: Sequence[float], metric: Metric) -> tuple[float, float] | None:
    if len(scores) < 2:
        return None
    standard_error = np.std(scores, ddof=1) / math.sqrt(len(scores))
    half_width = stats.t.ppf(1 - SIGNIFICANCE_LEVEL / 2, len(scores) - 1) * standard_error
    return metric.clip_interval(float(np.mean(scores)), half_width)
