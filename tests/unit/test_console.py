"""Tables, log messages and progress lines, where stdout is not an interactive terminal."""

import io
import logging
import sys
import threading
from types import SimpleNamespace

import pytest

from pipeline import console
from pipeline.progress import ProgressUpdate

logger = logging.getLogger("pipeline.test")


@pytest.fixture
def clock(monkeypatch):
    """Replace the console's clock with one that returns the attribute `seconds`."""
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(console, "time", clock)
    return clock


def test_table_has_aligned_columns_and_a_rule(capsys):
    console.print_table(["name", "n"], [["a", 100], ["longer", ""]])
    header, rule, *rows = capsys.readouterr().out.splitlines()
    assert header == "name    n"
    assert rule.startswith("------")
    assert set(rule) <= {"-", " "}
    assert rows == ["a       100", "longer"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[bold]a[/bold] [/] :smile:", "[bold]a[/bold] [/] :smile:"),
        ("784-[32C3]-10", "784-[32C3]-10"),
        ("\x1b[31ma\tb\r\nc\x9b", r"\x1b[31ma\tb\r\nc\x9b"),
        (" a  b", " a  b"),
        ("word " * 200 + "end", "word " * 200 + "end"),
    ],
    ids=["markup", "brackets", "control_characters", "spaces", "long"],
)
def test_table_prints_values_literally(capsys, monkeypatch, value, expected):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "20")
    console.print_table([value, "x"], [[value, "y"]])
    header, _, row = capsys.readouterr().out.splitlines()
    assert header == f"{expected}  x"
    assert row == f"{expected}  y"


def test_table_aligns_wide_characters_by_display_width(capsys):
    console.print_table(["a", "b"], [["数字", 1], ["abcd", 2]])
    assert capsys.readouterr().out.splitlines()[2:] == ["数字  1", "abcd  2"]


def test_table_escapes_characters_that_stdout_cannot_encode(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", stdout)
    console.print_table(["a"], [["é"]])
    assert stdout.buffer.getvalue().splitlines()[2] == rb"\xe9"


def test_logger_settings_are_restored_after_an_exception(caplog):
    package_logger = logging.getLogger("pipeline")
    with caplog.at_level(logging.ERROR, "pipeline"):
        with pytest.raises(RuntimeError), console.print_log_messages():
            raise RuntimeError
        assert package_logger.level == logging.ERROR
    assert package_logger.propagate
    assert package_logger.handlers == []


def test_concurrent_threads_print_each_message_once(capsys):
    barrier = threading.Barrier(2, timeout=10)

    def log_message(message):
        with console.print_log_messages():
            barrier.wait()
            logger.info(message)
            barrier.wait()

    thread = threading.Thread(target=log_message, args=("first",))
    thread.start()
    log_message("second")
    thread.join()
    output = capsys.readouterr().out
    assert (output.count("first"), output.count("second")) == (1, 1)
    package_logger = logging.getLogger("pipeline")
    assert package_logger.level == logging.NOTSET
    assert package_logger.propagate


def test_progress_lines_show_the_oldest_task_once_per_interval(capsys, clock):
    with console.show_progress() as on_progress:
        for seconds in range(0, 101, 10):
            clock.seconds = seconds
            on_progress(ProgressUpdate("Training", seconds, 100, f"{seconds}%"))
            on_progress(ProgressUpdate("member 0", seconds, 100))
    assert capsys.readouterr().out.splitlines() == [
        "Training: 30%, 70 s left",
        "Training: 60%, 40 s left",
        "Training: 90%, 10 s left",
    ]


def test_progress_lines_include_the_oldest_running_subtask(capsys, clock):
    with console.show_progress() as on_progress:
        on_progress(ProgressUpdate("Training", 0, 4))
        for task in ("member 0", "member 1", "member 2"):
            on_progress(ProgressUpdate(task, 1, 3, "loss=0.900"))
        on_progress(ProgressUpdate("member 0", 3, 3))
        on_progress(ProgressUpdate("member 1", 2, 3, "loss=0.500"))
        clock.seconds = 30
        on_progress(ProgressUpdate("Training", 2, 4, "50%"))
    assert capsys.readouterr().out == "Training: 50%, 30 s left; member 1: loss=0.500\n"


def test_dumb_terminal_gets_progress_lines(capsys, clock, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    with console.show_progress() as on_progress:
        on_progress(ProgressUpdate("Training", 0, 2, "0%"))
        clock.seconds = 30
        on_progress(ProgressUpdate("Training", 1, 2, "50%"))
    assert capsys.readouterr().out == "Training: 50%, 30 s left\n"
