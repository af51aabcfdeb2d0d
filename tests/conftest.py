"""Fixtures that isolate the tests from the machine, and that provide workspaces."""

import contextlib
import os
import runpy
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
from support import (
    REPOSITORY_ROOT,
    STARTED_PROCESSES,
    run_cli,
    run_stages,
    write_small_dataset,
)

from pipeline.parallel import local_pool
from pipeline.parallel.worker_group import WorkerGroup

OFFLINE_DIRECTORY = Path(__file__).with_name("offline")
IGNORED_VARIABLE_PREFIXES = (
    "KAGGLE_",
    "PIPELINE_",
    "DVC_",
    "DASK_",
    "KERAS_",
    "XDG_",
    "GIT_",
    "CUDA_",
)

runpy.run_path(OFFLINE_DIRECTORY / "sitecustomize.py")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Remove the developer's credentials, proxies and settings, and block the network."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(IGNORED_VARIABLE_PREFIXES) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("USERPROFILE", str(home))
        patch.setenv("DVC_SITE_CACHE_DIR", str(home / "dvc"))
        patch.setenv("PYTHONPATH", os.pathsep.join([str(OFFLINE_DIRECTORY), str(REPOSITORY_ROOT)]))
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Tests compile more than they train.
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def process_cleanup():
    """Kill the processes that a test started."""
    # A background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    while STARTED_PROCESSES:
        with contextlib.suppress(psutil.Error):
            parent = STARTED_PROCESSES.pop()
            for process in (*parent.children(recursive=True), parent):
                process.kill()


@pytest.fixture(autouse=True)
def temporary_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def isolated_worker_pool(monkeypatch):
    """Give a test new workers. Other tests share the workers of the pytest process."""
    with contextlib.closing(WorkerGroup()) as workers:
        monkeypatch.setattr(local_pool, "SHARED_WORKERS", workers)
        yield workers


@pytest.fixture
def single_worker(monkeypatch):
    """Limit subprocesses to one worker, since each worker of each stage imports Keras."""
    monkeypatch.setenv("PIPELINE_WORKERS", "1")


@pytest.fixture
def symlink_support(tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to(link.parent)
    if not link.is_symlink():
        pytest.skip("symbolic links cannot be created here")


@pytest.fixture
def workspace():
    run_cli("init", ".")


@pytest.fixture(scope="session")
def trained_workspace_template(tmp_path_factory, isolated_environment):
    """Return the directory that `trained_workspace` copies. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("trained")
    with contextlib.chdir(directory):
        run_cli("init", ".")
        write_small_dataset()
        run_stages()
    return directory


@pytest.fixture
def trained_workspace(trained_workspace_template, tmp_path):
    """Make the working directory a workspace with three small members and their submission."""
    shutil.copytree(trained_workspace_template, tmp_path, dirs_exist_ok=True)
