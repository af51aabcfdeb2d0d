"""Rejecting the dvc.yaml of releases before 0.3.0, whose stages do not depend on the code."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.config import yaml_io
from pipeline.errors import ConfigError
from pipeline.workspace import lockfile
from pipeline.workspace.paths import Workspace


def check_dvc_yaml(workspace: Workspace, stage_name: str) -> None:
    """Raise with the upgrade step if dvc.yaml is outdated, after restoring the stage's outs.

    That dvc.yaml has no stage that always runs. After an edit to a training param DVC skips `fetch`
    and `prepare`, and deletes models/ before any code of this package runs.
    """
    path = workspace.dvc_file
    stage_names = set(yaml_io.read_yaml(path).get("stages", {})) if path.is_file() else set()
    if not {"fetch", "prepare", "train"} <= stage_names or {"watch", "plan"} & stage_names:
        return
    _restore_outs(workspace, stage_name)
    raise ConfigError(
        "dvc.yaml is from release 0.2.0 or earlier: it has no `watch` or `plan` stage. To upgrade, "
        "delete dvc.yaml and studies/dvc.yaml, and run `pipeline init .`. "
        "That keeps params.yaml, models/ and your data."
    )


def _restore_outs(workspace: Workspace, stage_name: str) -> None:
    """Copy deleted outs from DVC's cache. `dvc checkout` is locked out while the stage runs."""
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    for out in lockfile.get_hashes(lockfile.read_stages(workspace), stage_name, "outs"):
        destination = workspace.root / out
        if destination.exists():
            continue
        with (
            suppress(DvcException, OSError),  # The out may be absent from the cache.
            TemporaryDirectory(prefix=".partial-", dir=workspace.root) as temporary_directory,
        ):
            temporary_path = Path(temporary_directory, destination.name)
            DVCFileSystem(str(workspace.root)).get(out, str(temporary_path), recursive=True)
            temporary_path.replace(destination)
