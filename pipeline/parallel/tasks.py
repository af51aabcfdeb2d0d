"""The functions that a worker runs. Only workers import this module, and with it Keras."""

import functools
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from pipeline.network import backend, builder
from pipeline.network.export import build_ensemble_model
from pipeline.network.export_config import ExportConfig
from pipeline.network.inference import InferenceModel
from pipeline.network.runtime import Runtime
from pipeline.parallel.protocol import LazyPayload
from pipeline.progress import JobProgress
from pipeline.training.job import MemberConfig, TrainingJob, TrainingResult
from pipeline.training.loop import train_model

MAX_CACHED_MODEL_COUNT = 64

# These override the user's ~/.keras/keras.json, which must not affect results.
keras.config.set_image_data_format("channels_last")
keras.config.set_floatx("float32")
keras.config.set_epsilon(1e-7)


def get_runtime(precision: str) -> Runtime:
    """Describe this worker for a value of `train.precision`."""
    return backend.get_runtime(precision)


def train(
    dataset: LazyPayload, job: TrainingJob, on_progress: Callable[[JobProgress], None]
) -> TrainingResult:
    """Run a training job on the payload of `create_dataset_payload`."""
    images, labels = _load_dataset(dataset)
    if not isinstance(images, np.ndarray):  # Windows could not replace a file that stays mapped.
        images = np.load(images, mmap_mode="r")
    return train_model(job, images, labels, on_progress)


def predict(
    model: LazyPayload, config: MemberConfig, images: np.ndarray, precision: str
) -> np.ndarray:
    """Return one member's probabilities (row_count, class_count), with test-time augmentation."""
    inference_model = _load_inference_model(model, precision)
    return inference_model.predict_with_tta(images, config.augment, config.max_pixel_value)


def compute_activations(
    model: LazyPayload, image: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each layer's output for one image by layer name, and the model's first kernel."""
    network = _load_model(model)
    activations, values = {}, image[None].astype("float32")
    for layer in network.layers:
        values = layer(values)
        activations[layer.name] = keras.ops.convert_to_numpy(values)[0]
    first_kernel = next(weights for weights in network.get_weights() if weights.ndim > 1)
    return activations, first_kernel


def export(config: ExportConfig, *models: LazyPayload) -> bytes:
    """Return the content of one .keras file that computes the whole ensemble."""
    members = [_load_inference_model(model, "float32") for model in models]
    return builder.serialize_model(build_ensemble_model(config, members))


@functools.lru_cache(maxsize=1)
def _load_dataset(dataset: LazyPayload) -> tuple[np.ndarray | Path, np.ndarray]:
    return dataset.load()


@functools.lru_cache(maxsize=MAX_CACHED_MODEL_COUNT)
def _load_model(model: LazyPayload) -> keras.Sequential:
    return builder.deserialize_model(model.load())


@functools.lru_cache(maxsize=MAX_CACHED_MODEL_COUNT)
def _load_inference_model(model: LazyPayload, precision: str) -> InferenceModel:
    return InferenceModel(_load_model(model), precision)
