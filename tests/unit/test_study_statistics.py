"""The significance tests and the recommendation of a study."""

import numpy as np
import pytest
from scipy import stats

from pipeline.metrics import METRICS
from pipeline.study import statistics

ACCURACY = METRICS["accuracy"]


def compare_independent_runs(scores, costs, margin=0):
    """Compare runs that share no validation rows, so that `scores` are also the disjoint scores."""
    return statistics.compare_variants(scores, scores, costs, margin, ACCURACY)


@pytest.mark.parametrize(
    ("p_values", "expected"),
    [([0.01, 0.04, 0.03, 0.005], pytest.approx([0.03, 0.06, 0.06, 0.02])), ([0.6, 0.7], [1, 1])],
)
def test_holm_correction(p_values, expected):
    assert statistics.apply_holm_correction(p_values) == expected


@pytest.mark.parametrize("comparison_count", [1, 2, 4, 7])
def test_min_repeat_count_is_smallest_that_can_be_significant(comparison_count):
    def compute_min_p_value(repeat_count):
        differences = np.linspace(0.01, 0.02, repeat_count)
        scores = {str(rank): 0.9 - rank * differences for rank in range(comparison_count + 1)}
        result = compare_independent_runs(scores, costs=dict.fromkeys(scores, 1))
        return min(variant.p_value for variant in result.variants[1:])

    min_repeat_count = statistics.compute_min_repeat_count(comparison_count)
    assert compute_min_p_value(min_repeat_count) <= 0.05
    assert compute_min_p_value(min_repeat_count - 1) > 0.05


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    means = {"tiny": 0.97, "small": 0.9895, "large": 0.99}
    return {name: mean + rng.normal(0, 0.0001, 8) for name, mean in means.items()}


@pytest.mark.parametrize(("margin", "expected_name"), [(0.001, "small"), (0.0001, "large")])
def test_cheapest_variant_within_margin_is_recommended(scores, margin, expected_name):
    result = compare_independent_runs(scores, {"tiny": 1, "small": 2, "large": 9}, margin)
    assert result.best_name == "large"
    assert result.recommended_name == expected_name


def test_p_value_and_interval_match_scipy(scores):
    result = compare_independent_runs(scores, {"tiny": 1, "small": 2, "large": 9}, margin=0.001)
    tiny_result = result.variants[0]
    uncorrected_p_value = stats.wilcoxon(scores["tiny"], scores["large"]).pvalue
    expected_interval = stats.ttest_1samp(scores["tiny"], 0).confidence_interval()
    assert tiny_result.p_value == pytest.approx(2 * uncorrected_p_value)
    assert tiny_result.confidence_interval == pytest.approx(expected_interval)


@pytest.mark.parametrize("run_scores", [[0.9], [0.9, 0.8, 0.7]])
def test_equal_variants_do_not_differ_significantly(run_scores):
    result = compare_independent_runs({"a": run_scores, "b": run_scores}, costs={"a": 2, "b": 1})
    assert result.recommended_name == "b"
    assert result.variants[0].p_value == 1


def test_runs_on_same_fold_do_not_inflate_false_positive_rate():
    """The variants are equally accurate, but each misclassifies its own rows for every seed."""
    rng = np.random.default_rng(0)
    run_folds = [0, 1, 2] * 3
    fold_slices = statistics.split_shared_folds(run_folds)
    false_positive_count = 0
    for _ in range(100):
        scores, disjoint_scores = {}, {}
        for name in "ab":
            is_correct = rng.random((3, 900)) < 0.8  # by fold and row
            scores[name] = [is_correct[fold].mean() for fold in run_folds]
            disjoint_scores[name] = [
                is_correct[fold, fold_slice].mean()
                for fold, fold_slice in zip(run_folds, fold_slices, strict=True)
            ]
        result = statistics.compare_variants(scores, disjoint_scores, {"a": 1, "b": 1}, 0, ACCURACY)
        false_positive_count += any((variant.p_value or 1) <= 0.05 for variant in result.variants)
    assert false_positive_count <= 9  # With whole folds it is about 25.
