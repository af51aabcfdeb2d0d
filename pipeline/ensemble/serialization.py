"""Saving and loading a `models/` directory: the members' files, and a manifest that lists them."""

import io
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from pipeline import files
from pipeline.config.params import Params, Plan
from pipeline.data.schema import Schema
from pipeline.ensemble.ensemble import Ensemble, Member
from pipeline.ensemble.migrations import migrate_manifest
from pipeline.errors import ArtifactError, ConfigError, PipelineError
from pipeline.network.runtime import Runtime
from pipeline.training.job import HistoryEntry, MemberConfig, TrainingRun

FORMAT_VERSION = 2
MANIFEST_FILE_NAME = "manifest.json"
IMAGE_HASHES_FILE_NAME = "training-images.npy"


class MemberEntry(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """One item of a manifest's `members`. Its keys are the field names, or their aliases."""

    runtime: Runtime
    seconds: float
    history: list[HistoryEntry]
    model_file: Annotated[str, Field(alias="file")]
    validation_probabilities_file: Annotated[str, Field(alias="held_out_file")]
    validation_indices_file: Annotated[str | None, Field(alias="left_out_file")]
    fingerprint: str
    seed: int
    fold: int | None
    config: Annotated[MemberConfig, Field(alias="recipe")]
    pseudo_label_count: Annotated[int, Field(alias="pseudo_labels")]


class Manifest(BaseModel, frozen=True):
    """The content of manifest.json. Renaming a field changes the stored format."""

    format: Literal[2] = 2
    params: dict[str, dict[str, Any]]
    plan: Plan
    temperature: float
    members: list[MemberEntry]
    sha256: dict[str, str]  # of every other file, by name
    data: Schema
    data_params: dict[str, Any]


def save_ensemble(ensemble: Ensemble, directory: Path) -> None:
    """Write `ensemble` to `directory`, replacing the ensemble there and keeping all other files.

    Raises:
        OutputError: If a file to be written exists and is not part of a saved ensemble.
    """
    contents = {IMAGE_HASHES_FILE_NAME: _serialize_array(ensemble.training_image_hashes)}
    entries = []
    for index, member in enumerate(ensemble.members):
        entry = _create_member_entry(index, member)
        entries.append(entry)
        contents[entry.model_file] = member.model_bytes
        probability_bytes = _serialize_array(member.validation_probabilities)
        contents[entry.validation_probabilities_file] = probability_bytes
        if entry.validation_indices_file and member.validation_indices is not None:
            contents[entry.validation_indices_file] = _serialize_array(member.validation_indices)
    manifest = Manifest(
        params=ensemble.param_sections,
        plan=ensemble.plan,
        temperature=ensemble.temperature,
        members=entries,
        sha256={name: files.compute_sha256(content) for name, content in contents.items()},
        data=ensemble.schema,
        data_params=ensemble.data_params,
    )
    contents[MANIFEST_FILE_NAME] = json.dumps(manifest.model_dump(), indent=2).encode() + b"\n"

    managed_names = _list_managed_files(directory)
    for path in (directory / name for name in contents):
        files.check_overwrite(path, path.suffix, lambda existing: existing.name in managed_names)
    with ExitStack() as stack:  # No file is renamed into place until all are written.
        for name, content in contents.items():
            stack.enter_context(files.replace_atomically(directory / name)).write_bytes(content)
    for name in managed_names - contents.keys():
        (directory / name).unlink(missing_ok=True)


def load_ensemble(directory: Path) -> Ensemble:
    """Read an ensemble of any released format, and verify each file's checksum.

    Raises:
        ArtifactError: If a file is missing or corrupted.
    """
    manifest = read_manifest(directory)

    def read_file(name: str) -> bytes:
        path = directory / Path(name).name
        if not path.is_file():
            raise ArtifactError(f"{path} is missing.")
        content = path.read_bytes()
        if files.compute_sha256(content) != manifest.sha256.get(name):
            raise ArtifactError(f"{path} is corrupted: its SHA-256 is not that in the manifest.")
        return content

    def read_array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(read_file(name)))

    members = []
    for entry in manifest.members:
        indices_file = entry.validation_indices_file
        member = Member(
            config=entry.config,
            seed=entry.seed,
            fold=entry.fold,
            fingerprint=entry.fingerprint,
            run=TrainingRun(runtime=entry.runtime, seconds=entry.seconds, history=entry.history),
            model_bytes=read_file(entry.model_file),
            validation_indices=read_array(indices_file) if indices_file else None,
            validation_probabilities=read_array(entry.validation_probabilities_file),
            pseudo_label_count=entry.pseudo_label_count,
        )
        members.append(member)
    stored_params = manifest.params | manifest.data_params
    return Ensemble(
        members=members,
        schema=manifest.data,
        training_image_hashes=read_array(IMAGE_HASHES_FILE_NAME),
        params=Params().apply_overrides(stored_params, directory / MANIFEST_FILE_NAME),
        plan=manifest.plan,
        temperature=manifest.temperature,
    )


def read_manifest(directory: Path) -> Manifest:
    """Read and migrate the manifest in `directory`.

    Raises:
        ArtifactError: If it is missing or corrupted.
        ConfigError: If a newer release wrote it.
    """
    path = directory / MANIFEST_FILE_NAME
    if not path.exists():
        raise ArtifactError(f"There is no trained ensemble in {directory}: {path} is missing.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT_VERSION:
            return Manifest.model_validate(migrate_manifest(content))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ArtifactError(f"{path} is corrupted.") from None
    raise ConfigError(
        f"{path} has format {content['format']} from a newer release; this one reads up to "
        f"format {FORMAT_VERSION}. Upgrade this package."
    )


def get_member_stem(index: int) -> str:
    """Return the name of a member's files without their extensions."""
    return f"member-{index:02}"


def _create_member_entry(index: int, member: Member) -> MemberEntry:
    stem = get_member_stem(index)
    has_indices = member.validation_indices is not None
    return MemberEntry(
        runtime=member.run.runtime,
        seconds=member.run.seconds,
        history=member.run.history,
        model_file=f"{stem}.keras",
        validation_probabilities_file=f"{stem}.held-out.npy",
        validation_indices_file=f"{stem}.left-out.npy" if has_indices else None,
        fingerprint=member.fingerprint,
        seed=member.seed,
        fold=member.fold,
        config=member.config,
        pseudo_label_count=member.pseudo_label_count,
    )


def _list_managed_files(directory: Path) -> set[str]:
    """Return the file names of the ensemble that `directory` holds, if any."""
    try:
        return {MANIFEST_FILE_NAME, *(Path(name).name for name in read_manifest(directory).sha256)}
    except PipelineError:
        return set()


def _serialize_array(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
