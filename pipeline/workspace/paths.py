"""Finding the workspace, the paths of its files, and loading its params."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.config import yaml_io
from pipeline.config.params import Params
from pipeline.errors import ConfigError
from pipeline.fingerprint import PACKAGE_DIRECTORY
from pipeline.network.architecture import parse_architecture

# What `pipeline init` copies from: the wheel's copies of the repository's files, or the checkout.
_WHEEL_TEMPLATE = PACKAGE_DIRECTORY / "template"
TEMPLATE_DIRECTORY = _WHEEL_TEMPLATE if _WHEEL_TEMPLATE.is_dir() else PACKAGE_DIRECTORY.parent


class _WorkspacePath:
    """A descriptor that joins a relative path to the workspace's root."""

    def __init__(self, relative_path: str) -> None:
        self.relative_path = relative_path

    def __get__(self, workspace: "Workspace", owner: type) -> Path:
        return workspace.root / self.relative_path


@dataclass(frozen=True)
class Workspace:
    """A directory with params.yaml, dvc.yaml, the data and the stages' outputs."""

    root: Path

    params_file = _WorkspacePath("params.yaml")
    dvc_file = _WorkspacePath("dvc.yaml")
    lock_file = _WorkspacePath("dvc.lock")
    raw_directory = _WorkspacePath("data/raw")
    derived_directory = _WorkspacePath("derived")
    source_file = _WorkspacePath("derived/source.txt")
    watched_directory = _WorkspacePath("derived/watched")
    fetched_directory = _WorkspacePath("derived/fetched")
    prepared_directory = _WorkspacePath("derived/prepared")
    model_directory = _WorkspacePath("models")
    submission_directory = _WorkspacePath("submissions")
    submission_file = _WorkspacePath("submissions/submission.csv")
    probabilities_file = _WorkspacePath("submissions/submission.probabilities.npz")
    score_directory = _WorkspacePath("submissions/scores")
    report_directory = _WorkspacePath("reports")
    plan_file = _WorkspacePath("reports/plan.yaml")
    study_directory = _WorkspacePath("studies")

    @classmethod
    def find_current(cls) -> Self:
        """Return the working directory if it has a params.yaml, or else the nearest workspace."""
        if Path("params.yaml").exists():
            return cls(Path())
        current = Path.cwd()
        root = next(filter(_is_workspace_root, [current, *current.parents]), current)
        return cls(Path(os.path.relpath(root)))

    @property
    def main(self) -> "Workspace":
        """The original of an experiment's temporary copy, and otherwise this workspace."""
        return Workspace(Path(os.environ.get("DVC_ROOT", self.root)))

    @property
    def cache_directory(self) -> Path:
        """The directory of the ResultCache, which experiments share."""
        return self.main.root / ".store"

    @property
    def archive_directory(self) -> Path:
        """The archive of submissions' probabilities. Unlike the cache, it cannot be recomputed."""
        return self.main.submission_directory / ".probabilities"

    def check_params_file(self) -> None:
        """Raise ConfigError if there is no params.yaml."""
        if not self.params_file.exists():
            raise ConfigError(
                "There is no params.yaml here. Change to a workspace, or create one with "
                "`pipeline init DIR`."
            )

    def load_params(self, allow_missing: bool = False) -> Params:
        """Read and validate params.yaml. With `allow_missing`, no file means the defaults."""
        if allow_missing and not self.params_file.exists():
            return Params()
        self.check_params_file()
        params = Params().apply_overrides(yaml_io.read_yaml(self.params_file), self.params_file)
        for model_config in params.list_model_configs():
            parse_architecture(model_config)
        return params


def _is_workspace_root(directory: Path) -> bool:
    """Check for files of this package, because other DVC projects have a params.yaml too."""
    dvc_file = directory / "dvc.yaml"
    has_stages = dvc_file.is_file() and b"python -m pipeline train" in dvc_file.read_bytes()
    return has_stages or (directory / "models/training-images.npy").is_file()
