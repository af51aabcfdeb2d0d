"""The sections of params.yaml, with one resolved value per key.

Each attribute's docstring is its comment in params.yaml. A default is the meaning of an omitted
key, so it must never change; the `default` preset defines the values of a new params.yaml.
"""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Backend = Literal["tensorflow", "jax", "torch"]
MetricName = Literal["accuracy", "balanced_accuracy", "macro_f1", "log_loss", "auc"]
PositiveInt = Annotated[int, Field(ge=1)]
PositiveFloat = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
ImageSize = Annotated[list[PositiveInt | Literal[-1]], Field(min_length=2, max_length=2)]


class StrictConfig(BaseModel):
    """An immutable config that rejects unknown keys and does not convert between types."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class DataConfig(StrictConfig):
    """The `data` section: where the images are, and how to read them."""

    source: Annotated[str, Field(min_length=1)] = "auto"
    """auto (data/raw/, or the sample if it is empty), a directory, sample, mnist or kaggle:NAME"""
    train: str | None = None
    """training file or directory; null selects the one with "train" in its name"""
    test: str | None = None
    """test file or directory; null selects the one with "test" in its name"""
    label_column: str | int | None = None
    """name or index (0 is first, -1 last) of the label column or directory level; null infers it"""
    id_column: str | int | None = None
    """name or index of the id column; null infers it, if there is one"""
    group_column: str | int | None = None
    """column or directory level of rows that share a fold, or none; null infers it"""
    shape: ImageSize | None = None
    """[height, width]; null infers it, and resizes image files to at most 64 pixels"""
    exclude: Annotated[str, Field(min_length=1)] | None = None
    """CSV of rows that are scored but not trained on, such as part of doubtful-labels.csv"""
    submission_labels: Literal["names", "indices"] | list[str | int] | None = None
    """what to submit for each class: names, indices or a list; null follows the sample"""
    channels: PositiveInt | None = None
    """values per pixel: 1 for grayscale, 3 for RGB; null infers it"""
    channels_first: bool | None = None
    """true if a row stores one whole channel after another; null infers it"""
    transpose: bool = False
    """true if images are stored in column-major order, as in EMNIST"""
    as_is: bool = False
    """true skips the checks for inverted, transposed or rescaled images and non-class labels"""
    mirror: str | None = None
    """URL or directory of the MNIST files; null tries the public mirrors"""

    @field_validator("source")
    @classmethod
    def _check_kaggle_name(cls, source: str) -> str:
        if source.startswith("kaggle:") and not re.fullmatch(r"kaggle:[\w-]+(/[\w-]+)?", source):
            raise ValueError("expected kaggle:COMPETITION or kaggle:OWNER/DATASET")
        return source

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: list[int] | None) -> list[int] | None:
        if shape == [-1, -1]:
            raise ValueError("only one dimension may be -1")
        return shape


class ModelConfig(StrictConfig):
    """The `model` section: the network of one member."""

    architecture: str = "784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10"
    """layers in the notation of `pipeline models`, or a list that members cycle through"""
    dropout: Fraction = 0.0
    """dropout rate after each bracketed block and each hidden dense layer"""
    straighten: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """deskewing: target standard deviation of the foreground / image size, or a list; 0 is off"""
    standardise: bool = False
    """per-image standardization to zero mean and unit variance"""
    batch_norm: Literal["none", "before_activation", "after_activation"] = "before_activation"
    """position of batch normalization: none, before_activation or after_activation"""
    batch_norm_momentum: Fraction = 0.95
    """momentum of batch normalization's moving mean and variance"""
    zero_output: bool = True
    """zero initialization of the output layer's kernel"""


class AugmentConfig(StrictConfig):
    """The `augment` section: random transforms of the training images."""

    rotation: Annotated[float, Field(ge=0, le=180)] = 10.0
    """maximum rotation in degrees; members cycle through a list in any augment key"""
    zoom: Fraction = 0.15
    """maximum zoom as a fraction of the image size, drawn per axis"""
    shift: Fraction = 0.04
    """maximum translation as a fraction of the image size, drawn per axis"""
    flip: Literal["none", "horizontal", "vertical", "both"] = "none"
    """random flips, and test-time augmentation (TTA): none, horizontal, vertical or both"""
    invert: bool = False
    """random inversion of half of the images, and test-time augmentation (TTA) with it"""
    fill: Literal["constant", "nearest"] = "constant"
    """fill mode outside the image: constant (black) or nearest (the edge pixel)"""
    interpolation: Literal["nearest", "bilinear"] = "nearest"
    """resampling method of rotation, zoom and shift: nearest, or bilinear (which blurs)"""


