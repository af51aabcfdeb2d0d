"""The predictions for one labeled split, and the statistics that are computed from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from pipeline.ensemble.aggregation import apply_temperature
from pipeline.jackknife import estimate_improvement, estimate_score
from pipeline.metrics import Metric, compute_accuracy, compute_log_loss, get_label_probabilities

CALIBRATION_BIN_COUNT = 15
BASELINE_SIGNIFICANCE_LEVEL = 0.01
# A likely label issue: the label is this improbable, and another class is this probable.
MAX_ISSUE_LABEL_PROBABILITY, MIN_ISSUE_CONFIDENCE = 0.1, 0.5
MIN_LABEL_ISSUE_COUNT = 20
MAX_LABEL_ISSUE_FRACTION = 0.1  # Excluding more rows would leak labels between the folds.


@dataclass(frozen=True)
class SplitPredictions:
    """The ensemble's predictions for the labeled test rows, or for the out-of-fold rows."""

    name: str  # such as "test rows"
    row_indices: np.ndarray  # within the training or the test set
    labels: np.ndarray
    mean_probabilities: np.ndarray  # uncalibrated, (row_count, class_count)
    temperature: float
    metric: Metric

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The calibrated probabilities."""
        return apply_temperature(self.mean_probabilities, self.temperature)

    @cached_property
    def predicted_labels(self) -> np.ndarray:
        """The most probable class index of each row."""
        return self.mean_probabilities.argmax(axis=1)

    @cached_property
    def score(self) -> float:
        """The value of `metric`."""
        return self.metric.compute_score(self.probabilities, self.labels)

    @cached_property
    def accuracy(self) -> float:
        """The fraction of correctly classified rows."""
        return compute_accuracy(self.mean_probabilities, self.labels)

    @cached_property
    def log_loss(self) -> float:
        """The mean cross-entropy of the calibrated probabilities."""
        return compute_log_loss(self.probabilities, self.labels)

    @property
    def error_count(self) -> int:
        """The number of misclassified rows."""
        return len(self.error_indices)

    @cached_property
    def error_indices(self) -> np.ndarray:
        """The misclassified rows of this split, by increasing probability of their label."""
        label_probabilities = get_label_probabilities(self.probabilities, self.labels)
        order = np.argsort(label_probabilities, kind="stable")
        return order[self.predicted_labels[order] != self.labels[order]]

    @cached_property
    def confidence_interval(self) -> tuple[float, float]:
        """The 95% interval of `score` over the sampling of rows; Wilson's for accuracy."""
        if self.metric.name != "accuracy":
            estimate = estimate_score(self.metric, self.probabilities, self.labels)
            return self.metric.clip_interval(self.score, estimate.compute_half_width())
        row_count = len(self.labels)
        test_result = binomtest(row_count - self.error_count, row_count)
        low, high = test_result.proportion_ci(method="wilson")
        return low, high

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        """Row counts, indexed by the true class and then by the predicted class."""
        return confusion_matrix(self.labels, self.predicted_labels, labels=self._class_indices)

    @cached_property
    def per_class_scores(self) -> np.ndarray:
        """Precision, recall and F1, of shape (class_count, 3); NaN where they are undefined."""
        precision, recall, f1, _ = precision_recall_fscore_support(
            self.labels, self.predicted_labels, labels=self._class_indices, zero_division=np.nan
        )
        return np.column_stack([precision, recall, f1])

    @property
    def calibration_errors(self) -> tuple[float, float]:
        """The expected calibration error before and after temperature scaling."""
        return (
            compute_calibration_error(self.mean_probabilities, self.labels),
            compute_calibration_error(self.probabilities, self.labels),
        )

    def find_label_issues(self) -> np.ndarray:
        """Return the indices within this split of the rows that are confidently misclassified.

        If there are fewer than MIN_LABEL_ISSUE_COUNT, return that many of `error_indices` instead.
        The result is limited to MAX_LABEL_ISSUE_FRACTION of the split.
        """
        indices = self.error_indices
        probabilities = self.probabilities[indices]
        label_probabilities = get_label_probabilities(probabilities, self.labels[indices])
        is_improbable = label_probabilities < MAX_ISSUE_LABEL_PROBABILITY
        issues = indices[is_improbable & (probabilities.max(axis=1) > MIN_ISSUE_CONFIDENCE)]
        if len(issues) < MIN_LABEL_ISSUE_COUNT:
            issues = indices[:MIN_LABEL_ISSUE_COUNT]
        return issues[: math.ceil(MAX_LABEL_ISSUE_FRACTION * len(self.labels))]

    def predict_priors(self, class_priors: np.ndarray) -> np.ndarray:
        """Return the probabilities of a baseline that predicts `class_priors` for every row."""
        return np.tile(class_priors, (len(self.labels), 1))

    def beats_priors(self, class_priors: np.ndarray) -> bool:
        """Return whether `score` is significantly better than that of `predict_priors`."""
        if self.metric.name != "accuracy":
            baseline = self.predict_priors(class_priors)
            estimate = estimate_improvement(self.metric, self.probabilities, baseline, self.labels)
            return estimate.is_significantly_positive(1 - BASELINE_SIGNIFICANCE_LEVEL)
        is_correct = self.predicted_labels == self.labels
        is_baseline_correct = self.labels == class_priors.argmax()
        win_count = int((is_correct & ~is_baseline_correct).sum())
        loss_count = int((is_baseline_correct & ~is_correct).sum())
        if win_count <= loss_count:
            return False
        sign_test = binomtest(win_count, win_count + loss_count)
        return bool(sign_test.pvalue < BASELINE_SIGNIFICANCE_LEVEL)

    @property
    def _class_indices(self) -> np.ndarray:
        return np.arange(self.mean_probabilities.shape[1])


def compute_calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the expected calibration error, over equal-width bins of confidence."""
    confidences = probabilities.max(axis=1)
    gaps = confidences - (probabilities.argmax(axis=1) == labels)
    inner_edges = np.linspace(0, 1, CALIBRATION_BIN_COUNT + 1)[1:-1]
    bin_indices = np.searchsorted(inner_edges, confidences)
    return float(np.abs(np.bincount(bin_indices, gaps)).sum() / len(labels))
