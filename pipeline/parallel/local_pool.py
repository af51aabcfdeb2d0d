"""The pool of this machine: by default one worker per usable core, or one per GPU."""

import atexit
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property, partial
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError
from pipeline.network.runtime import Runtime
from pipeline.parallel import resources
from pipeline.parallel.pool import JobProgressCallback
from pipeline.parallel.protocol import Task, create_dataset_payload
from pipeline.parallel.worker_group import WorkerGroup
from pipeline.progress import JobProgress, ignore_progress
from pipeline.training.cost_model import IDLE_WORKER_BYTES, estimate_worker_bytes
from pipeline.training.job import TrainingJob, TrainingResult

WAIT_TIMEOUT_SECONDS = 0.5  # On Windows, Ctrl-C does not interrupt a wait without a timeout.
GPU_ERROR_PATTERN = r"cuinit|dlopen|cudnn|cuda.*(driver|not installed)"

# All pools of a process share these workers. None starts before the first task.
SHARED_WORKERS = WorkerGroup()
atexit.register(SHARED_WORKERS.close)


class LocalPool:
    """Schedules one operation's tasks on the shared workers. It implements TrainingPool.

    Args:
        worker_count: A positive number is used as it is. None is one worker per core or GPU, and
            -1, -2, ... count back from the cores; both are limited by the available memory and,
            inside a joblib job, by that job's cores.
        dataset: The training set, if the pool is to train.
    """

    def __init__(self, worker_count: int | None = None, dataset: Dataset | None = None) -> None:
        self._requested_count = worker_count or 0
        self._dataset = dataset
        self._workers = SHARED_WORKERS
        self._cancellation = threading.Event()
        self._uses_gpu = False
        self._bytes_per_worker = IDLE_WORKER_BYTES
        # Measured once, before new workers allocate theirs.
        self._available_bytes = resources.get_available_bytes(self._workers.measure_idle_bytes())

    @property
    def worker_count(self) -> int:
        """The number of tasks that run at the same time."""
        if self._requested_count > 0:
            return self._requested_count
        device_count = self._core_count
        if self._uses_gpu:
            device_count = max(1, len(resources.list_visible_gpus()))
        return min(device_count, self._core_limit or device_count, self._memory_limited_count)

    def start_worker(self, backend: str) -> None:
        """Start one worker in the background, unless one is idle."""
        self._workers.start_workers(backend)

    def get_runtimes(self, backend: str, precision: str) -> set[Runtime]:
        """Return the runtime of a worker. If that has a GPU, the pool is sized by the GPUs."""
        runtime = self.run_task(Task(backend, "get_runtime", (precision,)))
        self._uses_gpu |= runtime.device != "cpu"
        return {runtime}

    def get_unused_gpu_warning(self, backend: str) -> str | None:
        """Explain why `backend` does not use an installed NVIDIA GPU, if that is the case."""
        if not resources.list_visible_gpus():
            return None
        if any(runtime.device != "cpu" for runtime in self.get_runtimes(backend, "auto")):
            return None
        log_lines = self._workers.search_logs(GPU_ERROR_PATTERN)
        reason = log_lines[0].split("] ")[-1] if log_lines else "it is installed without CUDA."
        return f"There is an NVIDIA GPU, but {backend} cannot use it: {reason}"

    def reserve_workers(self, jobs: Sequence[TrainingJob]) -> None:
        """Size the pool for the largest of `jobs`, and start the workers of the first round.

        Raises:
            ConfigError: If even one such job does not fit in memory.
        """
        assert self._dataset
        images = self._dataset.images
        dataset_bytes = 0 if isinstance(images, np.memmap) else images.nbytes
        if any(job.pseudo_labels for job in jobs):  # The worker receives and concatenates them.
            dataset_bytes += images.nbytes + 2 * self._dataset.unlabeled_images.nbytes
        largest_job = max(jobs, key=estimate_worker_bytes)
        self._bytes_per_worker = estimate_worker_bytes(largest_job) + dataset_bytes
        if self._bytes_per_worker > max(self._available_bytes, 2 * IDLE_WORKER_BYTES):
            config = largest_job.config
            raise ConfigError(
                f"One member would need {self._bytes_per_worker / 1e9:.1f} GB of memory, and "
                f"{self._available_bytes / 1e9:.1f} GB is available. Lower train.batch_size "
                f"({config.train.batch_size}), or choose a smaller model.architecture "
                f"({config.model.architecture}).",
                "train.batch_size",
            )
        if not resources.list_visible_gpus():  # With a GPU, the first worker determines the size.
            count = min(self.worker_count, len(jobs))
            self._workers.start_workers(jobs[0].config.train.backend, count)

    def train(
        self, jobs: Sequence[TrainingJob], on_progress: JobProgressCallback
    ) -> Iterator[tuple[int, TrainingResult]]:
        """Yield each job's index and result as soon as it finishes."""
        assert self._dataset
        payload = create_dataset_payload(self._dataset)
        tasks = [Task(job.config.train.backend, "train", (payload, job)) for job in jobs]
        return self.run_tasks(tasks, on_progress, self.count_extra_workers(jobs))

    def count_extra_workers(self, jobs: Sequence[TrainingJob]) -> int:
        """Return how many jobs join the first round, instead of a last round with idle cores.

        Jobs of different configs do not run in rounds, and a study may be comparing their times.
        """
        remainder = len(jobs) % self.worker_count
        is_count_limited = self._requested_count or self._core_limit or self._uses_gpu
        fits_in_memory = self.worker_count + remainder <= self._memory_limited_count
        has_one_config = all(job.config == jobs[0].config for job in jobs)
        if is_count_limited or not fits_in_memory or not has_one_config:
            return 0
        return remainder if remainder <= self.worker_count / 2 else 0

    def run_task(
        self, task: Task, on_progress: Callable[[JobProgress], Any] = ignore_progress
    ) -> Any:
        """Run one task and return its result."""
        return self._workers.run_task(task, on_progress, self._cancellation)

    def run_tasks(
        self,
        tasks: Iterable[Task],
        on_progress: JobProgressCallback = ignore_progress,
        extra_worker_count: int = 0,
    ) -> Iterator[tuple[int, Any]]:
        """Yield each task's index and result as soon as it finishes.

        Args:
            tasks: Consumed lazily, so that only the running tasks are in memory.
            on_progress: Receives a task's index and its progress.
            extra_worker_count: How many more than `worker_count` run in the first round.
        """
        running: dict[Future, int] = {}

        def collect_results(max_running_count: int) -> Iterator[tuple[int, Any]]:
            while len(running) > max_running_count:
                for future in wait(running, WAIT_TIMEOUT_SECONDS, FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        executor = None  # Created for the first task, because `worker_count` imports joblib.
        try:
            for index, task in enumerate(tasks):
                first_round_size = self.worker_count + extra_worker_count
                executor = executor or ThreadPoolExecutor(first_round_size)
                if index >= first_round_size:
                    yield from collect_results(self.worker_count - 1)
                running[executor.submit(self.run_task, task, partial(on_progress, index))] = index
            yield from collect_results(0)
        finally:
            if executor:
                executor.shutdown(wait=False)

    def close(self) -> None:
        """Kill this pool's running tasks. Idle workers stay alive for the next pool."""
        self._workers.cancel_tasks(self._cancellation)

    @cached_property
    def _core_count(self) -> int:
        return resources.count_cores()

    @cached_property
    def _core_limit(self) -> int | None:
        limit = resources.get_joblib_core_limit()
        if self._requested_count < 0:
            return max(1, (limit or self._core_count) + 1 + self._requested_count)
        return limit

    @property
    def _memory_limited_count(self) -> int:
        return max(1, self._available_bytes // self._bytes_per_worker)
