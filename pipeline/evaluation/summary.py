"""An evaluation as a few lines of text, with advice. No test label influences the advice."""

import numpy as np

from pipeline.ensemble.ensemble import Ensemble
from pipeline.evaluation.results import EvaluationResult
from pipeline.formatting import format_count, format_list

OVERFIT_ERROR_RATIO = 0.5  # the training error over the out-of-fold error
SMALL_ENSEMBLE_SIZE = 5
LARGE_ENSEMBLE_SIZE = 10
TRAINING_LENGTH_MULTIPLIER = 3
MAX_LISTED_CLASS_COUNT = 8


def format_summary(result: EvaluationResult) -> str:
    """Return each split's score with its confidence interval, and then `list_remarks`."""
    ensemble, lines = result.ensemble, []
    for split in result.splits:
        metric = split.metric
        score, low, high = map(metric.format_score, (split.score, *split.confidence_interval))
        lines.append(
            f"{metric.display_name} {score} on {len(split.labels):,} {split.name} "
            f"(95% interval {low} to {high})"
        )
    if not result.splits:
        lines.append("No score: validation.folds is 0, and no new test image has a label.")
    title = f"{format_count(len(ensemble.members), 'member')}, trained on {ensemble.schema.source}:"
    return "\n  ".join([title, *lines, *list_remarks(result)])


def list_remarks(result: EvaluationResult) -> list[str]:
    """Return the caveats about the scores, the comparison with the baseline, and the advice."""
    ensemble, is_leaked, remarks = result.ensemble, result.is_leaked, []
    if is_leaked.any():
        remarks.append(
            f"{is_leaked.sum():,} of the {len(is_leaked):,} labeled test images are also training "
            "images, and are not scored."
        )
    if excluded_indices := ensemble.schema.excluded:
        excluded_rows = format_count(len(excluded_indices), "row")
        remarks.append(f"data.exclude: {excluded_rows} scored, but not trained on.")
    if ensemble.params.ensemble.pseudo_labels:
        counts = [member.pseudo_label_count for member in ensemble.members]
        remarks.append(f"Each member trained on {min(counts):,} to {max(counts):,} pseudo-labels.")
    remarks += _describe_baseline(result)
    if result.oof_split:
        remarks.append(_create_advice(ensemble, oof_error_rate=1 - result.oof_split.accuracy))
    return remarks


def _describe_baseline(result: EvaluationResult) -> list[str]:
    baseline, metric = result.baseline, result.ensemble.metric
    lines = [
        f"Baseline: always predicting {baseline.majority_class!r} gives an accuracy of "
        f"{baseline.majority_accuracy:.2%}."
    ]
    if baseline.prior_score is not None:
        score = metric.format_score(baseline.prior_score)
        lines.append(f"Predicting the class priors gives {metric.display_name} {score}.")
    if baseline.balanced_accuracy is not None:
        lines.append(
            "The classes are imbalanced. The out-of-fold balanced accuracy is "
            f"{baseline.balanced_accuracy:.2%}."
        )
    if baseline.unpredicted_classes:
        names = format_list(map(repr, baseline.unpredicted_classes), MAX_LISTED_CLASS_COUNT)
        lines.append(f"Classes never predicted out of fold: {names}.")
    if baseline.beats_baseline is False:
        lines.append(
            "This model does not significantly beat the baseline, so it is not worth submitting. "
            "First check that the images and their labels look correct."
        )
    return lines


def _create_advice(ensemble: Ensemble, oof_error_rate: float) -> str:
    """Advise longer training until the members overfit, and then more members."""
    member_count, config = len(ensemble.members), ensemble.members[0].config.train
    train_error_rate = 1 - np.mean([member.run.history[-1].accuracy for member in ensemble.members])
    error_rates = f"training error {train_error_rate:.1%}, out-of-fold error {oof_error_rate:.1%}"
    is_overfitting = train_error_rate < OVERFIT_ERROR_RATIO * oof_error_rate
    if is_overfitting or member_count < SMALL_ENSEMBLE_SIZE:
        diagnosis = f"Overfitting: {error_rates}." if is_overfitting else "The ensemble is small."
        advice = (
            f"{diagnosis} More members should help more than longer training: "
            f"set ensemble.size to {max(2 * member_count, SMALL_ENSEMBLE_SIZE)}."
        )
        if member_count >= LARGE_ENSEMBLE_SIZE:
            advice += " Expect a small gain; more training data would help most."
        return advice
    name, value = "train.epochs", config.epochs
    if "train.epochs" in ensemble.plan:
        name, value = "train.budget", config.budget
    return (
        f"No overfitting: {error_rates}. Longer training should help more than more members: "
        f"set {name} to {TRAINING_LENGTH_MULTIPLIER * value:g}."
    )
