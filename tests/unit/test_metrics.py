"""The metrics against precomputed values, and their confidence intervals."""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.evaluation.split_predictions import SplitPredictions
from pipeline.jackknife import estimate_improvement, estimate_score
from pipeline.metrics import METRICS

LABELS = np.array([0, 0, 0, 1, 1, 2])
PROBABILITIES = np.array(
    [
        [0.70, 0.20, 0.10],
        [0.50, 0.25, 0.25],
        [0.25, 0.50, 0.25],  # predicts 1
        [0.10, 0.70, 0.20],
        [0.25, 0.25, 0.50],  # predicts 2
        [0.25, 0.25, 0.50],
    ]
)
EXPECTED_SCORES = {
    "accuracy": 4 / 6,
    "balanced_accuracy": (2 / 3 + 1 / 2 + 1) / 3,
    "macro_f1": (4 / 5 + 1 / 2 + 2 / 3) / 3,
    "log_loss": -math.log(0.7 * 0.5 * 0.25 * 0.7 * 0.25 * 0.5) / 6,
    "auc": (8 / 9 + 6 / 8 + 4.5 / 5) / 3,  # correctly ordered pairs; a tie counts as half
}


def generate_probabilities(rng, labels, class_count, signal):
    logits = rng.normal(size=(len(labels), class_count)) + signal * np.eye(class_count)[labels]
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def create_split(probabilities, labels):
    return SplitPredictions(
        name="test rows",
        row_indices=np.arange(len(labels)),
        labels=labels,
        mean_probabilities=probabilities,
        temperature=1,
        metric=METRICS["accuracy"],
    )


@pytest.mark.parametrize("name", METRICS)
def test_metric_equals_the_precomputed_value(name):
    score = METRICS[name].compute_score(PROBABILITIES, LABELS)
    assert score == pytest.approx(EXPECTED_SCORES[name])


def test_per_class_scores_equal_the_precomputed_values():
    split = create_split(PROBABILITIES, LABELS)
    assert split.accuracy == pytest.approx(4 / 6)
    assert split.confusion_matrix.tolist() == [[2, 1, 0], [0, 1, 1], [0, 0, 1]]
    precision_recall_f1 = [[1, 2 / 3, 4 / 5], [1 / 2, 1 / 2, 1 / 2], [1 / 2, 1, 2 / 3]]
    np.testing.assert_allclose(split.per_class_scores, precision_recall_f1)


def test_the_calibration_error_equals_the_precomputed_value():
    split = create_split(PROBABILITIES, LABELS)
    # Two rows have confidence 0.7 and accuracy 1; four have confidence 0.5 and accuracy 0.5.
    assert split.calibration_errors == pytest.approx((0.1, 0.1))


def test_a_class_without_rows_or_predictions_has_no_scores():
    split = create_split(PROBABILITIES[:2], LABELS[:2])
    assert split.per_class_scores[0].tolist() == [1, 1, 1]
    assert np.isnan(split.per_class_scores[1:]).all()


def test_the_accuracy_interval_is_wilsons():
    probabilities = np.eye(2)[[0] * 81 + [1] * 182]
    labels = np.zeros(263, int)
    split = create_split(probabilities, labels)
    assert split.confidence_interval == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize("class_count", [2, 5, 300])
def test_auc_equals_scikit_learns_with_ties_and_absent_classes(class_count):
    rng = np.random.default_rng(class_count)
    labels = rng.integers(class_count, size=500)
    probabilities = generate_probabilities(rng, labels, class_count, 1).round(2)
    present_classes = np.unique(labels)
    expected = roc_auc_score(labels[:, None] == present_classes, probabilities[:, present_classes])
    assert METRICS["auc"].compute_score(probabilities, labels) == pytest.approx(expected)


def test_the_auc_interval_covers_the_true_value_on_1000_classes():
    labels = np.arange(2000) % 1000
    probabilities = generate_probabilities(np.random.default_rng(0), labels, 1000, 1)
    estimate = estimate_score(METRICS["auc"], probabilities.astype("float32"), labels)
    # Two unit normal distributions whose means differ by 1 have an AUC of Phi(1 / sqrt(2)).
    assert abs(estimate.value - 0.7602) < estimate.compute_half_width(0.999) < 0.04


@pytest.mark.parametrize("name", ["accuracy", "log_loss"])
def test_the_paired_difference_has_the_nominal_false_positive_rate_and_has_power(name):
    rng, metric = np.random.default_rng(0), METRICS[name]
    labels = rng.integers(3, size=600)

    def estimate_difference(*signals):
        first, second = (generate_probabilities(rng, labels, 3, signal) for signal in signals)
        return estimate_improvement(metric, first, second, labels)

    differences = [estimate_difference(1, 1) for _ in range(200)]
    false_positive_count = sum(
        abs(estimate.value) > estimate.compute_half_width() for estimate in differences
    )
    assert 2 <= false_positive_count <= 20
    assert estimate_difference(2, 1).is_significantly_positive()
