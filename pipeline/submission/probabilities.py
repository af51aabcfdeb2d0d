"""The archive of each submission's probabilities, keyed by the CSV's content for `blend`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from pipeline import files, npz
from pipeline.errors import OutputError, SubmissionError
from pipeline.submission.provenance import Record, read_matching_record
from pipeline.submission.template import Template

METADATA_ADAPTER = TypeAdapter(tuple[Record, Template, str])
DIGEST_PREFIX_LENGTH = 16  # in file names


@dataclass(frozen=True)
class SubmissionProbabilities:
    """A submission's test probabilities, and the out-of-fold probabilities that score it."""

    record: Record
    template: Template
    metric_name: str
    test_probabilities: np.ndarray  # (test row count, class_count)
    oof_indices: np.ndarray  # the training rows that have an out-of-fold prediction
    oof_probabilities: np.ndarray  # (len(oof_indices), class_count)

    def save(self, path: Path) -> None:
        """Write an .npz file whose bytes depend only on the fields."""
        metadata = METADATA_ADAPTER.dump_json((self.record, self.template, self.metric_name))
        npz.write_arrays(
            path,
            np.frombuffer(metadata, "uint8"),
            self.test_probabilities.astype("float32"),
            self.oof_indices,
            self.oof_probabilities.astype("float32"),
        )

    def add_to_archive(self, archive_directory: Path) -> None:
        """Save to the archive. Write errors are ignored, since only `blend` needs the entry."""
        with suppress(OutputError):
            self.save(archive_directory / _get_file_name(self.record))


def read_entry(path: Path) -> SubmissionProbabilities | None:
    """Read what `SubmissionProbabilities.save` wrote; None if missing, empty or corrupted."""
    with suppress(ValueError, TypeError):
        metadata, *arrays = npz.read_arrays(path)
        return SubmissionProbabilities(*METADATA_ADAPTER.validate_json(metadata.tobytes()), *arrays)
    return None


def archive_stage_output(stage_output: Path, archive_directory: Path) -> None:
    """Copy the predict stage's probabilities into the archive, unless it has a valid copy."""
    entry = read_entry(stage_output)
    if entry and not read_entry(archive_directory / _get_file_name(entry.record)):
        entry.add_to_archive(archive_directory)


def find_entries(
    csv_path: Path, stage_output: Path, archive_directory: Path
) -> list[SubmissionProbabilities]:
    """Find the distinct probabilities that produced a CSV with the content of `csv_path`.

    Several ensembles can write identical labels. The record beside `csv_path` selects one. Without
    it, all are returned in an order that their content determines: most members first, blends last.

    Raises:
        SubmissionError: If there are none.
    """
    if not csv_path.is_file():
        raise SubmissionError(f"There is no file {csv_path}.")
    sha256 = files.compute_sha256(csv_path.read_bytes())
    archived_paths = sorted(archive_directory.glob(f"{sha256[:DIGEST_PREFIX_LENGTH]}-*.npz"))
    candidates = map(read_entry, [stage_output, *archived_paths])
    entries = [entry for entry in candidates if entry and entry.record.sha256 == sha256]
    if adjacent_record := read_matching_record(csv_path):
        entries = [entry for entry in entries if entry.record == adjacent_record][:1]
    if not entries:
        raise SubmissionError(
            f"{archive_directory} has no probabilities for {csv_path}. Only an unedited "
            "submission that `predict` or `blend` wrote in this workspace, or that was pulled "
            f"together with {stage_output.name}, can be blended. Any other file must hold "
            "ids and class probabilities."
        )
    entries_by_digest: dict[str, SubmissionProbabilities] = {}
    for entry in sorted(entries, key=_get_sort_key):
        entries_by_digest.setdefault(_hash_probabilities(entry), entry)
    return list(entries_by_digest.values())


def _get_sort_key(entry: SubmissionProbabilities) -> tuple[bool, bool, int, str, str]:
    record = entry.record
    # A blend can reproduce the labels of its input, and must not replace that input next time.
    is_blend = "blend" in record.params
    # Entries of release 0.3.0 have no file_digest, and may hold uncalibrated probabilities.
    is_legacy = record.test.file_digest is None
    member_count = len(record.members)
    return is_blend, is_legacy, -member_count, _hash_probabilities(entry), _get_file_name(record)


def _hash_probabilities(entry: SubmissionProbabilities) -> str:
    content = entry.test_probabilities.tobytes() + entry.oof_probabilities.tobytes()
    return files.compute_sha256(content)


def _get_file_name(record: Record) -> str:
    record_digest = files.compute_sha256(record.model_dump_json().encode())
    return f"{record.sha256[:DIGEST_PREFIX_LENGTH]}-{record_digest[:DIGEST_PREFIX_LENGTH]}.npz"
