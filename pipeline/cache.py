"""The cache of trained members and other results, keyed by fingerprint."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline import npz
from pipeline.errors import OutputError


@dataclass(frozen=True)
class ResultCache:
    """Stores each result as NAMESPACE/FINGERPRINT.npz. The directory can be deleted at any time."""

    directory: Path | None = None  # None disables the cache.

    def load_arrays(self, namespace: str, fingerprint: str) -> list[np.ndarray]:
        """Return a cached result, or an empty list if it is missing or corrupted."""
        if self.directory is None:
            return []
        return npz.read_arrays(self.directory / namespace / f"{fingerprint}.npz")

    def save_arrays(self, namespace: str, fingerprint: str, *arrays: np.ndarray) -> None:
        """Store a result. Raises OutputError if the directory is full or read-only."""
        if self.directory is not None:
            npz.write_arrays(self.directory / namespace / f"{fingerprint}.npz", *arrays)

    def clear_namespace(self, namespace: str) -> None:
        """Delete the results of one namespace, as far as the directory is writable."""
        for path in self.directory.glob(f"{namespace}/[!.]*.npz") if self.directory else ():
            with suppress(OSError):
                path.unlink()

    def get_or_compute_text(
        self, namespace: str, fingerprint: str, compute_text: Callable[[], str]
    ) -> str:
        """Return the cached text, or compute it and cache it if the directory is writable."""
        if arrays := self.load_arrays(namespace, fingerprint):
            return arrays[0].tobytes().decode()
        text = compute_text()
        with suppress(OutputError):
            self.save_arrays(namespace, fingerprint, np.frombuffer(text.encode(), "uint8"))
        return text
