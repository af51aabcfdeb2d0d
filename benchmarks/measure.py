"""Measuring a command's wall time and peak memory."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Poll often at first for a precise time, and then rarely, so that polling uses little CPU.
FAST_POLL_DURATION_SECONDS = 20
FAST_POLL_INTERVAL_SECONDS = 0.02
SLOW_POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class ResourceUsage:
    """A command's wall time, and the peak resident set size of its largest single process."""

    seconds: float
    max_rss_gb: float


def measure_command(command: str, directory: Path = Path(), quiet: bool = True) -> ResourceUsage:
    """Run `command`, split at whitespace, in `directory`. Exit if it fails.

    With `quiet`, its stdout is discarded.
    """
    start_time = time.perf_counter()
    stdout = subprocess.DEVNULL if quiet else None
    process = psutil.Popen(command.split(), cwd=directory, stdout=stdout)
    max_rss_bytes = 0
    while True:
        polls_fast = time.perf_counter() - start_time < FAST_POLL_DURATION_SECONDS
        poll_interval = FAST_POLL_INTERVAL_SECONDS if polls_fast else SLOW_POLL_INTERVAL_SECONDS
        with suppress(psutil.TimeoutExpired):
            if exit_code := process.wait(poll_interval):
                raise SystemExit(f"`{command}` failed with exit code {exit_code}.")
            return ResourceUsage(time.perf_counter() - start_time, max_rss_bytes / 1e9)
        with suppress(psutil.Error):
            process_tree = [process, *process.children(recursive=True)]
            rss_bytes = [descendant.memory_info().rss for descendant in process_tree]
            max_rss_bytes = max(max_rss_bytes, *rss_bytes)
