"""A trained ensemble in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.config.params import SECTION_CLASSES, Params, Plan
from pipeline.data.schema import Schema
from pipeline.ensemble.aggregation import apply_temperature, average_out_of_fold
from pipeline.files import compute_sha256
from pipeline.metrics import METRICS, Metric
from pipeline.training.job import MemberConfig, TrainingRun

# These only locate files, and a mirror's URL may hold credentials, so they are not stored.
LOCATION_PARAMS = ("data.source", "data.mirror", "data.train", "data.test")


@dataclass(frozen=True)
class Member:
    """One trained network of an ensemble."""

    config: MemberConfig
    seed: int
    fold: int | None
    fingerprint: str
    run: TrainingRun
    model_bytes: bytes  # the content of a .keras file
    validation_indices: np.ndarray | None  # None in format 1, which did not store them
    validation_probabilities: np.ndarray
    pseudo_label_count: int

    @cached_property
    def model_digest(self) -> str:
        """The SHA-256 digest of the .keras file."""
        return compute_sha256(self.model_bytes)


@dataclass(frozen=True)
class Ensemble:
    """The members, and everything else that prediction and evaluation need."""

    members: list[Member]
    schema: Schema  # of the training set
    training_image_hashes: np.ndarray
    params: Params  # with `auto` resolved
    plan: Plan
    temperature: float

    @property
    def metric(self) -> Metric:
        """The resolved `validation.metric`."""
        return METRICS[self.schema.resolve_metric(self.params.validation.metric)]

    @property
    def param_sections(self) -> dict[str, dict[str, Any]]:
        """The params outside `data`, nested by section as they are stored."""
        return {name: self.params.get_section(name) for name in SECTION_CLASSES if name != "data"}

    @property
    def data_params(self) -> dict[str, Any]:
        """The `data.*` params that determine how images are read, by dotted name."""
        values = self.params.select_values("data.")
        return {name: value for name, value in values.items() if name not in LOCATION_PARAMS}

    def compute_oof_probabilities(self) -> np.ndarray:
        """Return calibrated out-of-fold probabilities for every training row.

        The shape is (row_count, class_count). A row that no member held out is NaN.
        """
        indices, average = compute_oof_average(self.members)
        probabilities = np.full((self.schema.row_count, len(self.schema.classes)), np.nan)
        probabilities[indices] = apply_temperature(average, self.temperature)
        return probabilities

    def is_training_image(self, image_hashes: np.ndarray) -> np.ndarray:
        """Return a mask of the `image_hashes` that occur in the training set."""
        return np.isin(image_hashes, self.training_image_hashes)


def compute_oof_average(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that any of `members` held out, and their uncalibrated mean probabilities."""
    predictions = []
    for member in members:
        indices = member.validation_indices
        if indices is None:
            indices = np.empty(0, int)
        predictions.append((indices, member.validation_probabilities[: len(indices)]))
    return average_out_of_fold(predictions)
