"""Setup that the commands which predict share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pipeline.cache import ResultCache
from pipeline.data.dataset import Dataset
from pipeline.ensemble import migrations, serialization
from pipeline.ensemble.ensemble import Ensemble
from pipeline.ensemble.predictor import Predictor
from pipeline.parallel.local_pool import LocalPool
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.paths import Workspace


@contextmanager
def open_predictor(workspace: Workspace, worker_count: int | None) -> Iterator[Predictor]:
    """Yield a predictor that uses the workspace's cache."""
    with closing(LocalPool(worker_count)) as pool:
        yield Predictor(pool, ResultCache(workspace.cache_directory))


def load_ensemble_and_dataset(loader: DataLoader) -> tuple[Ensemble, Dataset]:
    """Load models/ and derived/prepared/, and check that both match the current training files."""
    ensemble = serialization.load_ensemble(loader.workspace.model_directory)
    dataset = Dataset.load(loader.workspace.prepared_directory)
    loader.check_trained_on(ensemble.schema, dataset)
    return migrations.restore_validation_indices(ensemble, dataset.labels), dataset
