"""The parent's handle on one single-threaded worker process."""

import io
import os
import pickle
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, cast

from pipeline.errors import ConfigError, WorkerError
from pipeline.fingerprint import PACKAGE_DIRECTORY
from pipeline.parallel import worker
from pipeline.parallel.protocol import MessageType, Task
from pipeline.progress import JobProgress

WORKER_ENVIRONMENT = {
    # The thread count changes the order of summation, so one thread keeps weights reproducible.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "PJRT_NPROC": "1",
    # Allocate GPU memory on demand, so that several workers can share a GPU.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_CPP_MIN_LOG_LEVEL": "1",  # TensorFlow logs the cause of a GPU failure as a warning.
}
if platform.machine().lower() in ("x86_64", "amd64"):
    # TensorFlow disables oneDNN on CPUs without AVX-512, where it trains 1.7 times as fast.
    WORKER_ENVIRONMENT["TF_ENABLE_ONEDNN_OPTS"] = "1"
LOG_TAIL_LINE_COUNT = 12
EXIT_TIMEOUT_SECONDS = 5
SIGKILL_RETURN_CODE = -9  # which is how the kernel's out-of-memory killer ends a process


class WorkerProcess:
    """A subprocess that runs `worker.main`, one task at a time.

    Args:
        backend: The Keras backend, which a process cannot change.
        gpu: The value of its CUDA_VISIBLE_DEVICES, or None to inherit that.

    Raises:
        ConfigError: If the backend is not installed.
    """

    def __init__(self, backend: str, gpu: str | None = None) -> None:
        if find_spec(backend) is None:
            raise ConfigError(
                f"train.backend is {backend}, which is not installed. "
                f"Run `pip install {backend}`, or choose another backend.",
                "train.backend",
            )
        self.backend, self.gpu = backend, gpu
        self.log_file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        environment = os.environ | WORKER_ENVIRONMENT | {"KERAS_BACKEND": backend}
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it, and it slows small steps.
        if gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        # The worker must import this copy of the package, wherever it is.
        program = (
            f"import sys; sys.path[0] = {str(PACKAGE_DIRECTORY.parent)!r}; "
            f"from {worker.__name__} import main; main()"
        )
        self.process: subprocess.Popen = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log_file,
            env=environment,
        )

    def run_task(self, task: Task, on_progress: Callable[[JobProgress], Any]) -> Any:
        """Run `task` and return its result.

        Raises:
            PipelineError: The one that the task raised.
            WorkerError: If the task raised any other exception, or the process died.
        """
        self._send_message(task)
        while True:
            message_type, value = self._receive_message()
            match message_type:
                case MessageType.PROGRESS:
                    on_progress(value)
                case MessageType.PAYLOAD_REQUEST:
                    self._send_message(task.arguments[value].load())
                case MessageType.RESULT:
                    return value
                case MessageType.USER_ERROR:
                    raise value
                case MessageType.INTERNAL_ERROR:
                    raise WorkerError(f"{value}\n{self._format_log_tail()}")

    def kill_process(self) -> None:
        """Kill the process and wait for it to exit."""
        self.process.kill()
        self.process.wait()

    def close_files(self) -> None:
        """Close the descriptors without flushing: after a fork, the buffers are the parent's."""
        for pipe in (self.process.stdin, self.process.stdout):
            cast(io.BufferedReader, pipe).raw.close()
        self.log_file.close()

    def read_log(self) -> list[str]:
        """Return the lines that the process has printed."""
        self.log_file.seek(0)
        return self.log_file.read().decode(errors="replace").splitlines()

    def _send_message(self, message: object) -> None:
        assert self.process.stdin
        try:
            pickle.dump(message, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
        except OSError:
            raise self._create_exit_error() from None

    def _receive_message(self) -> tuple[MessageType, Any]:
        assert self.process.stdout
        try:
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._create_exit_error() from None

    def _create_exit_error(self) -> WorkerError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_TIMEOUT_SECONDS)
        self.kill_process()
        return_code = self.process.returncode
        reason = signal.strsignal(-return_code) if return_code < 0 else f"exit status {return_code}"
        if return_code == SIGKILL_RETURN_CODE:
            detail = "If memory ran out, lower the worker count (PIPELINE_WORKERS, or `workers`)."
        else:
            detail = self._format_log_tail()
        return WorkerError(f"A worker died ({reason}). {detail}")

    def _format_log_tail(self) -> str:
        return "\n  ".join(["The end of its log:", *self.read_log()[-LOG_TAIL_LINE_COUNT:]])
