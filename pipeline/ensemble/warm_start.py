"""Warm starts (`train.pilot_epochs`): the early training that members would each repeat.

One model is pretrained on the even folds and one on the odd folds. A member is initialized from
the one that has not seen its validation fold, so its predictions there stay out of fold.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.config.schema import ValidationConfig
from pipeline.data import splits
from pipeline.data.dataset import Dataset
from pipeline.ensemble.jobs import remove_excluded_rows
from pipeline.training.job import MemberConfig, TrainingJob

MAX_VALIDATION_ROW_COUNT = 1000  # A warm-start model's validation score is only logged.


@dataclass(frozen=True)
class WarmStartKey:
    """Identifies a pretrained model. Members with equal keys share one."""

    config: MemberConfig
    held_out_parity: int  # 0 if it holds out the even folds, and 1 if the odd folds
    seed: int


def get_warm_start_key(job: TrainingJob, base_seed: int | None) -> WarmStartKey | None:
    """Return the model that `job` starts from, if any. Without `base_seed`, it is not shared."""
    if not job.config.train.pilot_epochs:
        return None
    parity = (job.seed if job.fold is None else job.fold) % 2
    return WarmStartKey(job.config, parity, job.seed if base_seed is None else base_seed + parity)


def create_pretraining_jobs(
    keys: list[WarmStartKey], dataset: Dataset, validation: ValidationConfig
) -> list[TrainingJob]:
    """Create one job for each key."""
    parities = _assign_parities(dataset, validation)
    jobs = []
    for index, key in enumerate(keys):
        train_config = key.config.train
        overrides = {"epochs": train_config.pilot_epochs, "pilot_epochs": 0, "freeze_layers": 0}
        config = key.config.model_copy(update={"train": train_config.model_copy(update=overrides)})
        is_held_out = parities == key.held_out_parity
        held_out_indices = np.flatnonzero(is_held_out)
        stride = len(held_out_indices) // MAX_VALIDATION_ROW_COUNT + 1
        job = TrainingJob(
            name=f"warm-start model {index}",
            config=config,
            seed=key.seed,
            fold=None,
            train_indices=remove_excluded_rows(np.flatnonzero(~is_held_out), dataset.schema),
            validation_indices=held_out_indices[::stride],
            computes_label_probabilities=train_config.focus > 0,
        )
        jobs.append(job)
    return jobs


def _assign_parities(dataset: Dataset, validation: ValidationConfig) -> np.ndarray:
    """Return the parity of each row's fold or, without folds and groups, of its index."""
    if not validation.folds:
        if np.array_equal(dataset.groups, dataset.image_hashes) or not np.ptp(dataset.groups):
            return np.arange(len(dataset.labels)) % 2
        validation = validation.model_copy(update={"folds": 2})
    return splits.assign_folds(dataset.labels, dataset.groups, validation) % 2
