"""Creating the EnsembleTrainer for the commands that train."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pipeline import console
from pipeline.cache import ResultCache
from pipeline.data.dataset import Dataset
from pipeline.ensemble.trainer import EnsembleTrainer, open_trainer
from pipeline.workspace.paths import Workspace

DASK_LOGGER_NAMES = ("distributed", "tornado", "asyncio")


@contextmanager
def open_workspace_trainer(
    workspace: Workspace,
    dataset: Dataset,
    backend: str,
    worker_count: int | None,
    scheduler_address: str | None,
) -> Iterator[EnsembleTrainer]:
    """Yield a trainer that uses the workspace's cache and shows its progress."""
    if scheduler_address:
        _silence_dask()
    cache = ResultCache(workspace.cache_directory)
    with (
        console.show_progress() as on_progress,
        open_trainer(
            dataset, backend, cache, on_progress, worker_count, scheduler_address
        ) as trainer,
    ):
        yield trainer


def _silence_dask() -> None:
    """Dask logs tracebacks for the errors that DaskPool reports in one line."""
    with suppress(ImportError):
        import distributed  # noqa: F401  (It configures its loggers on import.)
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(DASK_LOGGER_NAMES):
            logging.getLogger(name).setLevel(logging.CRITICAL)
