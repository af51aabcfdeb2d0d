"""Test data, small workspaces, and functions that run the product."""

import contextlib
import csv
import functools
import http.server
import io
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from unittest.mock import patch

import psutil

from pipeline import cli
from pipeline.config import presets, yaml_io
from pipeline.config.params import Params
from pipeline.config.schema import AugmentConfig, ModelConfig, TrainConfig
from pipeline.data import mnist
from pipeline.data.dataset import Dataset
from pipeline.ensemble import serialization
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.training.job import MemberConfig
from pipeline.workspace.paths import Workspace

REPOSITORY_ROOT = Path(__file__).parents[1]
FIXTURE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures"
PARAMS_PATH = Path("params.yaml")
SUBMISSION_PATH = Path("submissions/submission.csv")
PIXEL_COLUMNS = [f"pixel{index}" for index in range(784)]
SHELL_TIMEOUT_SECONDS = 240
# The schema's default for each param that is `auto` in a new workspace, so that no probe runs.
EXPLICIT_PARAMS = {
    name: Params().values[name] for name in presets.load_preset("default").unresolved_names
}
SMALL_PARAMS = {
    "model.architecture": "784-[16C5S2]-[32C3S2]-64-10",
    "model.dropout": 0.1,
    "train.epochs": 2,
    "train.batch_size": 32,
    "train.learning_rate": 0.02,
    "train.muon_rate": 0.15,
    "validation.folds": 3,
    "ensemble.size": 3,
}
STARTED_PROCESSES = []  # An autouse fixture kills those that survive their test.


@functools.cache
def load_digits():
    """Return the bundled sample's training pixels (8000, 784) and labels."""
    return mnist.decode_idx(*mnist.read_sample()[:2])


def create_digit_rows(start, stop, has_labels=True):
    """Return a header and the sample's rows `start` to `stop`, in Digit Recognizer's layout."""
    pixels, labels = (array[start:stop].tolist() for array in load_digits())
    if not has_labels:
        return [list(PIXEL_COLUMNS), *pixels]
    rows = ([label, *row] for label, row in zip(labels, pixels, strict=True))
    return [["label", *PIXEL_COLUMNS], *rows]


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return Path(path)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_small_dataset(overrides=None):
    """Give the current workspace 900 training rows, 200 labeled test rows and SMALL_PARAMS."""
    write_csv("data/raw/train.csv", create_digit_rows(0, 900))
    write_csv("data/raw/test.csv", create_digit_rows(900, 1100))
    set_params(EXPLICIT_PARAMS | SMALL_PARAMS | (overrides or {}))


def set_params(values):
    yaml_io.update_params_file(PARAMS_PATH, values)


def load_params():
    return Workspace(Path()).load_params()


def load_ensemble():
    return serialization.load_ensemble(Path("models"))


def load_dataset():
    return Dataset.load(Path("derived/prepared"))


def create_jobs(params, job_count):
    """Return the first members' jobs on the current workspace's prepared dataset."""
    cycle_length = params.config_cycle_length
    return create_member_jobs(load_dataset(), params, job_count, "member", cycle_length)


def create_member_config(input_shape=(28, 28, 1), class_count=10, **sections):
    defaults = {"model": ModelConfig(), "augment": AugmentConfig(), "train": TrainConfig()}
    return MemberConfig(
        input_shape=input_shape, class_count=class_count, max_pixel_value=255, **defaults | sections
    )


def read_member_weights(workspace_directory="."):
    """Return each member's weights as bytes. The .keras file itself also holds its save time."""
    paths = sorted(Path(workspace_directory, "models").glob("*.keras"))
    return [zipfile.Path(path, "model.weights.h5").read_bytes() for path in paths]


def list_cached_members():
    return set(Path(".store/members").glob("[!.]*.npz"))


def invoke_cli(*arguments):
    """Run a command in this process. Return its SystemExit, and everything that it printed."""
    output = io.StringIO()
    with (
        patch.object(sys, "argv", ["pipeline", *map(str, arguments)]),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            cli.main()
        except SystemExit as system_exit:
            return system_exit, output.getvalue()


def run_cli(*arguments):
    """Run a command that must succeed, and return its output."""
    system_exit, output = invoke_cli(*arguments)
    assert system_exit.code == 0, output
    return output


def run_cli_expecting_error(error_class, *arguments, parameter=None):
    """Run a command that must fail with `error_class` about `parameter`, and return its output."""
    system_exit, output = invoke_cli(*arguments)
    assert system_exit.code == 1, output
    error = system_exit.__cause__
    assert isinstance(error, error_class), repr(error)
    if parameter is not None:
        assert error.parameter == parameter, output
        assert parameter in output
    return output


def run_stages(*names):
    """Run the named stages, by default those up to `predict`, and return their output."""
    return "".join(run_cli(name) for name in names or ("fetch", "prepare", "train", "predict"))


def run_shell(command, expect_error=False):
    """Run a shell command, which must print no traceback, and return its output."""
    result = subprocess.run(
        command, shell=True, capture_output=True, text=True, timeout=SHELL_TIMEOUT_SECONDS
    )
    output = result.stdout + result.stderr
    assert bool(result.returncode) == expect_error, output
    assert "Traceback" not in output, output
    return output


def start_process(*command, **options):
    """Start a process whose stdout includes its stderr. It is killed after the test."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    STARTED_PROCESSES.append(psutil.Popen(command, **pipes, **options))
    return STARTED_PROCESSES[-1]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, timeout_seconds=120):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def serve_http(handler_class):
    """Run an HTTP server on loopback, and yield its URL."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
