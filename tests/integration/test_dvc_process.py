"""A stage runs only while the DVC process that launched it is alive."""

import os
import sys
from pathlib import Path

import psutil
import pytest
from dulwich import porcelain
from support import STARTED_PROCESSES, has_exited, run_shell, start_process, wait_until

pytestmark = pytest.mark.usefixtures("workspace")
DVC_YAML = """
stages:
  blocked:
    cmd: python stage.py
    params: [data.source]
    outs: [result.txt]
"""
# Blocks before and inside the guard, so that a test decides when DVC is killed.
STAGE_PROGRAM = """
import os, time
from pathlib import Path
from pipeline.workspace.paths import Workspace
from pipeline.workspace.stage_guard import guard_stage

def block_at(breakpoint_name):
    base_path = Path(os.environ["DVC_ROOT"], breakpoint_name)
    temporary_path = base_path.with_suffix(".partial")
    temporary_path.write_text(str(os.getpid()))
    temporary_path.rename(base_path.with_suffix(".pid"))
    while not base_path.with_suffix(".resume").exists():
        time.sleep(0.02)

block_at("startup")
with guard_stage(Workspace.find_current()):
    block_at("work")
    Path("result.txt").touch()
"""
SUBREAPER_PROGRAM = """
import ctypes, subprocess, sys, time
PR_SET_CHILD_SUBREAPER = 36
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
subprocess.Popen(sys.argv[1:])
time.sleep(120)
"""


@pytest.fixture(autouse=True)
def blocking_stage(workspace):
    Path("dvc.yaml").write_text(DVC_YAML)
    Path("stage.py").write_text(STAGE_PROGRAM)
    porcelain.add(".")
    porcelain.commit(".", b"Add the workspace")


def wait_for_stage(breakpoint_name):
    """Return the stage's process once it blocks at `breakpoint_name`."""
    pid_path = Path(f"{breakpoint_name}.pid")
    wait_until(pid_path.exists, timeout_seconds=60)
    stage = psutil.Process(int(pid_path.read_text()))
    STARTED_PROCESSES.append(stage)
    return stage


def list_ancestor_pids(process):
    return [parent.pid for parent in process.parents()]


def kill_dvc(dvc, stage):
    """Kill DVC, and wait until `stage` is reparented, which is later than the zombie status."""
    dvc.kill()
    wait_until(lambda: dvc.pid not in list_ancestor_pids(stage), timeout_seconds=10)


def assert_stage_exits_at_startup(stage):
    Path("startup.resume").touch()
    wait_until(lambda: has_exited(stage), timeout_seconds=20)
    assert not Path("work.pid").exists()


@pytest.mark.parametrize(
    "command",
    [
        "dvc repro",
        pytest.param("python -m dvc repro", marks=pytest.mark.slow),
        pytest.param("dvc exp run --temp", marks=pytest.mark.slow),
    ],
)
def test_a_stage_exits_if_dvc_was_killed_during_its_startup(command):
    dvc = start_process(*command.split())
    stage = wait_for_stage("startup")
    kill_dvc(dvc, stage)
    assert_stage_exits_at_startup(stage)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="subreapers are specific to Linux")
@pytest.mark.parametrize("shell_path", ["/bin/sh", "/bin/bash"])
def test_a_subreaper_is_not_mistaken_for_dvc(shell_path):
    environment = os.environ | {"SHELL": shell_path}
    subreaper = start_process("python", "-c", SUBREAPER_PROGRAM, "dvc", "repro", env=environment)
    stage = wait_for_stage("startup")
    dvc = subreaper.children()[0]
    kill_dvc(dvc, stage)
    assert subreaper.pid in list_ancestor_pids(stage)
    assert_stage_exits_at_startup(stage)


@pytest.mark.slow
def test_a_stage_exits_if_the_stale_lock_entries_were_removed():
    dvc = start_process("dvc", "repro")
    stage = wait_for_stage("startup")
    kill_dvc(dvc, stage)
    Path(".dvc/tmp/rwlock").write_text('{"read": {}, "write": {}}')
    assert_stage_exits_at_startup(stage)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["python -m dvc repro", "dvc exp run --temp"])
def test_a_running_stage_exits_when_dvc_is_killed(command):
    Path("startup.resume").touch()
    dvc = start_process(*command.split())
    stage = wait_for_stage("work")
    dvc.kill()
    wait_until(lambda: has_exited(stage), timeout_seconds=10)


@pytest.mark.slow
def test_a_queued_stage_outlives_the_command_that_started_the_queue():
    Path("startup.resume").touch()
    run_shell("dvc exp run --queue")
    # The queue worker inherits the output pipe, so wait for the exit status and not for EOF.
    queue_start = start_process("dvc", "queue", "start")
    assert queue_start.wait(timeout=60) == 0
    stage = wait_for_stage("work")
    queue_processes = [parent for parent in stage.parents() if "queue-worker" in parent.cmdline()]
    STARTED_PROCESSES.extend(queue_processes)
    exited_processes, _ = psutil.wait_procs([stage], timeout=1)
    assert not exited_processes
    Path("work.resume").touch()
    wait_until(lambda: "Success" in run_shell("dvc queue status"), timeout_seconds=60)
