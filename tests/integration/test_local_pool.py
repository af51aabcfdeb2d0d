"""Starting local workers for `train`, and what remains when a process is killed."""

import os
import re
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support import (
    create_jobs,
    has_exited,
    list_cached_members,
    load_dataset,
    load_ensemble,
    load_params,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    set_params,
    start_process,
    wait_until,
)

from pipeline.errors import ConfigError
from pipeline.parallel import resources, worker_process
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.worker_group import WorkerGroup
from pipeline.training.cost_model import IDLE_WORKER_BYTES

pytestmark = pytest.mark.usefixtures("trained_workspace")


@pytest.fixture
def two_unusable_gpus(trained_workspace, monkeypatch):
    if os.name == "nt":
        pytest.skip("the fake nvidia-smi is a shell script")
    script_path = Path("nvidia-smi")
    script_path.write_text("#!/bin/sh\necho GPU-fake-a; echo GPU-fake-b")
    script_path.chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)


def send_ctrl_c(process):
    if os.name != "nt":
        os.killpg(process.pid, signal.SIGINT)
        return
    program = (
        "from ctypes import windll; kernel = windll.kernel32; kernel.FreeConsole(); "
        f"kernel.AttachConsole({process.pid}); kernel.SetConsoleCtrlHandler(None, 1); "
        "kernel.GenerateConsoleCtrlEvent(0, 0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_missing_backend_error_has_the_install_command(isolated_worker_pool, monkeypatch):
    monkeypatch.setattr(worker_process, "find_spec", lambda name: None)
    set_params({"train.backend": "jax"})
    output = run_cli_expecting_error(ConfigError, "train", parameter="train.backend")
    assert "pip install jax" in output


@pytest.mark.parametrize(("job_count", "expected_count"), [(1, 1), (5, 2)])
def test_reserve_workers_starts_the_first_round_once(
    isolated_worker_pool, monkeypatch, job_count, expected_count
):
    monkeypatch.setattr(resources, "count_cores", lambda: 2)
    monkeypatch.setattr(resources, "get_available_bytes", lambda _: 9 * IDLE_WORKER_BYTES)
    jobs = create_jobs(load_params(), job_count)
    original_children = set(psutil.Process().children())
    with closing(LocalPool(dataset=load_dataset())) as pool:
        pool.reserve_workers(jobs)
        pool.reserve_workers(jobs)
        new_children = set(psutil.Process().children()) - original_children
    assert len(new_children) == expected_count


@pytest.mark.slow
@pytest.mark.parametrize("termination", ["ctrl_c", "kill_stage", "kill_dvc", "kill_worker"])
def test_termination_keeps_finished_members_and_leaves_no_process(termination):
    original_members = list_cached_members()
    set_params({"ensemble.size": 200})
    run_stages("watch", "plan")
    command = "dvc repro -s train" if termination == "kill_dvc" else "python -m pipeline train"
    options = {"creationflags": subprocess.CREATE_NEW_CONSOLE} if os.name == "nt" else {}
    process = start_process(*command.split(), start_new_session=True, **options)
    finished_members = wait_until(lambda: list_cached_members() - original_members)
    descendants = process.children(recursive=True)

    if termination == "ctrl_c":
        send_ctrl_c(process)
    elif termination == "kill_worker":
        descendants[-1].kill()
    else:
        process.kill()
    output, _ = process.communicate(timeout=30)
    wait_until(lambda: all(map(has_exited, descendants)), timeout_seconds=10)
    assert process.returncode != 0
    assert "Traceback" not in output
    assert ("A worker died" in output) == (termination == "kill_worker")
    assert finished_members <= list_cached_members()


@pytest.mark.slow
def test_workers_are_assigned_gpus_in_round_robin_order(two_unusable_gpus):
    with closing(WorkerGroup()) as group:
        group.start_workers("tensorflow", 3)
        processes = [psutil.Process(worker.process.pid) for worker in group.list_workers()]
        gpus = [process.environ()["CUDA_VISIBLE_DEVICES"] for process in processes]
    assert gpus == ["GPU-fake-a", "GPU-fake-b", "GPU-fake-a"]


@pytest.mark.slow
def test_unusable_gpu_gives_one_warning_when_members_are_trained(
    two_unusable_gpus, isolated_worker_pool
):
    set_params({"ensemble.size": 4})
    [warning] = [line for line in run_cli("train").splitlines() if "NVIDIA GPU" in line]
    assert re.search("tensorflow cannot use it: .*(cuda|cuInit|GPU)", warning, re.IGNORECASE)
    assert load_ensemble().members[3].run.runtime.device == "cpu"
    assert "NVIDIA GPU" not in run_cli("train")
