"""NAME.record.json beside NAME.csv: what produced the file, and its digest to detect edits."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pipeline import files
from pipeline.ensemble.ensemble import Ensemble, Member
from pipeline.ensemble.serialization import get_member_stem

RECORD_SUFFIX = ".record.json"
# of Schema. The records of release 0.3.0 have no groups_digest.
TRAINING_SET_FIELDS = {"source", "file", "row_count", "digest", "classes", "groups_digest"}

OutputType = Literal["submission", "probabilities"]


class InputRecord(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The images that a CSV file holds predictions for. The aliases are the stored keys."""

    file: str  # relative to the workspace
    source: str
    row_count: Annotated[int, Field(alias="rows")]
    digest: str  # of the preprocessed pixels
    training_image_count: Annotated[int, Field(alias="seen_in_training")]
    file_digest: str | None = None  # of the files before preprocessing; None in release 0.3.0


class Record(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The content of a record file. Renaming a field or an alias changes the stored format."""

    output_type: Annotated[OutputType, Field(alias="kind")] = "submission"
    sha256: str  # of the CSV file
    params: dict[str, dict[str, Any]]
    train: dict[str, Any]  # the TRAINING_SET_FIELDS of the schema
    test: InputRecord
    members: list[dict[str, Any]]


def create_ensemble_record(
    csv_path: Path,
    output_type: OutputType,
    ensemble: Ensemble,
    members: Sequence[Member],
    test: InputRecord,
) -> Record:
    """Describe the existing file `csv_path`, which `members`, a prefix of `ensemble`, wrote."""
    member_entries = [
        {
            "file": f"{get_member_stem(index)}.keras",
            "fingerprint": member.fingerprint,
            "seed": member.seed,
            "fold": member.fold,
            "excluded_rows": len(ensemble.schema.excluded),
            "pseudo_labels": member.pseudo_label_count,
            "runtime": member.run.runtime.model_dump(),
        }
        for index, member in enumerate(members)
    ]
    return Record(
        output_type=output_type,
        sha256=files.compute_sha256(csv_path.read_bytes()),
        params=ensemble.param_sections,
        train=ensemble.schema.model_dump(include=TRAINING_SET_FIELDS),
        test=test,
        members=member_entries,
    )


def create_blend_record(csv_path: Path, inputs: list[Record], weights: list[float]) -> Record:
    """Describe an existing blend, with the datasets of the input that has the largest leak."""
    worst_input = max(inputs, key=lambda record: record.test.training_image_count)
    return Record(
        sha256=files.compute_sha256(csv_path.read_bytes()),
        params={"blend": {"weights": weights, "parts": [record.params for record in inputs]}},
        train=worst_input.train,
        test=worst_input.test,
        members=[member for record in inputs for member in record.members],
    )


def get_record_path(csv_path: Path) -> Path:
    """Return the path of the record beside `csv_path`."""
    return csv_path.with_suffix(RECORD_SUFFIX)


def write_record(csv_path: Path, record: Record) -> None:
    """Write `record` beside `csv_path`."""
    files.write_json(get_record_path(csv_path), record.model_dump())


def read_record(record_path: Path) -> Record | None:
    """Read a record file, or return None if it is missing or is not a record."""
    with suppress(ValueError, OSError):
        return Record.model_validate_json(record_path.read_bytes())
    return None


def read_matching_record(csv_path: Path) -> Record | None:
    """Return the record beside `csv_path`, unless there is none or the file has been edited."""
    record = read_record(get_record_path(csv_path))
    is_unedited = record and record.sha256 == files.compute_sha256(csv_path.read_bytes())
    return record if is_unedited else None


def is_unmodified_output(output_type: OutputType, csv_path: Path) -> bool:
    """Return whether the record beside `csv_path` has its digest and `output_type`."""
    record = read_matching_record(csv_path)
    return record is not None and record.output_type == output_type


def find_records(csv_path: Path, directory: Path) -> tuple[list[Record], Record | None]:
    """Find the records that apply to a submission, even if it was renamed or edited.

    Returns:
        The record beside `csv_path` and those in `directory` with its digest; and the first of
        them with its digest, which is None if the file was edited.
    """
    sha256 = files.compute_sha256(csv_path.read_bytes())
    adjacent_path = get_record_path(csv_path)
    records = []
    for path in [adjacent_path, *sorted(directory.glob(f"*{RECORD_SUFFIX}"))]:
        record = read_record(path)
        if record and (path == adjacent_path or record.sha256 == sha256):
            records.append(record)
    return records, next((record for record in records if record.sha256 == sha256), None)
