"""Reading dvc.lock."""

from typing import Any, Literal

from pipeline.config import yaml_io
from pipeline.workspace.paths import Workspace

LockedStages = dict[str, dict[str, Any]]


def read_stages(workspace: Workspace) -> LockedStages:
    """Return the entries of dvc.lock by stage name, or an empty dict if the file is missing."""
    path = workspace.lock_file
    return yaml_io.read_yaml(path).get("stages", {}) if path.is_file() else {}


def get_hashes(
    stages: LockedStages, stage_name: str, section: Literal["deps", "outs"]
) -> dict[str, str | None]:
    """Return the MD5 hash of each of a stage's deps or outs, by path."""
    entries = stages.get(stage_name, {}).get(section, [])
    return {entry["path"]: entry.get("md5") for entry in entries}
