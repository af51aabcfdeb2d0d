"""Checking that a command's output overwrites no input, stage output or user file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pipeline import files
from pipeline.config.schema import DataConfig
from pipeline.data import listing
from pipeline.errors import OutputError, PipelineError
from pipeline.submission import provenance
from pipeline.workspace import data_source
from pipeline.workspace.paths import Workspace


def check_output_path(
    workspace: Workspace,
    data_config: DataConfig,
    path: Path,
    suffix: str,
    is_replaceable: Callable[[Path], bool],
    reserved_paths: Sequence[Path | None] = (),
) -> None:
    """Run `files.check_overwrite`, and check that `path` is in no protected location.

    The protected locations are data/, models/, derived/, the data source with the targets of its
    links, and `reserved_paths`.

    Raises:
        OutputError: If `path` must not be written.
    """
    protected_paths = [
        workspace.raw_directory.parent,
        workspace.model_directory,
        workspace.derived_directory,
        *filter(None, reserved_paths),
        *_list_source_paths(workspace, data_config),
    ]
    for protected_path in protected_paths:
        if _resolve_path(path).is_relative_to(_resolve_path(protected_path)):
            raise OutputError(
                f"Will not write {path}: {protected_path} is in use as an input or as a stage's "
                "output. Choose another path."
            )
    files.check_overwrite(path, suffix, is_replaceable)


def check_csv_output_path(
    workspace: Workspace,
    data_config: DataConfig,
    path: Path,
    output_type: provenance.OutputType,
    reserved_paths: Sequence[Path | None],
) -> None:
    """Run `check_output_path` for a CSV file and for the record beside it."""
    check_path = partial(check_output_path, workspace, data_config, reserved_paths=reserved_paths)
    check_path(path, ".csv", partial(provenance.is_unmodified_output, output_type))
    record_path = provenance.get_record_path(path)
    check_path(record_path, ".json", lambda existing: provenance.read_record(existing) is not None)


def list_predict_outputs(workspace: Workspace) -> list[Path]:
    """List the outs of the predict stage, which no other command may write."""
    csv_path = workspace.submission_file
    return [csv_path, provenance.get_record_path(csv_path), workspace.probabilities_file]


def is_same_path(first: Path, second: Path) -> bool:
    """Return whether two paths name the same location, which need not exist."""
    return _resolve_path(first) == _resolve_path(second)


def _list_source_paths(workspace: Workspace, data_config: DataConfig) -> list[Path]:
    """List data/raw/, the source's directory, and the links in them, which may point anywhere."""
    directories = {workspace.raw_directory}
    with suppress(PipelineError):
        source = data_source.resolve_source(workspace, data_config)
        directories.add(data_source.get_source_directory(workspace, source))
    paths = list(directories)
    for directory in directories:
        for subdirectory, file_paths in listing.walk_directory(directory):
            paths += map(Path, filter(os.path.islink, (subdirectory, *file_paths)))
    return paths


def _resolve_path(path: Path) -> Path:
    return Path(os.path.normcase(os.path.realpath(path)))
