"""Training on a real Dask scheduler and workers on loopback, each in a separate directory."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from support import (
    REPOSITORY_ROOT,
    STARTED_PROCESSES,
    has_exited,
    list_cached_members,
    read_member_weights,
    run_cli,
    run_cli_expecting_error,
    set_params,
    start_process,
    wait_until,
)

from pipeline import console
from pipeline.errors import WorkerError

dask_pool = pytest.importorskip("pipeline.parallel.dask_pool", exc_type=ImportError)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("trained_workspace")]
LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
TRAIN_COMMAND = ("python", "-m", "pipeline", "train")


class DaskCluster:
    """A scheduler process, to which tests add workers."""

    def __init__(self, tmp_path_factory):
        self._tmp_path_factory = tmp_path_factory
        directory = tmp_path_factory.mktemp("scheduler")
        info_path = directory / "scheduler.json"
        options = "--port", "0", "--scheduler-file", info_path
        self.scheduler = start_dask_process(directory, "scheduler", *options)
        wait_until(lambda: info_path.exists() and info_path.read_text().endswith("}"))
        self.address = json.loads(info_path.read_text())["address"]

    def add_worker(self, directory=None):
        """Start a worker, which imports from `directory` first, and wait until it registers."""
        directory = directory or self._tmp_path_factory.mktemp("worker")
        options = "--nthreads", "1", "--no-nanny", "--local-directory", "."
        worker = start_dask_process(directory, "worker", self.address, *options)
        wait_until(lambda: "Registered to" in (directory / "log").read_text())
        return worker


def start_dask_process(directory, *arguments):
    command = ["python", "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
    with open(directory / "log", "w") as log_file:
        process = psutil.Popen(command, cwd=directory, stdout=log_file, stderr=subprocess.STDOUT)
    STARTED_PROCESSES.append(process)
    return process


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    cluster = DaskCluster(tmp_path_factory)
    monkeypatch.setenv("PIPELINE_SCHEDULER", cluster.address)
    return cluster


@pytest.fixture
def package_copy_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package_copy")
    shutil.copytree(REPOSITORY_ROOT / "pipeline", directory / "pipeline")
    return directory


def modify_source_file(path):
    path.write_text(path.read_text("utf-8") + "# another version\n", "utf-8")


def assert_worker_is_rejected(worker_directory):
    """Assert that `train` reports a version mismatch at the address in the worker's log."""
    output = run_cli_expecting_error(WorkerError, "train")
    assert "another version" in output
    address = output.split("worker at ")[1].split()[0]
    assert address in (worker_directory / "log").read_text()


def test_progress_lines_show_the_metrics_of_remote_members(cluster, monkeypatch):
    monkeypatch.setattr(console, "PROGRESS_LINE_INTERVAL_SECONDS", -1)
    set_params({"ensemble.size": 1, "train.epochs": 30})
    cluster.add_worker()
    assert re.search(r"member 0: epoch \S+ loss=\S+ val_accuracy=", run_cli("train"))


def test_weights_equal_those_of_a_local_run_and_workers_are_cleaned_up(cluster):
    set_params({"train.pilot_epochs": 1, "train.epochs": 0.5})
    run_cli("train", "--scheduler", "")
    local_weights = read_member_weights()
    shutil.rmtree(".store")
    workers = [cluster.add_worker(), cluster.add_worker()]

    killed_client = start_process(*TRAIN_COMMAND)  # It leaves its plugin registered.
    wait_until(workers[0].children)
    killed_client.kill()
    shutil.rmtree(".store", ignore_errors=True)

    output = run_cli("train")
    assert "Training 2 warm-start models on 2 workers" in output
    assert "Training 3 members on 2 workers" in output
    assert read_member_weights() == local_weights
    for worker in workers:
        assert worker.children() == []
        assert list(Path(worker.cwd()).rglob("*.npy")) == []


def test_jobs_of_a_killed_worker_are_retried(cluster, trained_workspace_template):
    killed_worker = cluster.add_worker()
    cluster.add_worker()
    shutil.rmtree(".store")
    set_params({"ensemble.size": 6})
    client = start_process(*TRAIN_COMMAND)
    wait_until(list_cached_members)
    children = killed_worker.children()
    killed_worker.kill()

    output, _ = client.communicate(timeout=120)
    assert client.returncode == 0, output
    weights = read_member_weights()
    assert len(weights) == 6
    assert weights[:3] == read_member_weights(trained_workspace_template)
    assert children
    assert all(map(has_exited, children))


def test_lost_scheduler_is_an_error_and_finished_members_stay_cached(cluster):
    cluster.add_worker()
    original_members = list_cached_members()
    set_params({"ensemble.size": 200})
    client = start_process(*TRAIN_COMMAND)
    finished_members = wait_until(lambda: list_cached_members() - original_members)
    cluster.scheduler.kill()

    output, _ = client.communicate(timeout=60)
    assert client.returncode == 1
    assert f"Lost the Dask scheduler at {cluster.address}" in output
    assert "Traceback" not in output
    assert finished_members <= list_cached_members()


def test_worker_that_is_upgraded_while_running_is_rejected(cluster, package_copy_directory):
    cluster.add_worker(package_copy_directory)
    assert "Nothing to train" in run_cli("train")
    modify_source_file(package_copy_directory / "pipeline/training/optimizers.py")
    assert_worker_is_rejected(package_copy_directory)


def test_worker_with_other_code_is_rejected(cluster, package_copy_directory):
    modify_source_file(package_copy_directory / "pipeline/training/loop.py")
    cluster.add_worker(package_copy_directory)
    assert_worker_is_rejected(package_copy_directory)


def test_worker_without_the_package_is_rejected(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("without_package")
    # This module shadows the installed package.
    (directory / "pipeline.py").write_text("raise ModuleNotFoundError('No module named pipeline')")
    cluster.add_worker(directory)
    assert_worker_is_rejected(directory)


def test_cluster_without_workers_is_an_error(cluster, monkeypatch):
    monkeypatch.setattr(dask_pool, "SCHEDULER_TIMEOUT_SECONDS", 3)
    output = run_cli_expecting_error(WorkerError, "train")
    assert f"dask worker {cluster.address}" in output


def test_unreachable_scheduler_is_an_error(cluster, monkeypatch):
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    monkeypatch.setattr(dask_pool, "SCHEDULER_TIMEOUT_SECONDS", 1)
    output = run_cli_expecting_error(WorkerError, "train", parameter="PIPELINE_SCHEDULER")
    assert cluster.address in output
