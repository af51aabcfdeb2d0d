"""The inputs of `pipeline blend`: earlier submissions, and any CSV files of probabilities."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline import console, files
from pipeline.commands import validate
from pipeline.config.params import Params
from pipeline.data.layout import SampleSubmission
from pipeline.errors import SubmissionError
from pipeline.formatting import format_count
from pipeline.submission import external, provenance
from pipeline.submission.probabilities import SubmissionProbabilities, find_entries
from pipeline.submission.provenance import InputRecord, Record
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.paths import Workspace


def load_inputs(
    workspace: Workspace, params: Params, csv_paths: list[Path]
) -> list[SubmissionProbabilities]:
    """Load each file's probabilities. Only earlier submissions have out-of-fold predictions.

    Raises:
        SubmissionError: If a file has no probabilities, or the files are for different test sets.
    """
    items = [_load_submission_or_table(workspace, path) for path in csv_paths]
    reference = next((item for item in items if isinstance(item, SubmissionProbabilities)), None)
    reference = reference or _describe_test_set(workspace, params, csv_paths)
    inputs = [
        item if isinstance(item, SubmissionProbabilities) else _convert_table(item, path, reference)
        for item, path in zip(items, csv_paths, strict=True)
    ]
    for path, other in zip(csv_paths, inputs, strict=True):
        is_equal_by_property = {
            "test images": other.record.test.digest == inputs[0].record.test.digest,
            "classes": other.record.train["classes"] == inputs[0].record.train["classes"],
            "header and ids": other.template == inputs[0].template,
        }
        for name, is_equal in is_equal_by_property.items():
            if not is_equal:
                raise SubmissionError(f"{csv_paths[0]} and {path} do not have the same {name}.")
    return inputs


def _load_submission_or_table(
    workspace: Workspace, csv_path: Path
) -> SubmissionProbabilities | SampleSubmission:
    try:
        entries = find_entries(csv_path, workspace.probabilities_file, workspace.archive_directory)
    except SubmissionError:
        if csv_path.is_file() and (table := external.read_probability_table(csv_path)):
            return table
        raise
    if len(entries) > 1 and (members := entries[0].record.members):
        console.print_text(
            f"{csv_path} has no record, and {len(entries)} ensembles wrote identical CSV files. "
            f"Using the one with {format_count(len(members), 'member')} (first seed "
            f"{members[0]['seed']}, fingerprint {members[0]['fingerprint'][:8]}). "
            f"To select another, copy its record to {provenance.get_record_path(csv_path)}."
        )
    return entries[0]


def _convert_table(
    table: SampleSubmission, csv_path: Path, reference: SubmissionProbabilities
) -> SubmissionProbabilities:
    sha256 = files.compute_sha256(csv_path.read_bytes())
    record = provenance.read_matching_record(csv_path) or Record(
        sha256=sha256,
        params={"external": {"file": csv_path.name, "sha256": sha256}},
        train=reference.record.train,
        test=reference.record.test,
        members=[],
    )
    classes = reference.record.train["classes"]
    return replace(
        reference,
        record=record,
        test_probabilities=external.align_probabilities(table, reference.template, classes),
        oof_indices=reference.oof_indices[:0],
        oof_probabilities=reference.oof_probabilities[:0],
    )


def _describe_test_set(
    workspace: Workspace, params: Params, csv_paths: list[Path]
) -> SubmissionProbabilities:
    """Return the template and the record of the test set, with no probabilities."""
    records = list(filter(None, map(provenance.read_matching_record, csv_paths)))
    input_path = validate.find_recorded_input(workspace, csv_paths[0], records)
    with console.show_progress() as on_progress:
        loader = DataLoader(workspace, params.data, on_progress)
        schema = validate.load_schema(loader, input_path)
        test_input = loader.load_required_input(schema, input_path, params.validation.metric)
    test = InputRecord(
        file=test_input.image_set.name,
        source=test_input.source,
        row_count=len(test_input.image_set.images),
        digest=test_input.image_set.digest,
        training_image_count=0,
        file_digest=test_input.hash_files(),
    )
    record = Record(
        sha256="",
        params={},
        train=schema.model_dump(include=provenance.TRAINING_SET_FIELDS),
        test=records[0].test if records else test,
        members=[],
    )
    no_rows = np.empty((0, len(schema.classes)), "float32")
    return SubmissionProbabilities(
        record, test_input.template, schema.metric, no_rows, np.empty(0, int), no_rows
    )
