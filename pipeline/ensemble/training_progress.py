"""The log messages and progress updates of a batch of training jobs."""

import logging
import math
import threading
from collections.abc import Sequence

from pipeline.formatting import format_count, format_duration
from pipeline.network.runtime import Runtime
from pipeline.progress import JobProgress, ProgressCallback, ProgressUpdate
from pipeline.training import cost_model
from pipeline.training.job import TrainingJob, TrainingResult

STARTUP_SECONDS = 3

logger = logging.getLogger(__name__)


class TrainingProgress:
    """Converts the workers' reports to an update for each job and one for all jobs.

    Args:
        jobs: The jobs that are about to run.
        noun: What they train, such as `member`.
        on_progress: Receives the updates.
    """

    def __init__(
        self, jobs: Sequence[TrainingJob], noun: str, on_progress: ProgressCallback
    ) -> None:
        self._jobs, self._noun, self._on_progress = jobs, noun, on_progress
        self._total_epochs = [cost_model.count_epoch_equivalents(job) for job in jobs]
        self._completed_epochs = [0.0] * len(jobs)
        self._finished_indices: set[int] = set()
        self._lock = threading.Lock()
        self._report_total()

    def update_job(self, index: int, progress: JobProgress) -> None:
        """Record the progress of a running job."""
        metrics = f", loss={progress.loss:.3f}"
        if progress.val_accuracy is not None:
            metrics += f", val_accuracy={progress.val_accuracy:.3f}"
        with self._lock:
            if index not in self._finished_indices:  # Dask may deliver an event after the result.
                self._report_job(index, progress.completed_epochs, metrics)

    def finish_job(self, index: int, result: TrainingResult) -> None:
        """Record and log the end of a job."""
        with self._lock:
            self._finished_indices.add(index)
            self._report_job(index, self._total_epochs[index])
        last_entry = result.run.history[-1]
        message = f"{self._jobs[index].name}: done in {format_duration(result.run.seconds)}"
        if last_entry.val_loss is not None:
            message += f", val_loss={last_entry.val_loss:.4f}"
            message += f", val_accuracy={last_entry.val_accuracy:.4f}"
        logger.info("%s [%s]", message, self._format_finished_count())

    def _report_job(self, index: int, completed_epochs: float, metrics: str = "") -> None:
        job = self._jobs[index]
        self._completed_epochs[index] = completed_epochs
        detail = f"epoch {completed_epochs:.1f}/{job.config.train.epochs:g}{metrics}"
        self._on_progress(
            ProgressUpdate(job.name, completed_epochs, self._total_epochs[index], detail)
        )
        self._report_total()

    def _report_total(self) -> None:
        completed, total = sum(self._completed_epochs), sum(self._total_epochs)
        detail = f"{self._format_finished_count()}, {completed / total:.0%} of the epochs"
        self._on_progress(ProgressUpdate("Training", completed, total, detail))

    def _format_finished_count(self) -> str:
        return f"{len(self._finished_indices)}/{len(self._jobs)} {self._noun}s"


def log_training_start(
    jobs: Sequence[TrainingJob],
    noun: str,
    cached_count: int,
    worker_count: int,
    runtimes: set[Runtime],
    dependent_jobs: Sequence[TrainingJob],
) -> None:
    """Log what is about to be trained and where, and on a CPU the estimated time.

    Args:
        jobs: The jobs that are about to run.
        noun: What they train, such as `member`.
        cached_count: The number of further jobs whose results were cached.
        worker_count: The size of the pool.
        runtimes: The runtimes of the pool's workers.
        dependent_jobs: The members that are trained after `jobs`, if those are warm starts.
    """
    settings = sorted({f"{item.backend}, {item.device}, {item.precision}" for item in runtimes})
    workers = format_count(min(worker_count, len(jobs)), "worker")
    message = (
        f"Training {format_count(len(jobs), noun)} on {workers} ({'; '.join(settings)}); "
        f"{cached_count} already trained."
    )
    if all(runtime.device == "cpu" for runtime in runtimes):
        duration = _estimate_duration(jobs, worker_count, runtimes)
        message += f" Estimated time on a fast CPU: {duration}"
        if dependent_jobs:
            duration = _estimate_duration(dependent_jobs, worker_count, runtimes)
            message += f", and then {duration} for {format_count(len(dependent_jobs), 'member')}"
        message += "."
    logger.info(message)


def _estimate_duration(
    jobs: Sequence[TrainingJob], worker_count: int, runtimes: set[Runtime]
) -> str:
    job_seconds = [cost_model.estimate_job_seconds(job) for job in jobs]
    seconds = max(sum(job_seconds) / worker_count, *job_seconds)
    if any(runtime.precision == "float32" for runtime in runtimes):
        seconds *= cost_model.FLOAT32_SLOWDOWN
    return format_duration(math.ceil(seconds) + STARTUP_SECONDS)
