"""A thread-safe set of worker processes that stay alive between tasks."""

import os
import re
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from pipeline.errors import WorkerError
from pipeline.parallel import resources
from pipeline.parallel.protocol import Task
from pipeline.parallel.worker_process import WorkerProcess
from pipeline.progress import JobProgress, ignore_progress


class WorkerGroup:
    """Runs each task in an idle worker, and starts a new worker if there is none."""

    def __init__(self) -> None:
        self._idle_workers: list[WorkerProcess] = []
        self._busy_workers: dict[WorkerProcess, threading.Event] = {}  # with their cancellations
        self._lock = threading.Lock()
        self._is_closed = False
        _GROUPS.add(self)

    def start_workers(self, backend: str, count: int = 1) -> None:
        """Start workers until `count` are idle. They import Keras while the caller continues."""
        with self._lock:
            self._remove_exited_workers()
            while len(self._idle_workers) < count:
                self._idle_workers.insert(0, self._create_worker(backend))

    def run_task(
        self,
        task: Task,
        on_progress: Callable[[JobProgress], Any] = ignore_progress,
        cancellation: threading.Event | None = None,
    ) -> Any:
        """Run `task` and return its result, unless `cancel_tasks(cancellation)` is called."""
        cancellation = cancellation or threading.Event()
        with self._lock:
            if self._is_closed or cancellation.is_set():
                raise WorkerError("The workers were stopped.")
            worker = self._acquire_worker(task.backend)
            self._busy_workers[worker] = cancellation
        try:
            return worker.run_task(task, on_progress)
        except BaseException:
            worker.kill_process()
            raise
        finally:
            with self._lock:
                del self._busy_workers[worker]
                self._idle_workers.append(worker)
                self._remove_exited_workers()

    def cancel_tasks(self, cancellation: threading.Event) -> None:
        """Kill the running tasks that were given `cancellation`, and reject later ones."""
        with self._lock:
            cancellation.set()
            for worker, worker_cancellation in self._busy_workers.items():
                if worker_cancellation is cancellation:
                    worker.kill_process()

    def search_logs(self, pattern: str) -> list[str]:
        """Return the lines of the workers' logs that match `pattern`, ignoring case."""
        with self._lock:
            lines = [line for worker in self.list_workers() for line in worker.read_log()]
        return [line for line in lines if re.search(pattern, line, re.IGNORECASE)]

    def measure_idle_bytes(self) -> int:
        """Return the resident memory of the idle workers."""
        byte_count = 0
        with self._lock:
            for worker in self._idle_workers:
                with suppress(psutil.Error):
                    byte_count += psutil.Process(worker.process.pid).memory_info().rss
        return byte_count

    def list_workers(self) -> list[WorkerProcess]:
        """Return the idle and the busy workers."""
        return [*self._idle_workers, *self._busy_workers]

    def close(self) -> None:
        """Kill all workers, and reject later tasks."""
        with self._lock:
            self._is_closed = True
            for worker in self.list_workers():
                worker.kill_process()
            self._remove_exited_workers()

    def detach_workers(self) -> None:
        """In a forked child, leave the inherited workers to the parent process."""
        for worker in self.list_workers():
            worker.close_files()
        self._idle_workers, self._busy_workers, self._lock = [], {}, threading.Lock()

    def _acquire_worker(self, backend: str) -> WorkerProcess:
        self._remove_exited_workers()
        for worker in reversed(self._idle_workers):
            if worker.backend == backend:
                self._idle_workers.remove(worker)
                return worker
        if self._idle_workers:  # A worker of another backend is replaced, to bound the memory.
            self._idle_workers[0].kill_process()
            self._remove_exited_workers()
        return self._create_worker(backend)

    def _create_worker(self, backend: str) -> WorkerProcess:
        """Start a worker. With several GPUs, it is assigned the one with the fewest workers."""
        gpus = resources.list_visible_gpus()
        assigned_gpus = [worker.gpu for worker in self.list_workers()]
        return WorkerProcess(backend, min(gpus, key=assigned_gpus.count) if len(gpus) > 1 else None)

    def _remove_exited_workers(self) -> None:
        """Remove exited idle workers. A busy one stays, since a thread still reads its pipe."""
        for worker in list(self._idle_workers):
            if worker.process.poll() is not None:
                self._idle_workers.remove(worker)
                worker.close_files()


_GROUPS: weakref.WeakSet[WorkerGroup] = weakref.WeakSet()


def _detach_inherited_workers() -> None:
    for group in _GROUPS:
        group.detach_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_detach_inherited_workers)
