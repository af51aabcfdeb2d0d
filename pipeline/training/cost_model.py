"""Estimates of the time and memory that training needs, from operation counts alone."""

from pipeline.network.model_spec import ModelSpec
from pipeline.training.job import TrainingJob

# These define the unit of `train.budget`: one second of one AMD Zen 5 core in bfloat16.
MULTIPLY_ADDS_PER_SECOND = 105e9  # counting the forward pass only
ACTIVATIONS_PER_SECOND = 770e6  # Narrow layers are limited by memory bandwidth.
SECONDS_PER_STEP = 0.0045
FLOAT32_SLOWDOWN = 3
# A warm-start model computes label probabilities by a forward pass over twice its training rows.
LABEL_PROBABILITY_EPOCHS = 2 / 3

IDLE_WORKER_BYTES = 1_200_000_000
BYTES_PER_ACTIVATION = 5
BYTES_PER_PARAMETER = 40  # weights, gradients, optimizer state and copies


def estimate_epoch_seconds(spec: ModelSpec, row_count: int, batch_size: int) -> float:
    """Estimate the duration of one epoch, in the unit of `train.budget`."""
    image_seconds = spec.multiply_add_count / MULTIPLY_ADDS_PER_SECOND
    image_seconds += spec.activation_count / ACTIVATIONS_PER_SECOND
    return row_count * (image_seconds + SECONDS_PER_STEP / batch_size)


def count_epoch_equivalents(job: TrainingJob) -> float:
    """Return the job's epochs, plus the cost in epochs of its label probabilities."""
    extra_epochs = LABEL_PROBABILITY_EPOCHS if job.computes_label_probabilities else 0
    return job.config.train.epochs + extra_epochs


def estimate_job_seconds(job: TrainingJob) -> float:
    """Estimate the duration of a job, in the unit of `train.budget`."""
    batch_size = job.config.get_batch_size(job.train_row_count)
    epoch_seconds = estimate_epoch_seconds(job.config.model_spec, job.train_row_count, batch_size)
    return count_epoch_equivalents(job) * epoch_seconds


def estimate_worker_bytes(job: TrainingJob) -> int:
    """Estimate the peak memory of a worker that runs the job, excluding the dataset."""
    spec = job.config.model_spec
    batch_size = job.config.get_batch_size(job.train_row_count)
    activation_bytes = BYTES_PER_ACTIVATION * spec.activation_count * batch_size
    return IDLE_WORKER_BYTES + activation_bytes + BYTES_PER_PARAMETER * spec.parameter_count
