"""Lists of arrays in checksummed .npz files."""

import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from pipeline import files


def write_arrays(path: Path, *arrays: np.ndarray) -> None:
    """Write `arrays` atomically to one .npz file."""
    with files.replace_atomically(path) as temporary_path:
        np.savez(temporary_path, *arrays)


def read_arrays(path: Path) -> list[np.ndarray]:
    """Return the arrays in a .npz file, or an empty list if it is missing or corrupted."""
    with (
        suppress(zipfile.BadZipFile, OSError, ValueError, EOFError, RuntimeError),
        path.open("rb") as file,
        np.load(file) as archive,
    ):
        if archive.zip.testzip() is None:
            return list(archive.values())
    return []
