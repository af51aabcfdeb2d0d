"""The training loop, which every member, warm-start model, probe and study run uses."""

import math
import time
from collections.abc import Callable, Iterator
from statistics import fmean

import keras
import numpy as np

from pipeline.errors import ConfigError
from pipeline.metrics import compute_accuracy, compute_log_loss, get_label_probabilities
from pipeline.network import backend, builder
from pipeline.network.inference import InferenceModel
from pipeline.progress import JobProgress
from pipeline.training.augmentation import draw_transforms
from pipeline.training.job import HistoryEntry, TrainingJob, TrainingResult, TrainingRun
from pipeline.training.optimizers import compute_learning_rate
from pipeline.training.sampler import BatchSampler
from pipeline.training.step import get_step_runner

MAX_HISTORY_LENGTH = 20
MIN_STEPS_PER_HISTORY_ENTRY = 8
MAX_CURVE_ROW_COUNT = 128  # Only the last history entry uses all validation rows.
MAX_STEPS_PER_CALL = 16


def train_model(
    job: TrainingJob,
    images: np.ndarray,
    labels: np.ndarray,
    on_progress: Callable[[JobProgress], None],
) -> TrainingResult:
    """Train the network of `job`.

    Args:
        job: The configuration, the seed and the row indices.
        images: The whole dataset, as uint8 of shape (row_count, height, width, channels).
        labels: Class indices of shape (row_count,).
        on_progress: Receives the completed epochs and the latest metrics after each group of steps.

    Raises:
        ConfigError: If training diverges.
    """
    start_time = time.perf_counter()
    config, train_config = job.config, job.config.train
    runner = get_step_runner(config)  # before seeding, since only a cache miss draws random numbers
    keras.utils.set_random_seed(job.seed)
    model = builder.build_model(config.model_spec)

    rng = np.random.default_rng(job.seed)
    images, labels, train_indices = _append_pseudo_labels(job, images, labels)
    sampler = BatchSampler(config, train_indices, labels, rng)
    if job.warm_start:
        model.set_weights(builder.deserialize_model(job.warm_start.model_bytes).get_weights())
        initial_probabilities = job.warm_start.label_probabilities
        sampler.update_hardness(np.arange(len(initial_probabilities)), initial_probabilities)
    runner.reset_state(model)

    steps_per_epoch = sampler.steps_per_epoch
    total_step_count = math.ceil(train_config.epochs * steps_per_epoch)
    freeze_step = 0 if job.warm_start else math.ceil(train_config.freeze_after * total_step_count)
    frozen_layer_count = config.frozen_layer_count
    evaluation_steps = _choose_evaluation_steps(total_step_count)
    device_images = backend.move_to_device(images)
    history, batch_metrics = [], []

    for steps, batches in _group_steps(sampler, sorted({freeze_step, *evaluation_steps})):
        transforms = [
            draw_transforms(config.augment, config.input_shape, sampler.batch_size, rng)
            for _ in steps
        ]
        learning_rates = [
            compute_learning_rate(train_config, step, steps_per_epoch) for step in steps
        ]
        outputs = runner.run_steps(
            device_images[batches],
            transforms,
            labels[batches],
            learning_rates,
            frozen_layer_count if steps.start >= freeze_step else 0,
        )
        _check_finite([outputs], job)
        for batch, probabilities in zip(batches, outputs, strict=True):
            sampler.update_hardness(batch, get_label_probabilities(probabilities, labels[batch]))
            batch_metrics.append(_compute_loss_and_accuracy(probabilities, labels[batch]))
        recent_loss = fmean(loss for loss, _ in batch_metrics[-MAX_STEPS_PER_CALL:])

        completed_step_count = steps.stop
        if completed_step_count in evaluation_steps:
            model.set_weights(runner.network.get_weights())
            if not job.warm_start:
                _correct_batch_norm_bias(model, completed_step_count)
            is_last = completed_step_count == total_step_count
            indices, validation_probabilities = _predict_validation(model, job, images, is_last)
            _check_finite([validation_probabilities, *model.get_weights()], job)
            epoch = round(completed_step_count / steps_per_epoch, 3)
            history.append(
                _create_history_entry(
                    epoch, batch_metrics, validation_probabilities, labels[indices]
                )
            )
            batch_metrics.clear()
        val_accuracy = history[-1].val_accuracy if history else None
        on_progress(JobProgress(steps[-1] / steps_per_epoch, recent_loss, val_accuracy))

    label_probabilities = np.empty(0, "float32")
    if job.computes_label_probabilities:
        all_probabilities = InferenceModel(model, train_config.precision).predict(images)
        label_probabilities = get_label_probabilities(all_probabilities, labels)
    run = TrainingRun(
        runtime=backend.get_runtime(train_config.precision),
        seconds=round(time.perf_counter() - start_time, 1),
        history=history,
    )
    model_bytes = builder.serialize_model(model)
    return TrainingResult(model_bytes, validation_probabilities, run, label_probabilities)


