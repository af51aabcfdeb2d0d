"""Progress bars on a pseudo-terminal, where log lines must stay intact."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from support import STARTED_PROCESSES, set_params

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no pseudo-terminals")
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
CURSOR_UP, ERASE_LINE = "\x1b[1A", "\x1b[2K"
BAR_CHARACTER = "━"
LONG_MESSAGE = "[bold]784-[32C3]-10[/] " + "word " * 30 + "end"
PROGRESS_PROGRAM = f"""
import logging
from pipeline import console
from pipeline.progress import ProgressUpdate

with console.print_log_messages(), console.show_progress() as on_progress:
    on_progress(ProgressUpdate("[red]Training", 1, 4, "[/] detail"))
    on_progress(ProgressUpdate("member 0", 1, 2))
    logging.getLogger("pipeline").info({LONG_MESSAGE!r})
    on_progress(ProgressUpdate("member 0", 2, 2))
    console.print_text("during")
console.print_text("after")
"""


def run_in_terminal(*arguments):
    """Run Python with `arguments` on a pseudo-terminal, and return all that it wrote."""
    parent_descriptor, child_descriptor = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1"}
    process = psutil.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=child_descriptor,
        stderr=child_descriptor,
        env=environment,
    )
    STARTED_PROCESSES.append(process)
    os.close(child_descriptor)
    output = b""
    # On Linux, reading fails with EIO once the child has closed the terminal.
    with open(parent_descriptor, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            output += chunk
    assert process.wait(30) == 0, output
    return output.decode()


def render_screen(output):
    """Apply the cursor movements and erasures in `output`, and return the remaining lines."""
    lines, line_index = [""], 0
    for token in re.split(r"(\x1b\[[\d;?]*[A-Za-z]|\r|\n)", output):
        if token == "\n":
            line_index += 1
            if line_index == len(lines):
                lines.append("")
        elif token == CURSOR_UP:
            line_index -= 1
        elif token == ERASE_LINE:
            lines[line_index] = ""
        elif not token.startswith(("\x1b", "\r")):
            lines[line_index] += token
    return "\n".join(lines).rstrip("\n").splitlines()


def test_bars_are_drawn_and_erased_and_log_lines_remain():
    output = run_in_terminal("-c", PROGRESS_PROGRAM)
    assert BAR_CHARACTER in output
    assert "[red]Training" in output
    assert "[/] detail" in output
    assert output.rindex(SHOW_CURSOR) > output.rindex(HIDE_CURSOR)
    assert render_screen(output) == [LONG_MESSAGE, "during", "after"]


@pytest.mark.slow
def test_train_leaves_only_its_log_lines_on_the_screen(trained_workspace):
    set_params({"ensemble.size": 5})
    output = run_in_terminal("-m", "pipeline", "train", "--workers", "1")
    assert BAR_CHARACTER in output
    assert re.search(r"epoch [\d.]+/2, loss=\d\.\d{3}", output)
    source_line, start_line, *member_lines = render_screen(output)
    assert source_line == "Data source: data/raw"
    assert start_line.startswith("Training 2 members on 1 worker")
    assert len(member_lines) == 2
    for line in member_lines:
        assert re.fullmatch(r"member [34]: done in .*, val_accuracy=\S+ \[[12]/2 members\]", line)
