"""The checks around a command's work when DVC runs it as a stage."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.config import yaml_io
from pipeline.config.params import Params
from pipeline.errors import ArtifactError
from pipeline.workspace import dependencies, dvc_process, upgrade
from pipeline.workspace.paths import Workspace


@contextmanager
def guard_stage(workspace: Workspace, allow_missing_params: bool = False) -> Iterator[Params]:
    """Yield the validated params. Under DVC, fail if the stage's inputs change within the block.

    DVC hashes the inputs after the stage, so it would record edited values as the ones used.
    """
    stage_address = os.environ.get("DVC_STAGE")
    if not stage_address:
        yield workspace.load_params(allow_missing_params)
        return
    dvc_process.exit_with_dvc(workspace.root)
    upgrade.check_dvc_yaml(workspace, stage_address)
    params = workspace.load_params()
    inputs_before = _read_stage_inputs(workspace, params, stage_address)
    yield params
    inputs_after = _read_stage_inputs(workspace, workspace.load_params(), stage_address)
    for name in sorted(inputs_before | inputs_after):
        if inputs_before.get(name) != inputs_after.get(name):
            parameter = name if name in params.values else None  # Otherwise it is a file path.
            message = f"{name} changed while stage {stage_address} was running."
            raise ArtifactError(message, parameter)


def _read_stage_inputs(
    workspace: Workspace, params: Params, stage_address: str
) -> dict[str, object]:
    """Return the values of a stage's params, and the size and mtime of its dependency files.

    Args:
        workspace: The workspace in which the stage runs.
        params: The current params.
        stage_address: Such as `train` or `studies/dvc.yaml:study@depth`.
    """
    stage_name, _, foreach_item = stage_address.rpartition(":")[2].partition("@")
    dvc_file = workspace.study_directory / "dvc.yaml" if foreach_item else workspace.dvc_file
    stages = yaml_io.read_yaml(dvc_file).get("stages", {}) if dvc_file.exists() else {}
    definition = stages.get(stage_name, {})
    definition = definition.get("do", definition)

    prefixes = tuple(f"{name}." for name in definition.get("params", []))
    inputs = {
        name: value for name, value in params.values.items() if f"{name}.".startswith(prefixes)
    }
    for dependency in definition.get("deps", []):
        dependency_path = workspace.root / dependency.replace("${item}", foreach_item)
        if dependency_path.parent == workspace.watched_directory:
            _check_watched_file(workspace, params, dependency_path)
        for path in [dependency_path, *dependency_path.rglob("*")]:
            if path.is_file() and "__pycache__" not in path.parts:
                status = path.stat()
                inputs[str(path)] = status.st_size, status.st_mtime_ns
    return inputs


def _check_watched_file(workspace: Workspace, params: Params, path: Path) -> None:
    if path.read_text("utf-8") != dependencies.describe_dependency(workspace, params, path.stem):
        subject = "code" if path.stem in dependencies.CODE_DEPENDENCIES else "data"
        raise ArtifactError(
            f"{path} is stale: the {subject} has changed since `watch` ran. "
            "The option --single-item skips `watch`."
        )
