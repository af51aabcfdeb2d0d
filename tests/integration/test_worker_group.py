"""The lifetime of the worker processes that all pools of a process share."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support import has_exited, start_process, wait_until

from pipeline.errors import ConfigError, WorkerError
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.protocol import Task

# It speaks the real protocol without Keras, whose import takes seconds.
FAKE_WORKER_PROGRAM = """
import os, pickle, sys, time
from pipeline.errors import ConfigError
from pipeline.parallel.protocol import MessageType

def send_message(message_type, value):
    pickle.dump((message_type, value), sys.stdout.buffer)
    sys.stdout.flush()

while True:
    task = pickle.load(sys.stdin.buffer)
    if task.name == "block":
        send_message(MessageType.PROGRESS, os.getpid())
        while not os.path.exists("unblock"):
            time.sleep(0.01)
    if task.name == "fail":
        send_message(MessageType.USER_ERROR, ConfigError("failed", "train.epochs"))
    else:
        send_message(MessageType.RESULT, os.getpid())
"""
GET_PID_TASK = Task("tensorflow", "get_pid", ())
BLOCKING_TASK = Task("tensorflow", "block", ())
FAILING_TASK = Task("tensorflow", "fail", ())


@pytest.fixture
def fake_workers(isolated_worker_pool, monkeypatch):
    """Return a shared WorkerGroup whose workers run FAKE_WORKER_PROGRAM."""
    real_popen = subprocess.Popen

    def start_fake_worker(command, **options):
        if "KERAS_BACKEND" in (options.get("env") or {}):
            command = [sys.executable, "-c", FAKE_WORKER_PROGRAM]
        return real_popen(command, **options)

    monkeypatch.setattr(subprocess, "Popen", start_fake_worker)
    return isolated_worker_pool


def run_task(task=GET_PID_TASK):
    with closing(LocalPool(1)) as pool:
        return pool.run_task(task)


def test_internal_error_has_the_exception_and_the_worker_log(isolated_worker_pool):
    isolated_worker_pool.start_workers("tensorflow")
    [worker] = isolated_worker_pool.list_workers()
    worker.log_file.write(b"Could not load libcudnn\n")
    with pytest.raises(WorkerError) as error:
        run_task(Task("tensorflow", "get_runtime", ("too", "many")))
    assert "TypeError" in str(error.value)
    assert "Could not load libcudnn" in str(error.value)


def test_closing_a_pool_cancels_only_its_own_tasks(fake_workers):
    closed_pool, open_pool = LocalPool(1), LocalPool(1)
    pids = []
    with ThreadPoolExecutor(2) as executor, closing(open_pool), closing(closed_pool):
        cancelled_future = executor.submit(closed_pool.run_task, BLOCKING_TASK, pids.append)
        surviving_future = executor.submit(open_pool.run_task, BLOCKING_TASK, pids.append)
        wait_until(lambda: len(pids) == 2, timeout_seconds=20)
        closed_pool.close()
        assert isinstance(cancelled_future.exception(20), WorkerError)
        with pytest.raises(WorkerError, match="stopped"):
            closed_pool.run_task(GET_PID_TASK)
        Path("unblock").touch()
        surviving_pid = surviving_future.result(20)
    assert run_task() == surviving_pid


def test_interrupt_kills_the_busy_worker_and_the_pool_recovers(fake_workers):
    pids = []

    def raise_interrupt(task_index, pid):
        pids.append(pid)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), closing(LocalPool(1)) as pool:
        list(pool.run_tasks([BLOCKING_TASK], raise_interrupt))
    assert not psutil.pid_exists(pids[0])
    assert run_task() != pids[0]


def test_exited_workers_are_removed(fake_workers):
    for _ in range(3):
        with pytest.raises(ConfigError) as error:
            run_task(FAILING_TASK)
        assert error.value.parameter == "train.epochs"
    idle_worker = psutil.Process(run_task())
    idle_worker.kill()
    wait_until(lambda: has_exited(idle_worker), timeout_seconds=10)
    assert run_task() != idle_worker.pid
    assert len(fake_workers.list_workers()) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_forked_child_starts_its_own_workers(fake_workers):
    parent_worker_pid = run_task()
    with fake_workers._lock:  # as if another thread held it
        child_pid = os.fork()
        if child_pid == 0:
            exit_code = 1
            try:
                signal.alarm(20)
                exit_code = int(run_task() == parent_worker_pid)
                fake_workers.close()
            finally:
                os._exit(exit_code)
    _, wait_status = os.waitpid(child_pid, 0)
    assert wait_status == 0
    assert run_task() == parent_worker_pid


@pytest.mark.parametrize("exit_statement", ["pass", "os._exit(0)"])
def test_shared_workers_exit_with_their_parent(exit_statement):
    program = (
        "import os, psutil; from pipeline.parallel.local_pool import LocalPool\n"
        "LocalPool(1).start_worker('tensorflow')\n"
        f"print(psutil.Process().children()[0].pid, flush=True); input(); {exit_statement}"
    )
    process = start_process(sys.executable, "-c", program, stdin=subprocess.PIPE)
    worker = psutil.Process(int(process.stdout.readline()))
    output, _ = process.communicate("\n", timeout=30)
    assert output == ""
    wait_until(lambda: has_exited(worker), timeout_seconds=20)
