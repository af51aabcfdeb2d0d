"""Comparing an ensemble with the majority-class baseline, on out-of-fold rows only."""

from dataclasses import dataclass

import numpy as np

from pipeline.evaluation.split_predictions import SplitPredictions
from pipeline.metrics import compute_balanced_accuracy

IMBALANCE_RATIO = 2  # the size of the largest class over that of the smallest


@dataclass(frozen=True)
class BaselineComparison:
    """An ensemble's score relative to a baseline. The optional fields need out-of-fold rows."""

    majority_class: str
    majority_accuracy: float  # of always predicting that class
    beats_baseline: bool | None = None
    prior_score: float | None = None  # of predicting the class priors; None for accuracy
    balanced_accuracy: float | None = None  # of the ensemble; None if the classes are balanced
    unpredicted_classes: tuple[str, ...] = ()


def compare_with_baseline(
    classes: list[str], train_labels: np.ndarray, oof_split: SplitPredictions | None
) -> BaselineComparison:
    """Compare the out-of-fold predictions with those of the training set's class priors."""
    class_sizes = np.bincount(train_labels)
    class_priors = class_sizes / len(train_labels)
    majority_index = int(class_sizes.argmax())
    if oof_split is None:
        return BaselineComparison(classes[majority_index], class_priors[majority_index])

    labels, metric = oof_split.labels, oof_split.metric
    prior_score = balanced_accuracy = None
    if metric.name != "accuracy":
        prior_score = metric.compute_score(oof_split.predict_priors(class_priors), labels)
    if class_sizes.max() >= IMBALANCE_RATIO * class_sizes.min():
        balanced_accuracy = compute_balanced_accuracy(oof_split.mean_probabilities, labels)
    unpredicted_indices = np.setdiff1d(labels, oof_split.predicted_labels)
    return BaselineComparison(
        majority_class=classes[majority_index],
        majority_accuracy=float(np.mean(labels == majority_index)),
        beats_baseline=oof_split.beats_priors(class_priors),
        prior_score=prior_score,
        balanced_accuracy=balanced_accuracy,
        unpredicted_classes=tuple(classes[index] for index in unpredicted_indices),
    )
