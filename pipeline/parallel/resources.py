"""The cores, memory and GPUs that this process may use."""

import functools
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

NVIDIA_SMI_TIMEOUT_SECONDS = 20


def count_cores() -> int:
    """Return the number of usable cores, respecting CPU affinity and container quotas."""
    import joblib

    return joblib.cpu_count()


def get_joblib_core_limit() -> int | None:
    """Return the cores of the joblib job that runs this thread, or None outside a parallel job.

    The loky backend exports `cores // n_jobs` to its processes as OMP_NUM_THREADS. The threading
    and multiprocessing backends do not tell a job how many others run, so it gets one core.
    """
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend()
    if not backend.nesting_level:
        return None
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    if thread_limit.isdecimal() and threading.current_thread() is threading.main_thread():
        return max(1, min(int(thread_limit), count_cores()))
    return 1


def get_available_bytes(reusable_bytes: int = 0) -> int:
    """Return the memory that workers may use, of which idle workers hold `reusable_bytes`."""
    return min([psutil.virtual_memory().available + reusable_bytes, *read_cgroup_memory_limits()])


def read_cgroup_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the limits in bytes of this process's cgroup (v1 or v2) and of its ancestors."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            cgroup = Path(line.split(":", 2)[2].lstrip("/"))
            for path in (cgroup, *cgroup.parents):
                for name in (f"{path}/memory.max", f"memory/{path}/memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # "max" means no limit.
                        yield int((root / "sys/fs/cgroup" / name).read_text())


def list_visible_gpus() -> list[str]:
    """Return the visible NVIDIA GPUs, as values for CUDA_VISIBLE_DEVICES."""
    installed_gpus = _query_gpu_uuids(shutil.which("nvidia-smi"))
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is None or not installed_gpus:
        return installed_gpus
    return [gpu for gpu in selection.replace(" ", "").split(",") if gpu not in ("", "-1")]


@functools.cache
def _query_gpu_uuids(nvidia_smi_path: str | None) -> list[str]:
    if nvidia_smi_path is None:
        return []
    command = [nvidia_smi_path, "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, text=True, timeout=NVIDIA_SMI_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return []
    return output.split()
