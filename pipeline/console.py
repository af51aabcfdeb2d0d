"""All terminal output: results, tables, log messages and progress bars.

Text is escaped before it is printed, because it may come from the user's files.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.formatting import escape_text, format_duration
from pipeline.progress import ProgressCallback, ProgressUpdate

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

PROGRESS_LINE_INTERVAL_SECONDS = 20  # where stdout is a log or a notebook
DUMB_TERMINAL_TYPES = ("dumb", "unknown")  # values of TERM for which Rich draws no bars
MAX_TABLE_WIDTH = 100_000  # A terminal wraps long lines, whereas Rich would truncate the values.
TABLE_BOX = "    \n    \n -  \n    \n    \n    \n    \n    \n"  # only a rule under the header

_package_logger = logging.getLogger("pipeline")
_logging_lock = threading.Lock()


def print_text(text: object = "") -> None:
    """Print a line to stdout."""
    print(escape_text(text), flush=True)


def print_error(text: object) -> None:
    """Print a line to stderr."""
    print(escape_text(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print left-aligned columns, with one line per row."""
    from rich.box import Box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def create_text(value: object) -> Text:
        return Text(escape_text(value).replace("\n", r"\n"))

    table = Table(box=Box(TABLE_BOX, ascii=True), show_edge=False, padding=(0, 1, 0, 0))
    for name in header:
        table.add_column(create_text(name))
    for row in rows:
        table.add_row(*map(create_text, row))
    console = Console(width=MAX_TABLE_WIDTH, force_jupyter=False)
    for segments in console.render_lines(table, pad=False):
        print_text("".join(segment.text for segment in segments).rstrip())


class _ConsoleHandler(logging.Handler):
    """Prints the log records of the thread that created it."""

    def __init__(self, saved_settings: tuple[int, bool]) -> None:
        super().__init__()
        self.saved_settings = saved_settings  # the logger's own `level` and `propagate`
        self.thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread_id:
            print_text(record.getMessage())


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the current thread's INFO messages of the `pipeline` logger within the block.

    Meanwhile that logger does not propagate to the root logger, which would print them again.
    """
    with _logging_lock:
        active_handlers = _list_console_handlers()
        saved_settings = _package_logger.level, _package_logger.propagate
        if active_handlers:
            saved_settings = active_handlers[0].saved_settings
        handler = _ConsoleHandler(saved_settings)
        _package_logger.addHandler(handler)
        _package_logger.setLevel(logging.INFO)
        _package_logger.propagate = False
    try:
        yield
    finally:
        with _logging_lock:
            _package_logger.removeHandler(handler)
            if not _list_console_handlers():
                level, _package_logger.propagate = saved_settings
                _package_logger.setLevel(level)


def _list_console_handlers() -> list[_ConsoleHandler]:
    return [handler for handler in _package_logger.handlers if isinstance(handler, _ConsoleHandler)]


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws progress bars on a terminal, and prints lines elsewhere."""
    if not sys.stdout.isatty() or os.environ.get("TERM", "").lower() in DUMB_TERMINAL_TYPES:
        yield _ProgressLines().handle_update
        return
    bars = _ProgressBars()
    try:
        yield bars.handle_update
    finally:
        bars.close()


class _ProgressLines:
    """Periodically prints the oldest running task, and the detail of its oldest subtask.

    All tasks that start while the oldest one is running are its subtasks.
    """

    def __init__(self) -> None:
        self._start_times: dict[str, float] = {}
        self._details: dict[str, str] = {}  # by task, from the oldest to the newest
        self._last_print_time = time.monotonic()
        self._lock = threading.Lock()

    def handle_update(self, update: ProgressUpdate) -> None:
        now = time.monotonic()
        with self._lock:
            start_time = self._start_times.setdefault(update.task, now)
            self._details[update.task] = update.detail
            if update.completed >= update.total:
                del self._start_times[update.task], self._details[update.task]
                return
            is_oldest = update.task == next(iter(self._start_times))
            is_due = now > max(start_time, self._last_print_time) + PROGRESS_LINE_INTERVAL_SECONDS
            if is_oldest and is_due:
                self._last_print_time = now
                print_text(self._format_line(update, now - start_time))

    def _format_line(self, update: ProgressUpdate, elapsed_seconds: float) -> str:
        line = f"{update.task}: {_format_status(update, elapsed_seconds)}"
        for task, detail in self._details.items():
            if task != update.task and detail:
                return f"{line}; {task}: {detail}"
        return line


class _ProgressBars:
    """Shows a Rich progress bar for each running task."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._tasks: dict[str, tuple[TaskID, float]] = {}  # Rich's id and the start time
        self._is_closed = False
        self._lock = threading.Lock()

    def handle_update(self, update: ProgressUpdate) -> None:
        with self._lock:
            if self._is_closed:
                return
            progress = self._progress = self._progress or _start_rich_progress()
            if update.task not in self._tasks:
                task_id = progress.add_task(escape_text(update.task), total=update.total, status="")
                self._tasks[update.task] = task_id, time.monotonic()
            task_id, start_time = self._tasks[update.task]
            status = _format_status(update, time.monotonic() - start_time)
            progress.update(task_id, completed=update.completed, status=status)
            if update.completed >= update.total:
                progress.remove_task(task_id)
                del self._tasks[update.task]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._progress:
                self._progress.stop()


def _start_rich_progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(force_jupyter=False, soft_wrap=True),
        refresh_per_second=2,
        transient=True,
    )
    progress.start()
    return progress


def _format_status(update: ProgressUpdate, elapsed_seconds: float) -> str:
    if not update.completed or elapsed_seconds < 1:
        return update.detail
    remaining_seconds = elapsed_seconds * (update.total / update.completed - 1)
    return f"{update.detail}, {format_duration(remaining_seconds)} left"
