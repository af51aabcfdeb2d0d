"""The pickled messages between a parent process and its workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

import numpy as np

from pipeline.data.dataset import Dataset

# The functions of the `tasks` module, which the parent cannot import without Keras.
TaskName = Literal["get_runtime", "train", "predict", "compute_activations", "export"]


@dataclass(frozen=True)
class Task:
    """A request to call a function of the `tasks` module on a Keras backend."""

    backend: str
    name: TaskName
    arguments: tuple


class MessageType(Enum):
    """The messages that a worker sends during a task, each with one value."""

    PROGRESS = auto()  # a JobProgress
    PAYLOAD_REQUEST = auto()  # the index of a LazyPayload argument; the parent sends its content
    RESULT = auto()  # the task's return value
    USER_ERROR = auto()  # a PipelineError
    INTERNAL_ERROR = auto()  # the description of any other exception


@dataclass(frozen=True)
class LazyPayload:
    """A large argument that is sent only if the worker requests it, so that it can be cached."""

    key: str  # Equal keys imply equal content.
    load: Callable[[], Any] = field(compare=False)

    def __reduce__(self) -> tuple[type, tuple]:
        """Pickle only the key."""
        return LazyPayload, (self.key, None)


def create_dataset_payload(dataset: Dataset) -> LazyPayload:
    """Wrap the images and labels. Memory-mapped images are sent as their path, and so shared."""
    path = dataset.images.filename if isinstance(dataset.images, np.memmap) else None
    key = f"{dataset.schema.digest} {path}"
    return LazyPayload(key, lambda: (path or dataset.images, dataset.labels))