def _append_pseudo_labels(
    job: TrainingJob, images: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the images, the labels and the training indices, with any pseudo-labeled rows."""
    pseudo_labels = job.pseudo_labels
    if not pseudo_labels:
        return images, labels, job.train_indices
    new_indices = len(labels) + np.arange(job.pseudo_label_count)
    return (
        np.concatenate([images, pseudo_labels.unlabeled_images[pseudo_labels.indices]]),
        np.append(labels, pseudo_labels.labels),
        np.append(job.train_indices, new_indices),
    )


def _choose_evaluation_steps(total_step_count: int) -> set[int]:
    """Return 0, and the evenly spaced step counts after which a history entry is recorded."""
    entry_count = np.clip(total_step_count // MIN_STEPS_PER_HISTORY_ENTRY, 1, MAX_HISTORY_LENGTH)
    return set(np.linspace(0, total_step_count, entry_count + 1).round().astype(int).tolist())


def _group_steps(
    sampler: BatchSampler, boundaries: list[int]
) -> Iterator[tuple[range, np.ndarray]]:
    """Yield step numbers and their batches, in groups that never cross one of `boundaries`."""
    step, rounds, batches = 0, sampler.iterate_rounds(), np.empty(0)
    for boundary in boundaries:
        while step < boundary:
            if not len(batches):
                batches = next(rounds)
            step_count = min(MAX_STEPS_PER_CALL, len(batches), boundary - step)
            yield range(step, step + step_count), batches[:step_count]
            step, batches = step + step_count, batches[step_count:]


def _correct_batch_norm_bias(model: keras.Sequential, step_count: int) -> None:
    """Remove the initial 0 and 1 from the moving statistics, like Adam's bias correction.

    On a small dataset they would not have decayed yet, and the predictions would be noise.
    """
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta, mean, variance = layer.get_weights()
            initial_weight = layer.momentum**step_count
            mean = mean / (1 - initial_weight)
            variance = np.maximum(variance - initial_weight, 0) / (1 - initial_weight)
            layer.set_weights([gamma, beta, mean, variance])


def _predict_validation(
    model: keras.Sequential, job: TrainingJob, images: np.ndarray, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return validation indices and their probabilities: all if `is_last`, otherwise a sample."""
    config, indices = job.config, job.validation_indices
    if is_last:
        return indices, InferenceModel(model, "float32").predict_with_tta(
            images[indices], config.augment, config.max_pixel_value
        )
    indices = indices[:: len(indices) // MAX_CURVE_ROW_COUNT + 1]
    return indices, InferenceModel(model, config.train.precision).predict(images[indices])


def _create_history_entry(
    epoch: float,
    batch_metrics: list[tuple[float, float]],
    validation_probabilities: np.ndarray,
    validation_labels: np.ndarray,
) -> HistoryEntry:
    loss, accuracy = np.mean(batch_metrics, axis=0).tolist()
    if not len(validation_labels):
        return HistoryEntry(epoch=epoch, loss=loss, accuracy=accuracy)
    val_loss, val_accuracy = _compute_loss_and_accuracy(validation_probabilities, validation_labels)
    return HistoryEntry(
        epoch=epoch, loss=loss, accuracy=accuracy, val_loss=val_loss, val_accuracy=val_accuracy
    )


def _compute_loss_and_accuracy(
    probabilities: np.ndarray, labels: np.ndarray
) -> tuple[float, float]:
    return compute_log_loss(probabilities, labels), compute_accuracy(probabilities, labels)


def _check_finite(arrays: list[np.ndarray], job: TrainingJob) -> None:
    if all(np.isfinite(array).all() for array in arrays):
        return
    config = job.config.train
    rates = f"train.learning_rate ({config.learning_rate:g})"
    if config.optimizer == "muon":
        rates += f" or train.muon_rate ({config.muon_rate:g})"
    raise ConfigError(
        f"Training of {job.name} diverged: its outputs or weights are not finite. Lower {rates}.",
        "train.learning_rate",
    )
