"""Creating training jobs from params and a dataset."""

import functools

import numpy as np

from pipeline.config.params import Params
from pipeline.data import splits
from pipeline.data.dataset import Dataset
from pipeline.data.schema import Schema
from pipeline.errors import ConfigError
from pipeline.training.job import MemberConfig, TrainingJob


def create_member_jobs(
    dataset: Dataset, params: Params, job_count: int, name: str, config_cycle_length: int
) -> list[TrainingJob]:
    """Create the jobs of the first `job_count` members.

    Args:
        dataset: The training set.
        params: Params without `auto`.
        job_count: The number of members.
        name: The prefix of the job names, such as `member`.
        config_cycle_length: See `splits.get_member_fold`.
    """
    validation, base_seed = params.validation, params.ensemble.seed
    row_folds = splits.assign_folds(dataset.labels, dataset.groups, validation)

    @functools.cache  # Members of one fold share the arrays.
    def split_indices(fold: int | None) -> tuple[np.ndarray, np.ndarray]:
        train_indices = remove_excluded_rows(np.flatnonzero(row_folds != fold), dataset.schema)
        return train_indices, np.flatnonzero(row_folds == fold)

    jobs = []
    for index in range(job_count):
        config = create_member_config(dataset.schema, params, index)
        fold = splits.get_member_fold(index, validation.folds, config_cycle_length)
        job_name, seed = f"{name} {index}", base_seed + index
        jobs.append(TrainingJob(job_name, config, seed, fold, *split_indices(fold)))
    return jobs


def create_member_config(schema: Schema, params: Params, member_index: int) -> MemberConfig:
    """Combine one member's params with the shape and the classes of the training set."""
    model, augment, train = params.get_member_sections(member_index)
    return MemberConfig(
        model=model,
        input_shape=schema.shape,
        class_count=len(schema.classes),
        max_pixel_value=schema.max_pixel_value,
        augment=augment,
        train=train,
    )


def remove_excluded_rows(indices: np.ndarray, schema: Schema) -> np.ndarray:
    """Return `indices` without the rows of `data.exclude`. Raises ConfigError if none is left."""
    remaining_indices = indices[~np.isin(indices, schema.excluded)]
    if not len(remaining_indices):
        raise ConfigError(
            f"data.exclude lists {len(schema.excluded):,} of {schema.row_count:,} rows, which "
            "leaves a member without training rows.",
            "data.exclude",
        )
    return remaining_indices
