"""Training each variant of a study several times, and scoring the runs."""

from dataclasses import dataclass

import numpy as np

from pipeline.config.params import Params
from pipeline.ensemble.aggregation import apply_temperature, fit_temperature
from pipeline.ensemble.ensemble import Member
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.ensemble.trainer import EnsembleTrainer
from pipeline.errors import ConfigError
from pipeline.formatting import format_count
from pipeline.metrics import Metric
from pipeline.study.config import CostType
from pipeline.study.statistics import split_shared_folds
from pipeline.training.job import TrainingJob


@dataclass(frozen=True)
class VariantRuns:
    """The runs of one variant. Each list has one item per run."""

    members: list[Member]
    scores: list[float]  # on the run's whole validation fold
    disjoint_scores: list[float]  # on the part of it that no other run is scored on

    @property
    def median_seconds(self) -> float:
        """The median training time."""
        return float(np.median([member.run.seconds for member in self.members]))

    @property
    def parameter_count(self) -> int:
        """The mean over the runs, whose networks differ if a `model` param is a list."""
        return int(np.mean([member.config.model_spec.parameter_count for member in self.members]))

    @property
    def multiply_add_count(self) -> int:
        """The mean multiply-adds of a forward pass."""
        specs = [member.config.model_spec for member in self.members]
        return int(np.mean([spec.multiply_add_count for spec in specs]))

    def compute_cost(self, cost_type: CostType) -> float:
        """Return the median seconds, or the mean of multiply-adds times epochs."""
        if cost_type == "seconds":
            return self.median_seconds
        costs = []
        for config in (member.config for member in self.members):
            epochs = config.train.epochs + config.train.pilot_epochs / 2  # on half of the rows
            costs.append(config.model_spec.multiply_add_count * epochs)
        return float(np.mean(costs))

    def compute_accuracy_curve(self) -> tuple[list[float], list[float]]:
        """Return the epochs and the mean validation accuracies, aligned at the last entry."""
        histories = [member.run.history for member in self.members]
        entry_count = min(map(len, histories))
        points = [
            [(entry.epoch, entry.val_accuracy) for entry in history[-entry_count:]]
            for history in histories
        ]
        epochs, accuracies = np.mean(np.array(points), axis=0).T
        return epochs.tolist(), accuracies.tolist()


def run_variants(
    variants: dict[str, Params], repeat_count: int, trainer: EnsembleTrainer, metric: Metric
) -> dict[str, VariantRuns]:
    """Train and score `repeat_count` runs of each variant, whose params must have no `auto`.

    Run i of a variant is its member i, so the variants are paired by seed and validation fold.
    Each run has its own warm start, since runs that shared one would not be independent.
    """
    jobs = []
    for name, params in variants.items():
        job_name = f"{name}, run"
        jobs += create_member_jobs(
            trainer.dataset, params, repeat_count, job_name, config_cycle_length=1
        )
    _check_fold_sizes(jobs[:repeat_count])
    validation = next(iter(variants.values())).validation
    members = trainer.train_members(trainer.add_warm_starts(jobs, validation, base_seed=None))
    runs = {}
    for index, name in enumerate(variants):
        variant_members = members[index * repeat_count : (index + 1) * repeat_count]
        runs[name] = _score_runs(variant_members, trainer.dataset.labels, metric)
    return runs


def _check_fold_sizes(jobs: list[TrainingJob]) -> None:
    """Raise ConfigError if a fold, such as one small group, has fewer rows than runs to score."""
    folds = [job.fold for job in jobs]
    for job in jobs:
        row_count, run_count = len(job.validation_indices), folds.count(job.fold)
        if job.fold is not None and row_count < run_count:
            raise ConfigError(
                f"Fold {job.fold} has {format_count(row_count, 'row')}, too few to score "
                f"{run_count} runs on disjoint rows. Lower validation.folds or the repeats.",
                "validation.folds",
            )


def _score_runs(members: list[Member], all_labels: np.ndarray, metric: Metric) -> VariantRuns:
    scores, disjoint_scores = [], []
    fold_slices = split_shared_folds([member.fold for member in members])
    for member, fold_slice in zip(members, fold_slices, strict=True):
        labels = all_labels[member.validation_indices]
        temperature = fit_temperature(member.validation_probabilities, labels)
        probabilities = apply_temperature(member.validation_probabilities, temperature)
        scores.append(metric.compute_score(probabilities, labels))
        disjoint_scores.append(metric.compute_score(probabilities[fold_slice], labels[fold_slice]))
    return VariantRuns(members, scores, disjoint_scores)
