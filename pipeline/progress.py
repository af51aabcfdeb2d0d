"""The progress reports of the library and of its workers."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class ProgressUpdate:
    """The state of one running task. The task has ended when `completed` reaches `total`."""

    task: str  # identifies the task, such as "member 3"
    completed: float
    total: float
    detail: str = ""  # such as "epoch 1.2/2"


@dataclass(frozen=True)
class JobProgress:
    """The state of one running training job, as its worker reports it."""

    completed_epochs: float
    loss: float  # the mean over the latest training batches
    val_accuracy: float | None  # of the latest history entry; None without one, or without folds


# It may be called from several threads.
ProgressCallback = Callable[[ProgressUpdate], None]


def ignore_progress(*arguments: object) -> None:
    """Discard a progress report. This is the default for every progress callback."""
