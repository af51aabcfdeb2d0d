"""Running a trained model, with batch norm fused into the preceding kernels."""

import functools
import json
import math
from typing import Any

import keras
import numpy as np
from keras import layers

from pipeline.config.schema import AugmentConfig
from pipeline.network import backend
from pipeline.network.tta import create_tta_variants

# Small enough that a layer's output stays in the CPU cache.
MAX_BATCH_SIZE = 128
MAX_BATCH_PIXEL_COUNT = 2**18
MIN_BATCH_SIZE = 2  # On AVX2, oneDNN is 400 times slower on one image than on two.
PREPROCESSING_CLASS_NAMES = ("Functional", "Rescaling", "LayerNormalization")


class InferenceModel:
    """A trained model without dropout and with fused batch norm.

    Args:
        model: A member's Keras model.
        precision: A value of `train.precision`. Preprocessing and softmax always use float32.
    """

    def __init__(self, model: keras.Sequential, precision: str) -> None:
        layer_configs, self._weights = _fuse_batch_norm(model)
        for layer_config in layer_configs[:-1]:
            if layer_config["class_name"] not in PREPROCESSING_CLASS_NAMES:
                layer_config["config"]["dtype"] = backend.get_dtype_policy(precision)
        self._layers_json = json.dumps(layer_configs)
        self._input_shape = tuple(model.input_shape[1:])

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Return softmax outputs (row_count, class_count) for raw pixels."""
        row_count, class_count = len(images), len(self._weights[-1])
        if row_count == 0:
            return np.empty((0, class_count), "float32")
        if row_count == 1:  # Copying the weights to the shared model would take longer.
            batch = np.repeat(images, MIN_BATCH_SIZE, axis=0).astype("float32")
            return self.keras_model.predict_on_batch(batch)[:1]

        model = _get_shared_model(self._layers_json, self._input_shape)
        model.set_weights(self._weights)
        batch_size = min(MAX_BATCH_SIZE, MAX_BATCH_PIXEL_COUNT // math.prod(self._input_shape[:2]))
        batch_size = max(MIN_BATCH_SIZE, batch_size)
        outputs = []
        for start in range(0, row_count, batch_size):
            # The last batch repeats its last row, so that the model is traced for one shape only.
            indices = np.arange(start, start + batch_size).clip(max=row_count - 1)
            outputs.append(model.predict_on_batch(images[indices].astype("float32")))
        return np.concatenate(outputs)[:row_count]

    def predict_with_tta(
        self, images: np.ndarray, augment: AugmentConfig, max_pixel_value: int
    ) -> np.ndarray:
        """Return the mean softmax outputs over the flips and the inversion that `augment` has."""
        variants = create_tta_variants(images, augment, max_pixel_value)
        return np.mean([self.predict(variant) for variant in variants], axis=0)

    @functools.cached_property
    def keras_model(self) -> keras.Sequential:
        """A Keras model that holds these weights, and is not shared with other members."""
        model = _build_model(self._layers_json, self._input_shape)
        model.set_weights(self._weights)
        return model


def compute_scale_and_offset(layer: layers.BatchNormalization) -> tuple[np.ndarray, np.ndarray]:
    """Return the per-channel affine function that a batch norm layer applies in inference."""
    gamma, beta, mean, variance = layer.get_weights()
    scale = gamma / np.sqrt(variance + layer.epsilon)
    return scale, beta - mean * scale


def _fuse_batch_norm(model: keras.Sequential) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
    """Return the serialized layers and the weights of an equivalent model for inference."""
    layer_configs: list[dict[str, Any]] = []
    weights: list[np.ndarray] = []
    for layer in model.layers:
        if isinstance(layer, layers.Dropout):
            continue
        is_batch_norm = isinstance(layer, layers.BatchNormalization)
        if is_batch_norm and layer_configs[-1]["config"].get("use_bias") is False:
            scale, offset = compute_scale_and_offset(layer)
            kernel = weights.pop()
            weights += [kernel * scale, offset]
            layer_configs[-1]["config"]["use_bias"] = True
            continue
        layer_configs.append(layers.serialize(layer))
        weights += layer.get_weights()
        if hasattr(layer, "kernel"):  # Keras 3.13 cannot deserialize a later GlorotUniform.
            layer_configs[-1]["config"]["kernel_initializer"] = "zeros"
    return layer_configs, weights


def _build_model(layers_json: str, input_shape: tuple[int, ...]) -> keras.Sequential:
    model_layers = map(layers.deserialize, json.loads(layers_json))
    model = keras.Sequential([keras.Input(input_shape), *model_layers])
    # Keras enables XLA on TensorFlow with a GPU, and the deskewing layer that release 0.3.0 stored
    # has no XLA kernel there.
    model.jit_compile = backend.BACKEND_NAME == "jax"
    return model


# Members with the same architecture share one traced model.
_get_shared_model = functools.lru_cache(maxsize=8)(_build_model)
