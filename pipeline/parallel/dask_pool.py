"""The pool of a Dask cluster. Each thread of a Dask worker drives one worker process."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, Worker, WorkerPlugin, get_worker

from pipeline.data.dataset import Dataset
from pipeline.errors import PipelineError, WorkerError
from pipeline.fingerprint import compute_code_digest
from pipeline.network.runtime import Runtime
from pipeline.parallel.pool import JobProgressCallback
from pipeline.parallel.protocol import Task, create_dataset_payload
from pipeline.parallel.worker_group import WorkerGroup
from pipeline.progress import JobProgress, ignore_progress
from pipeline.training.job import TrainingJob, TrainingResult

MODULE_NAME = "parallel.dask_pool"
IMPORTED_CODE_DIGEST = compute_code_digest(MODULE_NAME)
SCHEDULER_TIMEOUT_SECONDS = 20.0  # without a reply from the scheduler, or without workers
CLOSE_TIMEOUT_SECONDS = 3
POLL_INTERVAL_SECONDS = 0.2
PLUGIN_NAME_PREFIX = "pipeline-"


class DatasetPlugin(WorkerPlugin):
    """Gives each current and future Dask worker the dataset and a group of worker processes."""

    def __init__(self, name: str, dataset: Dataset) -> None:
        self.name = name
        self.dataset = replace(dataset, images=np.asarray(dataset.images))  # not memory-mapped

    def setup(self, worker: Worker) -> None:
        """Create the group on the Dask worker."""
        self.workers = WorkerGroup()

    def teardown(self, worker: Worker) -> None:
        """Kill the group's processes."""
        self.workers.close()


