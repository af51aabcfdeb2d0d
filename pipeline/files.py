"""Atomic file writes, and the check that protects existing files from being overwritten."""

import csv
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import OutputError

FORMULA_PREFIXES = tuple("=+-@\t\r")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    Writing to `path` directly would also corrupt a cache that holds a hard link to it.

    Raises:
        OutputError: If the file cannot be written.
    """
    temporary_path = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            os.replace(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_overwrite(path: Path, suffix: str, is_replaceable: Callable[[Path], bool]) -> None:
    """Check that writing an output to `path` overwrites no user file.

    Args:
        path: The output file.
        suffix: The file extension that the output must have.
        is_replaceable: Returns whether an existing file is an unmodified output of the same type.

    Raises:
        OutputError: If the extension is wrong, or `path` exists and is neither empty nor
            replaceable.
    """
    if path.suffix.lower() != suffix:
        raise OutputError(f"Will not write {path}: expected the file extension {suffix}.")
    if not os.path.lexists(path):
        return
    if not path.is_file() or (path.stat().st_size > 0 and not is_replaceable(path)):
        raise OutputError(
            f"Will not overwrite {path}: it is not an unmodified output of the same type. "
            "Choose another path, or remove the file."
        )


def compute_sha256(content: bytes | memoryview) -> str:
    """Return the SHA-256 digest of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` atomically, creating the parent directories."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    """Write `value` atomically as indented JSON."""
    write_bytes(path, json.dumps(value, indent=2).encode() + b"\n")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` atomically as UTF-8 CSV with LF line endings."""
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(rows)


def escape_formula(field: str) -> str:
    """Prefix `field` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_negative_integer = field.startswith("-") and field[1:].isdigit()
    is_formula = field.startswith(FORMULA_PREFIXES) and not is_negative_integer
    return f"'{field}" if is_formula else field
