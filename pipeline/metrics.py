"""Classification metrics of probabilities (row_count, class_count) and class indices (row_count,).

Workers use `compute_accuracy` and `compute_log_loss` and do not need scikit-learn, so only the
functions that use it import it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MIN_PROBABILITY = 1e-12  # keeps the log loss finite


def compute_accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the fraction of rows whose most probable class is the label."""
    return float(np.mean(probabilities.argmax(axis=1) == labels))


def compute_log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean cross-entropy in nats."""
    label_probabilities = get_label_probabilities(probabilities, labels)
    return float(-np.log(label_probabilities.clip(MIN_PROBABILITY)).mean())


def compute_balanced_accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean recall of the classes that occur in `labels`."""
    from sklearn.metrics import balanced_accuracy_score

    with warnings.catch_warnings(action="ignore"):  # It warns about predicted classes without rows.
        return float(balanced_accuracy_score(labels, probabilities.argmax(axis=1)))


def compute_macro_f1(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the unweighted mean of the per-class F1 scores."""
    from sklearn.metrics import f1_score

    return float(f1_score(labels, probabilities.argmax(axis=1), average="macro"))


def compute_auc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the macro one-vs-rest AUC over the classes in `labels`, or 0.5 for one class.

    This is the Mann-Whitney statistic. `roc_auc_score` builds a curve for each class, which takes
    minutes for a confidence interval on 1,000 classes.
    """
    class_indices = np.unique(labels)
    if len(class_indices) == 1:
        return 0.5
    aucs = []
    for class_index in class_indices:
        scores, is_positive = probabilities[:, class_index], labels == class_index
        positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
        below = negatives.searchsorted(positives, "left")
        below_or_tied = negatives.searchsorted(positives, "right")
        aucs.append(np.mean(below + below_or_tied) / (2 * len(negatives)))
    return float(np.mean(aucs))


def get_label_probabilities(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the probability of each row's label, with shape (row_count,)."""
    return probabilities[np.arange(len(labels)), labels]


@dataclass(frozen=True)
class Metric:
    """A value of `validation.metric`, with its scoring function and display format."""

    name: str
    display_name: str
    compute_score: Callable[[np.ndarray, np.ndarray], float]
    greater_is_better: bool = True
    is_percentage: bool = True

    @property
    def sign(self) -> int:
        """The factor that makes a greater score a better one."""
        return 1 if self.greater_is_better else -1

    def format_score(self, score: float, digits: int = 2) -> str:
        """Format `score` with the resolution of a percentage that has `digits` decimals."""
        return f"{score:.{digits}%}" if self.is_percentage else f"{score:.{digits + 2}f}"

    def clip_interval(self, score: float, half_width: float) -> tuple[float, float]:
        """Return `score` plus and minus `half_width`, clipped to the metric's range."""
        max_score = 1.0 if self.greater_is_better else np.inf
        return max(0.0, score - half_width), min(max_score, score + half_width)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", compute_accuracy),
        Metric("balanced_accuracy", "balanced accuracy", compute_balanced_accuracy),
        Metric("macro_f1", "macro F1", compute_macro_f1),
        Metric(
            "log_loss", "log loss", compute_log_loss, greater_is_better=False, is_percentage=False
        ),
        Metric("auc", "AUC", compute_auc, is_percentage=False),
    )
}
