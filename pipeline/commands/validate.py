"""`pipeline validate`."""

from contextlib import suppress
from pathlib import Path

from pipeline import console
from pipeline.data.schema import Schema
from pipeline.ensemble.serialization import MANIFEST_FILE_NAME, read_manifest
from pipeline.errors import PipelineError, SubmissionError
from pipeline.formatting import format_count
from pipeline.submission import provenance
from pipeline.submission.csv_io import validate_submission
from pipeline.submission.provenance import Record
from pipeline.workspace.data_loader import INPUT_OPTION_SOURCE, DataLoader, PredictionInput
from pipeline.workspace.paths import Workspace


def run(workspace: Workspace, csv_path: Path, input_path: Path | None) -> None:
    """Check a submission against `input_path`, its record's input, or else the test set."""
    records: list[Record] = []
    if csv_path.is_file():
        records, _ = provenance.find_records(csv_path, workspace.submission_directory)
    input_path = input_path or find_recorded_input(workspace, csv_path, records)
    params = workspace.load_params(allow_missing=input_path is not None)
    with console.show_progress() as on_progress:
        loader = DataLoader(workspace, params.data, on_progress)
        schema = load_schema(loader, input_path)
        # The ids do not depend on the input checks, which `predict --as-is` may have skipped.
        unchecked_loader = loader.copy_with_input_checks(False)
        test_input = unchecked_loader.load_required_input(
            schema, input_path, params.validation.metric
        )
    validate_submission(csv_path, test_input.template, schema.classes)
    if records and not _matches_test_images(records, test_input, loader, schema, input_path):
        raise SubmissionError(
            f"{csv_path} was predicted for other images than {test_input.image_set.name} now "
            "holds. Run `dvc repro`, or pass its images with --input.",
            "--input",
        )
    row_count = format_count(len(test_input.template.row_indices), "row")
    console.print_text(f"{csv_path} is valid: {row_count} for {test_input.image_set.name}.")


def find_recorded_input(workspace: Workspace, csv_path: Path, records: list[Record]) -> Path | None:
    """Find the `predict --input` path that `csv_path` was written for. None means the test set."""
    if adjacent_record := provenance.read_record(provenance.get_record_path(csv_path)):
        records = [adjacent_record]
    if any(record.test.source != INPUT_OPTION_SOURCE for record in records):
        return None
    input_paths = (workspace.root / record.test.file for record in records)
    return next(filter(Path.exists, input_paths), None)


def load_schema(loader: DataLoader, input_path: Path | None) -> Schema:
    """Load the schema that `predict` uses, or the training data's if models/ does not apply."""
    model_directory = loader.workspace.model_directory
    if input_path and (model_directory / MANIFEST_FILE_NAME).exists():
        return read_manifest(model_directory).data
    data_schema = loader.load_schema()
    with suppress(PipelineError):
        model_schema = read_manifest(model_directory).data
        if model_schema.is_same_data(data_schema):
            return model_schema
    return data_schema


def _matches_test_images(
    records: list[Record],
    unchecked_input: PredictionInput,
    loader: DataLoader,
    schema: Schema,
    input_path: Path | None,
) -> bool:
    """Check that a record has the same files, or the same pixels with or without input checks."""
    pixel_digests = {record.test.digest for record in records}
    file_digests = {record.test.file_digest for record in records}
    if (
        unchecked_input.image_set.digest in pixel_digests
        or unchecked_input.hash_files() in file_digests
    ):
        return True
    with suppress(PipelineError):
        checked_input = loader.copy_with_input_checks(True).load_required_input(schema, input_path)
        return checked_input.image_set.digest in pixel_digests
    return False
