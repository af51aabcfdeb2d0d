"""The interface that the local pool and the Dask pool share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from pipeline.network.runtime import Runtime
from pipeline.progress import JobProgress
from pipeline.training.job import TrainingJob, TrainingResult

JobProgressCallback = Callable[[int, JobProgress], Any]  # The integer is the job's index.


class TrainingPool(Protocol):
    """Workers that train on one dataset. The choice of pool does not affect the results."""

    @property
    def worker_count(self) -> int:
        """The number of jobs that run at the same time."""

    def get_runtimes(self, backend: str, precision: str) -> set[Runtime]:
        """Return the distinct runtimes that the workers would train with."""

    def get_unused_gpu_warning(self, backend: str) -> str | None:
        """Explain why `backend` does not use an installed GPU, if that is the case."""

    def reserve_workers(self, jobs: Sequence[TrainingJob]) -> None:
        """Size the pool for the memory that `jobs` need, and start its workers."""

    def train(
        self, jobs: Sequence[TrainingJob], on_progress: JobProgressCallback
    ) -> Iterator[tuple[int, TrainingResult]]:
        """Yield each job's index and result as soon as it finishes."""

    def close(self) -> None:
        """Stop the running jobs."""
