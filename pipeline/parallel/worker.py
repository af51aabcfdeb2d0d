"""The main loop of a worker process, which reads tasks from stdin and replies on stdout.

The process exits as soon as stdin closes, which also happens when its parent is killed.
"""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from functools import partial
from types import ModuleType
from typing import Any

from pipeline.errors import PipelineError
from pipeline.parallel.protocol import LazyPayload, MessageType, Task
from pipeline.progress import JobProgress

PROGRESS_INTERVAL_SECONDS = 0.25
# Keras and TensorFlow import these if they are installed, although a worker never uses them.
BLOCKED_MODULES = {
    "tensorflow": ("pandas", "sklearn", "matplotlib", "scipy", "jax"),
    "jax": ("pandas", "sklearn", "matplotlib"),
    "torch": ("pandas", "sklearn", "matplotlib"),
}


class ParentConnection:
    """The pipes to the parent process. It takes over the standard streams."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # On Windows, loading a library hangs while a thread is reading descriptor 0.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # Anything that libraries print goes to the log.
        self._last_progress_time = 0.0
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def receive_task(self) -> Task:
        """Wait for the next task. Loading one of its payloads requests it from the parent."""
        task: Task = self._messages.get()
        arguments = list(task.arguments)
        for index, argument in enumerate(arguments):
            if isinstance(argument, LazyPayload):
                arguments[index] = LazyPayload(argument.key, partial(self._request_payload, index))
        return Task(task.backend, task.name, tuple(arguments))

    def send_message(self, message_type: MessageType, value: Any) -> None:
        """Send one message to the parent."""
        pickle.dump((message_type, value), self._output, pickle.HIGHEST_PROTOCOL)
        self._output.flush()

    def send_progress(self, progress: JobProgress) -> None:
        """Send a progress message, unless the previous one is too recent."""
        if time.monotonic() > self._last_progress_time + PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = time.monotonic()
            self.send_message(MessageType.PROGRESS, progress)

    def _request_payload(self, argument_index: int) -> Any:
        self.send_message(MessageType.PAYLOAD_REQUEST, argument_index)
        return self._messages.get()

    def _read_messages(self) -> None:
        try:
            while True:
                self._messages.put(pickle.load(self._input))
        finally:
            traceback.print_exc()
            os._exit(1)


def main() -> None:
    """Run tasks until the parent closes the connection."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    connection = ParentConnection()
    tasks = _import_tasks()
    while True:
        task = connection.receive_task()
        options = {"on_progress": connection.send_progress} if task.name == "train" else {}
        try:
            result = getattr(tasks, task.name)(*task.arguments, **options)
            connection.send_message(MessageType.RESULT, result)
        except PipelineError as error:
            connection.send_message(MessageType.USER_ERROR, error)
        except Exception as error:
            source_file = traceback.extract_tb(error.__traceback__)[-1].filename
            description = f"A worker failed in {source_file}:\n{type(error).__name__}: {error}"
            connection.send_message(MessageType.INTERNAL_ERROR, description)


def _import_tasks() -> ModuleType:
    """Import Keras without BLOCKED_MODULES and garbage collection, which halves the time."""
    blocked_modules = BLOCKED_MODULES[os.environ["KERAS_BACKEND"]]
    sys.modules.update(dict.fromkeys(blocked_modules))  # type: ignore[arg-type]
    gc.disable()
    from pipeline.parallel import tasks

    gc.freeze()
    gc.enable()
    return tasks
