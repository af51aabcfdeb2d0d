"""Everything that the metrics, the summary and the report show, computed from predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.data import validation
from pipeline.data.dataset import Dataset
from pipeline.data.image_set import ImageSet
from pipeline.ensemble.ensemble import Ensemble, compute_oof_average
from pipeline.ensemble.predictor import EnsemblePrediction
from pipeline.evaluation.baseline import BaselineComparison, compare_with_baseline
from pipeline.evaluation.split_predictions import SplitPredictions
from pipeline.metrics import compute_accuracy

# The HistoryEntry field behind each key of curves.json.
CURVE_FIELDS = {
    "epoch": "epoch",
    "train_loss": "loss",
    "held_out_loss": "val_loss",
    "train_accuracy": "accuracy",
    "held_out_accuracy": "val_accuracy",
}
DECIMAL_COUNT = 6  # in JSON files


@dataclass(frozen=True)
class EvaluationResult:
    """An ensemble with its training set and, if there are test rows, its predictions for them."""

    ensemble: Ensemble
    train: Dataset
    test: ImageSet | None = None
    test_prediction: EnsemblePrediction | None = None  # without early exit if `test` has labels

    @cached_property
    def test_labels(self) -> np.ndarray | None:
        """The class indices of the test rows, if they have labels."""
        return validation.encode_test_labels(self.test, self.ensemble.schema) if self.test else None

    @cached_property
    def is_leaked(self) -> np.ndarray:
        """For each labeled test row, whether it is also a training image, and so is not scored."""
        if self.test is None or self.test_labels is None:
            return np.zeros(0, bool)
        return self.ensemble.is_training_image(self.test.image_hashes)

    @cached_property
    def test_split(self) -> SplitPredictions | None:
        """The predictions for the labeled test rows that are not training images, if any."""
        indices = np.flatnonzero(~self.is_leaked)
        if self.test_labels is None or self.test_prediction is None or not len(indices):
            return None
        probabilities = self.test_prediction.mean_probabilities[indices]
        return self._create_split("test rows", indices, self.test_labels, probabilities)

    @cached_property
    def oof_split(self) -> SplitPredictions | None:
        """The predictions for the training rows that a member held out, if any."""
        indices, probabilities = compute_oof_average(self.ensemble.members)
        if not len(indices):
            return None
        name = "out-of-fold training rows"
        return self._create_split(name, indices, self.train.labels, probabilities)

    @property
    def splits(self) -> list[SplitPredictions]:
        """The splits that can be scored."""
        return [split for split in (self.test_split, self.oof_split) if split]

    @cached_property
    def baseline(self) -> BaselineComparison:
        """The comparison with the majority-class baseline."""
        classes = self.ensemble.schema.classes
        return compare_with_baseline(classes, self.train.labels, self.oof_split)

    @cached_property
    def member_test_accuracies(self) -> list[float]:
        """Each member's accuracy on `test_split`; empty if there is none."""
        if self.test_split is None or self.test_prediction is None:
            return []
        outputs = self.test_prediction.get_member_probabilities(self.test_split.row_indices)
        assert outputs is not None, "labeled test rows must be predicted without early exit"
        return [compute_accuracy(output, self.test_split.labels) for output in outputs]

    @property
    def metrics(self) -> dict[str, object]:
        """The content of metrics.json. `dvc exp show` orders its columns as these keys."""
        oof_split, baseline = self.oof_split, self.baseline
        metrics: dict[str, object] = {
            **self._compute_oof_metrics(),
            "members": len(self.ensemble.members),
        }
        if test_metrics := self._compute_test_metrics():
            metrics["test"] = test_metrics
        if baseline.balanced_accuracy is not None:
            metrics["oof_balanced_accuracy"] = _round_score(baseline.balanced_accuracy)
        metrics["baseline"] = _round_score(baseline.majority_accuracy)
        metrics["beats_baseline"] = baseline.beats_baseline
        if oof_split:
            metrics["classes_never_answered"] = len(baseline.unpredicted_classes)
        metrics["metric"] = self.ensemble.metric.name
        metrics["source"] = self.ensemble.schema.source
        if self.ensemble.plan:
            metrics["plan"] = {  # Metrics viewers skip lists, so those become strings.
                name: str(item.value) if isinstance(item.value, list) else item.value
                for name, item in self.ensemble.plan.items()
            }
        return metrics

    @cached_property
    def learning_curves(self) -> list[dict[str, float | None]]:
        """The content of curves.json: each history entry, averaged over the members."""
        histories = [member.run.history for member in self.ensemble.members]
        # Folds differ in size, so histories may differ in length. They are aligned at the end.
        entry_count = min(map(len, histories))
        curves = []
        for entries in zip(*(history[-entry_count:] for history in histories), strict=True):
            point: dict[str, float | None] = {}
            for key, field in CURVE_FIELDS.items():
                values = [getattr(entry, field) for entry in entries]
                point[key] = None if None in values else _round_score(np.mean(values))
            curves.append(point)
        return curves

    @cached_property
    def ensemble_size_curve(self) -> list[dict[str, int | None]]:
        """The content of ensemble-size.json: the test predictions of the first 1, 2, … members."""
        if self.test_prediction is None:
            return []
        prefix_classes, split = self.test_prediction.predict_prefix_classes(), self.test_split
        curve = []
        for index, classes in enumerate(prefix_classes):
            changed_count = int((classes != prefix_classes[index - 1]).sum()) if index else None
            error_count = int((classes[split.row_indices] != split.labels).sum()) if split else None
            point = {
                "members": index + 1,
                "answers_changed": changed_count,
                "answers_unlike_all_members": int((classes != prefix_classes[-1]).sum()),
                "errors": error_count,
            }
            curve.append(point)
        return curve

    def _compute_oof_metrics(self) -> dict[str, float | None]:
        """Return the out-of-fold scores, with that of `validation.metric` first."""
        split = self.oof_split
        if split is None:
            return {"oof_accuracy": None, "oof_log_loss": None, "oof_row_count": 0}
        metrics: dict[str, float | None] = {f"oof_{split.metric.name}": _round_score(split.score)}
        metrics.setdefault("oof_accuracy", _round_score(split.accuracy))
        metrics.setdefault("oof_log_loss", _round_score(split.log_loss))
        metrics["oof_row_count"] = len(split.labels)
        return metrics

    def _compute_test_metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        if split := self.test_split:
            accuracies = self.member_test_accuracies
            metrics["ensemble_accuracy"] = _round_score(split.accuracy)
            metrics[f"ensemble_{split.metric.name}"] = _round_score(split.score)
            metrics["member_mean"] = _round_score(np.mean(accuracies))
            metrics["member_std"] = _round_score(np.std(accuracies, ddof=int(len(accuracies) > 1)))
        if self.is_leaked.any():
            metrics["seen_in_training"] = int(self.is_leaked.sum())
        return metrics

    def _create_split(
        self, name: str, indices: np.ndarray, all_labels: np.ndarray, probabilities: np.ndarray
    ) -> SplitPredictions:
        temperature, metric = self.ensemble.temperature, self.ensemble.metric
        labels = all_labels[indices]
        return SplitPredictions(name, indices, labels, probabilities, temperature, metric)


def _round_score(value: float | np.floating) -> float:
    return round(float(value), DECIMAL_COUNT)
