"""Terminating a stage when the DVC process that launched it is killed."""

import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pipeline.errors import ArtifactError

POLL_INTERVAL_SECONDS = 0.5
LOCK_READ_ATTEMPTS = 5
LOCK_RETRY_SECONDS = 0.05


def exit_with_dvc(root: Path) -> None:
    """In a DVC stage, raise if DVC has already exited, and otherwise exit as soon as it does.

    The parent process cannot identify DVC: after an early kill it is init or a subreaper. DVC
    records its pid in .dvc/tmp/rwlock before it starts a stage, and a live DVC is an ancestor.
    """
    if not (os.environ.get("DVC_STAGE") and os.environ.get("DVC_ROOT")):
        return
    ancestor_pids = _list_ancestor_pids()
    lock_pids = _read_lock_pids(root)
    if lock_pids is None:  # Without a readable lock file, the parent is the best estimate.
        lock_pids = {os.getppid()}
    dvc_pid = next((pid for pid in ancestor_pids if pid in lock_pids), None)
    if dvc_pid is None:
        stage_name = os.environ["DVC_STAGE"]
        raise ArtifactError(f"The DVC process that launched stage {stage_name} has exited.")
    threading.Thread(target=_exit_when_orphaned, args=(dvc_pid,), daemon=True).start()


def _read_lock_pids(root: Path) -> set[int] | None:
    """Return the pids that hold a DVC read or write lock, or None if no lock file is readable."""
    root = root.resolve()
    # An experiment's copy has its own lock file, while DVC_ROOT names the main workspace.
    repository_roots = [path for path in (root, *root.parents) if (path / ".dvc").is_dir()][:1]
    repository_roots.append(Path(os.environ["DVC_ROOT"]))
    lock_files = [path / ".dvc/tmp/rwlock" for path in repository_roots]
    lock_files = [path for path in lock_files if path.is_file()]
    if not lock_files:
        return None
    for _ in range(LOCK_READ_ATTEMPTS):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            return {pid for path in lock_files for pid in _parse_lock_file(path)}
        time.sleep(LOCK_RETRY_SECONDS)  # Another DVC process may be rewriting the file.
    return None


def _parse_lock_file(path: Path) -> list[int]:
    locks = json.loads(path.read_bytes())
    readers = [reader for entries in locks.get("read", {}).values() for reader in entries]
    return [holder["pid"] for holder in (*readers, *locks.get("write", {}).values())]


def _list_ancestor_pids() -> list[int]:
    """Return the pids of the parent, the grandparent and so on."""
    pids = []
    process = psutil.Process()
    with suppress(psutil.Error):  # An ancestor may exit during the traversal, or be inaccessible.
        while process := process.parent():
            pids.append(process.pid)
    return pids


def _exit_when_orphaned(dvc_pid: int) -> None:
    while dvc_pid in _list_ancestor_pids():
        time.sleep(POLL_INTERVAL_SECONDS)
    os._exit(1)
