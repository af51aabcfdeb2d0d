"""`pipeline submit`."""

from contextlib import suppress
from pathlib import Path

from pipeline import console
from pipeline.commands import validate
from pipeline.data.schema import Schema
from pipeline.errors import ConfigError, PipelineError, SubmissionError
from pipeline.formatting import format_count
from pipeline.submission import provenance, upload
from pipeline.workspace.data_loader import DataLoader, PredictionInput
from pipeline.workspace.paths import Workspace


def run(
    workspace: Workspace, csv_path: Path | None, message: str | None, competition: str | None
) -> None:
    """Check a submission for leaks and errors, upload it, and print its public score."""
    csv_path = csv_path or workspace.submission_file
    if not csv_path.is_file():
        raise SubmissionError(
            f"There is no file {csv_path}. Run `dvc repro` first, or pass another file."
        )
    records, exact_record = provenance.find_records(csv_path, workspace.submission_directory)
    for record in records:
        upload.check_leak(csv_path, record)
    input_path = validate.find_recorded_input(workspace, csv_path, records)
    validate.run(workspace, csv_path, input_path)
    competition = competition or _infer_competition(workspace, input_path)
    if not records:
        console.print_text(f"{csv_path} has no record of its members, so it may be a leak.")
    if not message:
        message = csv_path.name
        if exact_record:
            message = f"Ensemble of {format_count(len(exact_record.members), 'network')}"
    public_score, score_path = upload.upload_submission(
        csv_path, exact_record, competition, message, workspace.score_directory
    )
    console.print_text(f"Public score: {public_score or 'not shown'} (saved in {score_path})")


def print_history(workspace: Workspace, competition: str | None) -> None:
    """Print the user's submissions to a competition, with their scores."""
    competition = competition or _infer_competition(workspace, None)
    rows = [
        [
            submission.ref,
            str(submission.date or "")[: len("YYYY-MM-DD HH:MM")],
            submission.file_name,
            submission.status.name,
            submission.public_score,
            submission.description,
        ]
        for submission in upload.list_submissions(competition)
    ]
    if rows:
        console.print_table(["ref", "date", "file", "status", "public score", "message"], rows)
    else:
        console.print_text(f"No submissions to {competition} yet.")


def _infer_competition(workspace: Workspace, input_path: Path | None) -> str:
    """Return the competition only if it is certain, because a submission uses quota."""
    data_config = workspace.load_params().data
    if data_config.source.startswith("kaggle:") and "/" not in data_config.source:
        return data_config.source.removeprefix("kaggle:")
    with suppress(PipelineError):
        loader = DataLoader(workspace, data_config)
        schema = loader.load_schema()
        if _is_digit_recognizer(schema, loader.load_required_input(schema, input_path)):
            return "digit-recognizer"
    raise ConfigError(
        "The data is not Digit Recognizer's, so the competition is unknown. "
        "Pass --competition NAME, as in kaggle.com/competitions/NAME.",
        "--competition",
    )


def _is_digit_recognizer(schema: Schema, test_input: PredictionInput) -> bool:
    return (
        (schema.row_count, len(test_input.image_set.images)) == (42_000, 28_000)
        and schema.shape == (28, 28, 1)
        and schema.classes == list("0123456789")
        and test_input.template.header == ["ImageId", "Label"]
    )