class TrainConfig(StrictConfig):
    """The `train` section: the schedule, the optimizer and the backend."""

    budget: PositiveFloat = 65.0
    """compute budget per member for `auto` values, in seconds of one fast CPU core"""
    epochs: Annotated[float | int, Field(gt=0, le=10_000)] = 2
    """epochs per member; an epoch samples as many images as there are training rows"""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """images per training step"""
    learning_rate: PositiveFloat = 0.003
    """peak learning rate; with muon, only of the weights that muon_rate does not cover"""
    optimizer: Literal["muon", "adam", "adadelta", "rmsprop", "sgd"] = "muon"
    """optimization algorithm: muon, adam, adadelta, rmsprop or sgd"""
    backend: Backend = "tensorflow"
    """Keras backend: tensorflow, jax or torch"""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """compute dtype: auto (bfloat16 where the hardware supports it), bfloat16 or float32"""
    label_smoothing: Fraction = 0.02
    """fraction of each target that is spread uniformly over the classes"""
    balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    """strength of class-balanced sampling: 0 keeps the class frequencies, 1 makes them equal"""
    focus: Fraction = 0.7
    """weight of hard-example sampling after a warm start or the first epoch; 0 is uniform"""
    pilot_epochs: Annotated[float | int, Field(ge=0, le=10_000)] = 0
    """epochs of the two warm-start models, each pretrained on half of the rows; 0 is off"""
    schedule: Literal["linear", "exponential"] = "linear"
    """learning rate decay: linear (to zero) or exponential"""
    warmup: Fraction = 0.05
    """fraction of the steps used for linear learning rate warmup"""
    epoch_decay: Annotated[float, Field(gt=0, le=1)] = 0.95
    """learning rate factor per epoch of the exponential schedule; 1 is a constant rate"""
    muon_rate: PositiveFloat = 0.045
    """muon's peak learning rate, for every kernel except the first and the last"""
    muon_decay: Fraction = 0.02
    """muon's weight decay, for every kernel except the first and the last"""
    freeze_layers: Annotated[int, Field(ge=0)] = 2
    """number of leading layers to freeze, with muon; at most half of the hidden layers"""
    freeze_after: Fraction = 0.25
    """fraction of the steps before freeze_layers applies; after a warm start it is 0"""

    @field_validator("epochs", "pilot_epochs")
    @classmethod
    def _normalize_epochs(cls, epochs: float) -> float:
        """Store 2.0 as 2, so that both spellings give one fingerprint."""
        return int(epochs) if epochs == int(epochs) else epochs


class ValidationConfig(StrictConfig):
    """The `validation` section: the cross-validation split and the metric."""

    metric: Literal["auto", MetricName] = "auto"
    """validation metric: auto (inferred), accuracy, balanced_accuracy, macro_f1, log_loss or auc"""
    folds: Annotated[int, Field(ge=0)] = 10
    """cross-validation folds, 2 or more; each member's validation set is one fold; 0 is off"""
    seed: Seed = 0
    """random seed of the stratified split into folds"""

    @field_validator("folds")
    @classmethod
    def _check_fold_count(cls, fold_count: int) -> int:
        if fold_count == 1:
            raise ValueError("expected 0, or 2 or more")
        return fold_count


class EnsembleConfig(StrictConfig):
    """The `ensemble` section: the number of members and their seeds."""

    size: Annotated[int, Field(ge=1, le=10_000)] = 15
    """number of members: the networks that are trained and averaged"""
    seed: Seed = 0
    """base random seed: member i uses seed + i"""
    pseudo_labels: Annotated[float, Field(gt=0, le=1)] | None = None
    """minimum probability to pseudo-label a test image, if the rules allow it; null is off"""
