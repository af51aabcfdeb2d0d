"""The inputs and the results of training one member. This module does not import Keras."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from pipeline.config.schema import AugmentConfig, ModelConfig, TrainConfig
from pipeline.files import compute_sha256
from pipeline.fingerprint import compute_fingerprint
from pipeline.network.model_spec import ModelSpec
from pipeline.network.runtime import Runtime


class MemberConfig(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """A member's resolved configuration. The aliases are its keys in a manifest."""

    model: ModelConfig
    input_shape: Annotated[tuple[int, int, int], Field(alias="shape")]
    class_count: Annotated[int, Field(alias="classes")]
    max_pixel_value: Annotated[int, Field(alias="peak")]
    augment: AugmentConfig
    train: TrainConfig

    @property
    def model_spec(self) -> ModelSpec:
        """The specification of the member's network."""
        return ModelSpec(self.model, self.input_shape, self.class_count, self.max_pixel_value)

    @property
    def frozen_layer_count(self) -> int:
        """The number of leading layers to freeze: `train.freeze_layers`, within its limits."""
        if self.train.optimizer != "muon":
            return 0
        layer_types = [layer.layer_type for layer in self.model_spec.layers]
        hidden_layer_count = layer_types.count("conv") + layer_types.count("dense")
        return min(self.train.freeze_layers, hidden_layer_count // 2)

    def get_batch_size(self, row_count: int) -> int:
        """Return `train.batch_size`, limited to `row_count`: a larger batch would repeat rows."""
        return min(self.train.batch_size, max(2, row_count))


@dataclass(frozen=True)
class PseudoLabels:
    """Labels that a teacher predicted for some unlabeled images."""

    unlabeled_images: np.ndarray
    indices: np.ndarray  # into `unlabeled_images`
    labels: np.ndarray  # one class index for each of `indices`


@dataclass(frozen=True)
class WarmStartCheckpoint:
    """The initial weights of a member, trained without any of that member's validation rows."""

    fingerprint: str
    model_bytes: bytes  # the content of a .keras file
    label_probabilities: np.ndarray  # see TrainingResult


@dataclass(frozen=True)
class TrainingJob:
    """One network to train."""

    name: str  # for log messages
    config: MemberConfig
    seed: int
    fold: int | None
    train_indices: np.ndarray
    validation_indices: np.ndarray
    pseudo_labels: PseudoLabels | None = None
    warm_start: WarmStartCheckpoint | None = None
    computes_label_probabilities: bool = False

    @property
    def pseudo_label_count(self) -> int:
        """The number of pseudo-labeled training images."""
        return len(self.pseudo_labels.indices) if self.pseudo_labels else 0

    @property
    def train_row_count(self) -> int:
        """The number of training images, including pseudo-labeled ones."""
        return len(self.train_indices) + self.pseudo_label_count

    def compute_fingerprint(self, dataset_digest: str, runtime: Runtime) -> str:
        """Return a digest of everything that determines the job's result."""
        # `runtime` has the resolved precision, and the budget only affects other config values.
        config = self.config.model_dump(exclude={"train": {"precision", "budget"}})
        arrays = [self.train_indices.astype("<i8"), self.validation_indices.astype("<i8")]
        if pseudo_labels := self.pseudo_labels:
            arrays += [pseudo_labels.unlabeled_images[pseudo_labels.indices], pseudo_labels.labels]
        return compute_fingerprint(
            config,
            self.seed,
            [compute_sha256(array.data) for array in arrays],
            self.warm_start.fingerprint if self.warm_start else None,
            self.computes_label_probabilities,
            dataset_digest,
            runtime,
        )


class HistoryEntry(BaseModel, frozen=True):
    """One point of the learning curves. The field names are stored in manifests."""

    epoch: float
    loss: float  # on the augmented training batches since the previous entry
    accuracy: float
    val_loss: float | None = None
    val_accuracy: float | None = None


class TrainingRun(BaseModel, frozen=True):
    """Where a member was trained, for how long, and its learning curves."""

    runtime: Runtime
    seconds: float
    history: list[HistoryEntry]


@dataclass(frozen=True)
class TrainingResult:
    """The result of a TrainingJob."""

    model_bytes: bytes  # the content of a .keras file
    validation_probabilities: np.ndarray  # (validation row count, class_count)
    run: TrainingRun
    # The predicted probability of each dataset row's label, which initializes hard-example
    # sampling after a warm start. It is empty unless the job computes it.
    label_probabilities: np.ndarray
