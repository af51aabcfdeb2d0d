"""The copy of a workspace in which `dvc exp run --temp` and `--queue` run."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pipeline.data import listing
from pipeline.errors import DataError
from pipeline.workspace.paths import Workspace

MAX_COPY_OPTIONS = 10  # More -C options than this make the command unreadable.


def check_data_copied(workspace: Workspace, directory: Path) -> None:
    """Raise with the `dvc exp run` options to add if the copy lacks files of the main workspace.

    Args:
        workspace: The copy, or the main workspace itself.
        directory: The data directory, relative to the workspace root.
    """
    missing_paths = list(_find_missing_paths(workspace, directory))
    if not missing_paths:
        return
    # -C with a path outside the workspace would write outside the copy.
    if len(missing_paths) <= MAX_COPY_OPTIONS and os.pardir not in directory.parts:
        options = [part for path in missing_paths for part in ("-C", path.as_posix())]
    else:
        absolute_path = (workspace.main.root / directory).resolve().as_posix()
        options = ["-S", f"data.source={_quote_param_value(absolute_path)}"]
    arguments = subprocess.list2cmdline(options) if os.name == "nt" else shlex.join(options)
    raise DataError(
        f"This copy of the workspace lacks the git-ignored files in {directory.as_posix()}/. "
        f"In the workspace root, add these options to `dvc exp run`: {arguments}"
    )


def _find_missing_paths(workspace: Workspace, path: Path) -> Iterator[Path]:
    """Yield the topmost missing paths: `-C DIRECTORY` fails if the copy has that directory."""
    original, copy = workspace.main.root / path, workspace.root / path
    if original.resolve() == copy.resolve():
        return
    if not copy.exists():
        if original.is_file() or any(paths for _, paths in listing.walk_directory(original)):
            yield path
    elif original.is_dir():
        for name in sorted(os.listdir(original)):
            if not listing.IGNORED_PATH_PATTERN.search(name):
                yield from _find_missing_paths(workspace, path / name)


def _quote_param_value(value: str) -> str:
    """Quote for the Hydra override grammar, which `dvc exp run -S` parses."""
    if re.fullmatch(r"[\w/.:-]+", value, re.ASCII):
        return value
    quote = "'" if os.name == "nt" else '"'  # The one that the shell quoting leaves unescaped.
    return quote + value.replace(quote, f"\\{quote}") + quote