class DaskPool:
    """Trains on the cluster whose scheduler is at `address`. It implements TrainingPool.

    Raises:
        WorkerError: If the cluster is unreachable, has no workers, or runs other code.
    """

    def __init__(self, address: str, dataset: Dataset) -> None:
        self._address = address
        self._on_progress: JobProgressCallback = ignore_progress
        timeout_seconds = SCHEDULER_TIMEOUT_SECONDS / 2
        try:
            self._client = Client(address, timeout=timeout_seconds, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise WorkerError(
                f"Cannot reach a Dask scheduler at {address}: {error}. "
                "Start one with `dask scheduler`, or unset PIPELINE_SCHEDULER.",
                "PIPELINE_SCHEDULER",
            ) from None
        self._plugin_name = PLUGIN_NAME_PREFIX + self._client.id
        try:
            self._register_plugin(dataset)
        except BaseException:
            self.close()
            raise

    @property
    def worker_count(self) -> int:
        """The total number of Dask worker threads."""
        return sum(self._wait_for_workers().values())

    def get_runtimes(self, backend: str, precision: str) -> set[Runtime]:
        """Return the distinct runtimes of the cluster's machines."""
        task = Task(backend, "get_runtime", (precision,))
        with self._translate_errors():
            futures = [
                self._submit_task(0, task, workers=[address], allow_other_workers=True)
                for address in self._wait_for_workers()
            ]
            return {runtime for _, runtime in self._collect_results(futures)}

    def get_unused_gpu_warning(self, backend: str) -> None:
        """Return None: the GPUs of other machines are not checked."""

    def reserve_workers(self, jobs: Sequence[TrainingJob]) -> None:
        """Do nothing: each Dask worker's thread count is set when it is started."""

    def train(
        self, jobs: Sequence[TrainingJob], on_progress: JobProgressCallback
    ) -> Iterator[tuple[int, TrainingResult]]:
        """Yield each job's index and result as soon as it finishes."""
        self._on_progress = on_progress
        with self._translate_errors():
            futures = []
            for index, job in enumerate(jobs):
                task = Task(job.config.train.backend, "train", (job,))
                futures.append(self._submit_task(index, task, priority=-index))
            yield from self._collect_results(futures)

    def close(self) -> None:
        """Remove the dataset and the worker processes from the cluster, and disconnect."""
        with suppress(Exception):
            self._client.sync(
                self._client.scheduler.unregister_worker_plugin,
                name=self._plugin_name,
                callback_timeout=CLOSE_TIMEOUT_SECONDS,
            )
        with suppress(Exception):
            self._client.close(timeout=CLOSE_TIMEOUT_SECONDS)

    def _register_plugin(self, dataset: Dataset) -> None:
        client, name = self._client, self._plugin_name
        with self._translate_errors():
            self._wait_for_workers()
            # A worker without this package returns an exception instead of a digest.
            digests = client.run(
                _get_code_digest, on_error="return", callback_timeout=SCHEDULER_TIMEOUT_SECONDS
            )
            for address, digest in digests.items():
                _check_code_digest(address, digest, IMPORTED_CODE_DIGEST)
            for abandoned_name in client.run_on_scheduler(_list_abandoned_plugins):
                client.unregister_worker_plugin(abandoned_name)
            client.register_plugin(DatasetPlugin(name, dataset), name=name)
            client.subscribe_topic(name, self._handle_progress_event)

    def _handle_progress_event(self, event: tuple[float, tuple[int, dict[str, Any]]]) -> None:
        _, (job_index, progress_fields) = event
        self._on_progress(job_index, JobProgress(**progress_fields))

    def _submit_task(self, index: int, task: Task, **placement: Any) -> Any:
        # The retry covers a worker process that dies while its Dask worker survives.
        arguments = self._plugin_name, IMPORTED_CODE_DIGEST, index, task
        return self._client.submit(_run_task, *arguments, pure=False, retries=1, **placement)

    def _collect_results(self, futures: list[Any]) -> Iterator[tuple[int, Any]]:
        pending = dict(enumerate(futures))
        futures.clear()  # Dask frees a result once its future has no references.
        while pending:
            for index in [index for index, future in pending.items() if future.done()]:
                with suppress(TimeoutError):  # Its worker died, so Dask is recomputing it.
                    result = pending[index].result(SCHEDULER_TIMEOUT_SECONDS)
                    del pending[index]
                    yield index, result
            if pending:
                self._wait_for_workers()
                time.sleep(POLL_INTERVAL_SECONDS)

    def _wait_for_workers(self) -> dict[str, int]:
        """Return each Dask worker's thread count by address, once there is at least one."""
        deadline = time.monotonic() + SCHEDULER_TIMEOUT_SECONDS
        with self._translate_errors():
            while time.monotonic() < deadline:
                thread_counts = self._client.sync(
                    self._client.scheduler.ncores, callback_timeout=SCHEDULER_TIMEOUT_SECONDS
                )
                if thread_counts:
                    return thread_counts
                time.sleep(POLL_INTERVAL_SECONDS)
        raise WorkerError(
            f"The cluster at {self._address} has no workers. Finished members are cached. "
            f"Start workers with `dask worker {self._address}`."
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except PipelineError:
            raise
        except KilledWorker:
            reason = "Several Dask workers died on the same member; they may lack memory."
            raise WorkerError(f"{reason} Finished members are cached.") from None
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                reason = f"Lost the Dask scheduler at {self._address}."
            else:
                reason = f"The cluster at {self._address} failed: {type(error).__name__}: {error}."
            raise WorkerError(f"{reason} Finished members are cached; rerun to resume.") from None


def _get_code_digest() -> str | None:
    """Return this process's code digest, or None if the files have changed since the import."""
    is_current = compute_code_digest(MODULE_NAME) == IMPORTED_CODE_DIGEST
    return IMPORTED_CODE_DIGEST if is_current else None


def _check_code_digest(address: str, digest: object, expected_digest: str) -> None:
    if digest != expected_digest:
        raise WorkerError(
            f"The Dask worker at {address} has another version of this package, or none. "
            "Install this version there, and restart the worker."
        )


def _run_task(plugin_name: str, expected_digest: str, index: int, task: Task) -> Any:
    """Run a task on a Dask worker, which may have joined late or been upgraded."""
    dask_worker = get_worker()
    _check_code_digest(dask_worker.address, _get_code_digest(), expected_digest)
    plugin = dask_worker.plugins[plugin_name]
    assert isinstance(plugin, DatasetPlugin)
    if task.name == "train":
        task = replace(task, arguments=(create_dataset_payload(plugin.dataset), *task.arguments))
    # Dask serializes events with msgpack, which accepts only built-in types.
    return plugin.workers.run_task(
        task, lambda progress: dask_worker.log_event(plugin_name, (index, asdict(progress)))
    )


def _list_abandoned_plugins(dask_scheduler: Any) -> list[str]:
    """Return the plugins of clients that were killed before they could unregister them."""
    return [
        name
        for name in dask_scheduler.worker_plugins
        if name.startswith(PLUGIN_NAME_PREFIX)
        and name.removeprefix(PLUGIN_NAME_PREFIX) not in dask_scheduler.clients
    ]
