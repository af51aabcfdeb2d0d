"""The probe: a small network that measures the data's difficulty and its invariances."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.config.params import Params
from pipeline.config.schema import ValidationConfig
from pipeline.data import splits
from pipeline.data.dataset import Dataset
from pipeline.ensemble.aggregation import apply_temperature, fit_temperature
from pipeline.ensemble.jobs import create_member_config, remove_excluded_rows
from pipeline.ensemble.trainer import EnsembleTrainer
from pipeline.metrics import compute_accuracy, compute_log_loss
from pipeline.planning import sizing
from pipeline.planning.dataset_stats import DatasetStats
from pipeline.planning.invariance import find_degraded_classes
from pipeline.training.job import TrainingJob

TRAINING_IMAGE_COUNT = 30_000  # in all epochs together
MAX_EPOCHS = 30
MAX_FOLD_COUNT = 5  # The probe holds out one fold.
VALIDATION_ROW_COUNT = 1500  # drawn uniformly, for the mean loss
CLASS_ROW_COUNT = 30  # validation rows of each class, for the per-class check
MAX_CLASS_ROW_TOTAL = 3000  # With over 100 classes, each gets fewer rows.
RARE_CLASS_FRACTION = 0.25  # of the mean class size
DESKEW_TARGET_STD = 0.2  # slightly more than MNIST's own

EASY_MAX_ERROR_RATE = 0.025
EASY_MAX_LOSS_FRACTION = 0.25  # of the prior's log loss
MIN_GAIN_FRACTION = 0.05  # of the prior's log loss; below it the probe has learned nothing
MAX_LOSS_INCREASE_FRACTION = 0.2
LOSS_TOLERANCE = 0.005

ORIGINAL = "original"
HORIZONTAL_FLIP, VERTICAL_FLIP = "horizontal flip", "vertical flip"
INVERSION, DESKEWING = "inversion", "deskewing"


@dataclass(frozen=True)
class DegradedClass:
    """A class that a transform degrades, with its mean true-class probability before and after."""

    name: str
    probability_before: float
    probability_after: float


@dataclass(frozen=True)
class ProbeResult:
    """The validation results of a probe that was trained without flips or inversion."""

    error_rate: float
    prior_log_loss: float  # of predicting the class frequencies
    log_loss: float
    transformed_log_losses: dict[str, float]  # by transform; DESKEWING is a second probe's
    degraded_classes: dict[str, DegradedClass] = field(default_factory=dict)  # worst, by transform

    @property
    def is_easy(self) -> bool:
        """Whether a short training already classifies nearly all rows correctly."""
        return self.error_rate < EASY_MAX_ERROR_RATE and self.log_loss < self.max_easy_log_loss

    @property
    def max_easy_log_loss(self) -> float:
        """The log loss from which data is not easy, even if its error rate is low."""
        return EASY_MAX_LOSS_FRACTION * self.prior_log_loss

    @property
    def max_transformed_log_loss(self) -> float | None:
        """The highest log loss of an acceptable transform, or None if the probe did not learn."""
        gain = self.prior_log_loss - self.log_loss
        if gain <= MIN_GAIN_FRACTION * self.prior_log_loss:
            return None
        tolerance = MAX_LOSS_INCREASE_FRACTION * min(gain, self.log_loss) + LOSS_TOLERANCE
        return self.log_loss + tolerance

    def is_invariant_to(self, transform: str) -> bool:
        """Return whether `transform` degrades no class and adds little to the mean log loss."""
        threshold = self.max_transformed_log_loss
        if threshold is None or transform in self.degraded_classes:
            return False
        return self.transformed_log_losses[transform] < threshold

    def describe_difficulty(self) -> str:
        """State the measurement and the threshold that decide `is_easy`."""
        evidence = f"error rate {self.error_rate:.1%}, threshold {EASY_MAX_ERROR_RATE:.1%}"
        if self.error_rate < EASY_MAX_ERROR_RATE and not self.is_easy:
            evidence = f"log loss {self.log_loss:.3f}, threshold {self.max_easy_log_loss:.3f}"
        return f"the data is {'easy' if self.is_easy else 'not easy'} (probe {evidence})"

    def describe_invariance(self, *transforms: str) -> str:
        """State the measurements and the threshold behind `is_invariant_to`."""
        threshold = self.max_transformed_log_loss
        if threshold is None:
            return (
                f"probe log loss {self.log_loss:.3f} is too close to the class prior's "
                f"{self.prior_log_loss:.3f} to verify any transform"
            )
        clauses = [f"probe log loss {self.log_loss:.3f}, threshold {threshold:.3f}"]
        for transform in transforms:
            clause = f"with {transform} {self.transformed_log_losses[transform]:.3f}"
            if degraded := self.degraded_classes.get(transform):
                clause += (
                    f", and the mean probability of class {degraded.name!r} fell from "
                    f"{degraded.probability_before:.2f} to {degraded.probability_after:.2f}"
                )
            clauses.append(clause)
        return "; ".join(clauses)


def run_probe(params: Params, stats: DatasetStats, trainer: EnsembleTrainer) -> ProbeResult:
    """Train the probe, and measure how each transform changes its validation predictions.

    Only `train.backend` and `validation.seed` are read from `params`, so that one cached probe
    serves all other values.
    """
    dataset, seed = trainer.dataset, params.validation.seed
    train_indices, validation_indices, is_uniform = _split_rows(dataset, seed)
    # Without oversampling, the probe would not learn a rare class, and could not show its loss.
    class_sizes = np.bincount(dataset.labels)
    balance = float(class_sizes.min() < RARE_CLASS_FRACTION * class_sizes.mean())

    probe_params = _create_probe_params(params.backend, stats, len(train_indices), balance)
    names = ["probe", "probe (deskewed)"] if stats.is_deskew_candidate else ["probe"]
    jobs = []
    for index, name in enumerate(names):
        config = create_member_config(dataset.schema, probe_params, index)
        jobs.append(TrainingJob(name, config, seed, None, train_indices, validation_indices))
    probe, *deskew_probes = trainer.train_members(jobs, "probe")

    images, labels = dataset.images[validation_indices], dataset.labels[validation_indices]
    transformed_images = {
        HORIZONTAL_FLIP: images[:, :, ::-1],
        VERTICAL_FLIP: images[:, ::-1],
        INVERSION: dataset.schema.max_pixel_value - images,
    }
    outputs = {ORIGINAL: probe.validation_probabilities}
    for transform, variant in transformed_images.items():
        [outputs[transform]] = trainer.predictor.predict_members([probe], variant)
    if deskew_probes:
        outputs[DESKEWING] = deskew_probes[0].validation_probabilities

    uniform_labels = labels[is_uniform]
    uniform_outputs = {
        transform: _undo_oversampling(probabilities[is_uniform], class_sizes, balance)
        for transform, probabilities in outputs.items()
    }
    log_losses = _compute_calibrated_log_losses(uniform_outputs, uniform_labels)
    priors = np.tile(class_sizes / dataset.schema.row_count, (len(uniform_labels), 1))
    return ProbeResult(
        error_rate=1 - compute_accuracy(uniform_outputs[ORIGINAL], uniform_labels),
        prior_log_loss=compute_log_loss(priors, uniform_labels),
        log_loss=log_losses.pop(ORIGINAL),
        transformed_log_losses=log_losses,
        degraded_classes=_find_worst_classes(outputs, labels, dataset.schema.classes),
    )


def _split_rows(dataset: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the training indices, the validation indices, and a mask of the uniform ones.

    The validation rows are a uniform sample plus a few rows of each class.
    """
    # A single group cannot be split, but is valid if `validation.folds` is 0.
    groups = dataset.groups if np.ptp(dataset.groups) else dataset.image_hashes
    fold_count = max(2, min(MAX_FOLD_COUNT, len(np.unique(groups))))
    validation = ValidationConfig(folds=fold_count, seed=seed)
    is_held_out = splits.assign_folds(dataset.labels, groups, validation) == 0
    shuffled = np.random.default_rng(seed).permutation(dataset.schema.row_count)
    train_indices = remove_excluded_rows(shuffled[~is_held_out[shuffled]], dataset.schema)

    held_out_indices = shuffled[is_held_out[shuffled]]
    uniform_indices = held_out_indices[:VALIDATION_ROW_COUNT]
    class_count, labels = len(dataset.schema.classes), dataset.labels[held_out_indices]
    row_count = min(CLASS_ROW_COUNT, MAX_CLASS_ROW_TOTAL // class_count)
    class_samples = [held_out_indices[labels == label][:row_count] for label in range(class_count)]
    validation_indices = np.union1d(uniform_indices, np.concatenate(class_samples))
    is_uniform = np.isin(validation_indices, uniform_indices)
    return np.sort(train_indices[:TRAINING_IMAGE_COUNT]), validation_indices, is_uniform


def _create_probe_params(
    backend: str, stats: DatasetStats, row_count: int, balance: float
) -> Params:
    """Return params whose member 0 is the probe, and whose member 1 is the deskewed probe."""
    height, width, _ = stats.input_shape
    filter_count = sizing.BASE_FILTER_COUNTS[0]
    overrides = {
        "model.architecture": sizing.generate_architecture(height, width, filter_count),
        "model.straighten": [0.0, DESKEW_TARGET_STD],
        "augment": {"rotation": 0, "zoom": 0, "shift": 0.04, "fill": "nearest"},
        "train.epochs": min(MAX_EPOCHS, round(TRAINING_IMAGE_COUNT / row_count)),
        "train.batch_size": sizing.choose_batch_size(row_count),
        "train.focus": 0,
        "train.balance": balance,
        "train.freeze_layers": 0,
        "train.precision": "float32",  # `auto` would make the plan depend on the hardware.
        "train.backend": backend,
    }
    return Params().apply_overrides(overrides, "the probe")


def _undo_oversampling(
    probabilities: np.ndarray, class_sizes: np.ndarray, balance: float
) -> np.ndarray:
    """Restore the dataset's class priors in the outputs of a network trained with `balance`."""
    weighted = probabilities * class_sizes**balance
    return weighted / weighted.sum(axis=1, keepdims=True)


def _compute_calibrated_log_losses(
    outputs: dict[str, np.ndarray], labels: np.ndarray
) -> dict[str, float]:
    """Compute each transform's log loss, at the temperature of the network that gave it."""
    probe_temperature = fit_temperature(outputs[ORIGINAL], labels)
    log_losses = {}
    for transform, probabilities in outputs.items():
        temperature = probe_temperature
        if transform == DESKEWING:
            temperature = fit_temperature(probabilities, labels)
        calibrated = apply_temperature(probabilities, temperature)
        log_losses[transform] = compute_log_loss(calibrated, labels)
    return log_losses


def _find_worst_classes(
    outputs: dict[str, np.ndarray], labels: np.ndarray, class_names: list[str]
) -> dict[str, DegradedClass]:
    """Map each transform that degrades any class to the class that it degrades most."""
    worst_classes = {}
    for transform, probabilities in outputs.items():
        if degraded := find_degraded_classes(outputs[ORIGINAL], probabilities, labels):
            class_index, (before, after) = next(iter(degraded.items()))
            worst_classes[transform] = DegradedClass(class_names[class_index], before, after)
    return worst_classes
