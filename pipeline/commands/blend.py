"""`pipeline blend`."""

from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np

from pipeline import console
from pipeline.commands.blend_inputs import load_inputs
from pipeline.data.dataset import Dataset
from pipeline.errors import ArtifactError, ConfigError, SubmissionError
from pipeline.formatting import format_count
from pipeline.jackknife import estimate_improvement
from pipeline.metrics import METRICS, Metric
from pipeline.submission import blending, csv_io, provenance
from pipeline.submission.probabilities import SubmissionProbabilities
from pipeline.workspace import overwrite
from pipeline.workspace.paths import Workspace


def run(
    workspace: Workspace, csv_paths: list[Path], output_path: Path | None, weights_text: str | None
) -> None:
    """Average the probabilities of several files, and compare their out-of-fold scores."""
    if len(csv_paths) < 2:
        raise SubmissionError(f"Expected two or more submissions to blend, got {len(csv_paths)}.")
    weights = None if weights_text is None else _parse_weights(weights_text, len(csv_paths))
    params = workspace.load_params(allow_missing=True)
    output_path = output_path or workspace.submission_directory / "blend.csv"
    inputs = load_inputs(workspace, params, csv_paths)
    reserved_paths = [*csv_paths, *overwrite.list_predict_outputs(workspace)]
    overwrite.check_csv_output_path(
        workspace, params.data, output_path, "submission", reserved_paths
    )

    first_input, metric_name = inputs[0], params.validation.metric
    metric = METRICS[first_input.metric_name if metric_name == "auto" else metric_name]
    dataset = _load_shared_dataset(workspace, inputs)
    oof_indices = first_input.oof_indices[:0]
    if dataset:
        oof_indices = reduce(np.intersect1d, (item.oof_indices for item in inputs))
    oof_probabilities = np.array(
        [item.oof_probabilities[np.searchsorted(item.oof_indices, oof_indices)] for item in inputs]
    )
    blend = blending.create_fixed_blend(oof_probabilities, weights)
    if dataset and len(oof_indices):
        labels, groups = dataset.labels[oof_indices], dataset.groups[oof_indices]
        if weights is None:
            blend = blending.select_blend(oof_probabilities, labels, groups, metric)
        _print_scores(csv_paths, oof_probabilities, blend, labels, metric)
    else:
        reason = _explain_missing_scores(csv_paths, inputs, dataset)
        console.print_text(f"Cannot score the blend: {reason}.")
    console.print_text(_describe_weights(blend, weights is not None, bool(len(oof_indices))))

    test_probabilities = np.array([item.test_probabilities for item in inputs])
    probabilities = blending.apply_weights(test_probabilities, blend.weights)
    template, classes = first_input.template, first_input.record.train["classes"]
    csv_io.write_submission(output_path, template, classes, probabilities)
    input_records = [item.record for item in inputs]
    record = provenance.create_blend_record(output_path, input_records, blend.weights.tolist())
    provenance.write_record(output_path, record)
    entry = SubmissionProbabilities(
        record, template, metric.name, probabilities, oof_indices, blend.oof_probabilities
    )
    entry.add_to_archive(workspace.archive_directory)
    row_count = format_count(len(probabilities), "row")
    console.print_text(f"Wrote {output_path}: {row_count} of {record.test.file}.")


def _parse_weights(text: str, input_count: int) -> np.ndarray:
    """Parse --weights, and normalize them to a sum of 1."""
    with suppress(ValueError):
        weights = np.array(text.replace(",", " ").split(), float)
        if len(weights) == input_count and weights.min() >= 0 and 0 < weights.sum() < np.inf:
            return weights / weights.sum()
    raise ConfigError(
        f"--weights is {text!r}; expected {input_count} numbers with commas between them, one for "
        "each file, such as 2,1. None may be negative, and their sum must be positive.",
        "--weights",
    )


def _explain_missing_scores(
    csv_paths: list[Path], inputs: list[SubmissionProbabilities], dataset: Dataset | None
) -> str:
    for path, item in zip(csv_paths, inputs, strict=True):
        if not len(item.oof_indices):
            return f"{path} has no out-of-fold predictions"
    if dataset:
        return "these submissions share no out-of-fold row"
    return "these submissions do not all match the prepared dataset"


def _describe_weights(blend: blending.Blend, are_given: bool, is_scored: bool) -> str:
    if are_given:
        listed_weights = ", ".join(f"{weight:.3g}" for weight in blend.weights)
        return f"The weights are those of --weights, divided by their sum: {listed_weights}."
    if blend.is_fitted:
        return "The weights are fitted: they beat equal weights in cross-validation."
    if is_scored:
        return "The weights are equal: fitted weights did not win in cross-validation."
    return "The weights are equal. To change them, pass --weights."


def _load_shared_dataset(
    workspace: Workspace, inputs: list[SubmissionProbabilities]
) -> Dataset | None:
    """Return the prepared dataset if all inputs were trained on it with its groups."""
    with suppress(ArtifactError):
        dataset = Dataset.load(workspace.prepared_directory)
        digests = {(i.record.train["digest"], i.record.train.get("groups_digest")) for i in inputs}
        if digests == {(dataset.schema.digest, dataset.schema.groups_digest)}:
            return dataset
    return None


def _print_scores(
    csv_paths: list[Path],
    input_probabilities: np.ndarray,
    blend: blending.Blend,
    labels: np.ndarray,
    metric: Metric,
) -> None:
    scores = [metric.compute_score(probabilities, labels) for probabilities in input_probabilities]
    rows = [
        [path, f"{weight:.2f}", metric.format_score(score)]
        for path, weight, score in zip(csv_paths, blend.weights, scores, strict=True)
    ]
    blend_score = metric.compute_score(blend.oof_probabilities, labels)
    rows.append(["the blend", "", metric.format_score(blend_score)])
    console.print_text(f"On the same {len(labels):,} out-of-fold training rows:\n")
    console.print_table(["submission", "weight", metric.display_name], rows)

    best_index = int(np.argmax(metric.sign * np.array(scores)))
    best_probabilities = input_probabilities[best_index]
    improvement = estimate_improvement(metric, blend.oof_probabilities, best_probabilities, labels)
    difference, half_width = abs(improvement.value), improvement.compute_half_width()
    console.print_text(
        f"\nThe blend is {metric.format_score(difference)} "
        f"{'worse' if improvement.value < 0 else 'better'} than {csv_paths[best_index]}. "
        f"That is {'beyond' if difference > half_width else 'within'} noise: "
        f"the 95% interval has a half-width of {metric.format_score(half_width)}."
    )
