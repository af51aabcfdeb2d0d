"""Building a member's Keras model from a ModelSpec, and converting it to and from bytes."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pipeline.network.architecture import LayerSpec
from pipeline.network.deskew import deskew_images
from pipeline.network.model_spec import ModelSpec

# These layer names are stored in .keras files.
DESKEW_LAYER_NAME = "straighten"
RESCALING_LAYER_NAME = "scale"
STANDARDIZATION_LAYER_NAME = "standardise"


def build_model(
    spec: ModelSpec,
    dtype_policy: str = "float32",
    batch_norm_class: type[layers.BatchNormalization] = layers.BatchNormalization,
    conv_class: type[layers.Conv2D] = layers.Conv2D,
) -> keras.Sequential:
    """Build a network with freshly initialized weights.

    Args:
        spec: The architecture, the input shape and the class count.
        dtype_policy: The policy of the hidden layers. Preprocessing and softmax use float32.
        batch_norm_class: The class of the batch norm layers.
        conv_class: The class of the convolution layers.

    Returns:
        A model from raw pixels (batch, height, width, channels) to softmax outputs
        (batch, class_count).
    """

    def build_layer(layer: LayerSpec, name: str) -> keras.Layer:
        options = {"name": name, "dtype": dtype_policy}
        window = (layer.window_size, layer.stride, layer.padding)
        match layer.layer_type:
            case "conv":
                return conv_class(layer.units, *window, use_bias=layer.use_bias, **options)
            case "max_pool":
                return layers.MaxPooling2D(*window, **options)
            case "avg_pool":
                return layers.AveragePooling2D(*window, **options)
            case "global_max_pool":
                return layers.GlobalMaxPooling2D(**options)
            case "global_avg_pool":
                return layers.GlobalAveragePooling2D(**options)
            case "flatten":
                return layers.Flatten(**options)
            case "dense":
                return layers.Dense(layer.units, use_bias=layer.use_bias, **options)
            case "norm":
                return batch_norm_class(momentum=spec.config.batch_norm_momentum, **options)
            case "dropout":
                return layers.Dropout(layer.dropout_rate, **options)
            case "output":
                initializer = "zeros" if spec.config.zero_output else "glorot_uniform"
                return layers.Dense(
                    layer.units, "softmax", kernel_initializer=initializer, name=name
                )
            case activation:
                return layers.Activation(activation, **options)

    network_layers = [
        build_layer(layer, f"{layer.layer_type}_{number}")
        for number, layer in enumerate(spec.layers, 1)
    ]
    inputs = keras.Input(spec.input_shape, name="pixels")
    return keras.Sequential([inputs, *_build_preprocessing(spec), *network_layers], name="member")


def build_deskew_model(spec: ModelSpec) -> keras.Model:
    """Build the deskewing step from Keras operations, so that a member opens in plain Keras."""
    images, target_std = keras.Input(spec.input_shape), spec.config.straighten
    deskewed = deskew_images(images, target_std, spec.max_pixel_value, ops, _resample_bilinear)
    deskew_model = keras.Model(images, deskewed, name=DESKEW_LAYER_NAME)
    for index, operation in enumerate(deskew_model.operations):
        # Keras's default names are unique per process, so no two members would share a trace.
        operation.name = f"step_{index}"
    return deskew_model


def serialize_model(model: keras.Model) -> bytes:
    """Return the content of the model's .keras file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.keras")
        model.save(path)
        return path.read_bytes()


def deserialize_model(content: bytes) -> keras.Sequential:
    """Load a model from the content of a .keras file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.keras")
        path.write_bytes(content)
        return keras.saving.load_model(path)


def _build_preprocessing(spec: ModelSpec) -> list[keras.Layer]:
    preprocessing = [build_deskew_model(spec)] if spec.config.straighten else []
    preprocessing.append(layers.Rescaling(1 / spec.max_pixel_value, name=RESCALING_LAYER_NAME))
    if spec.config.standardise:
        preprocessing.append(
            layers.LayerNormalization(
                axis=[1, 2, 3], center=False, scale=False, name=STANDARDIZATION_LAYER_NAME
            )
        )
    return preprocessing


def _resample_bilinear(images: Any, transforms: Any) -> Any:
    """Apply `ops.image.affine_transform` for transforms whose source row does not depend on x.

    That operation has no XLA kernel on TensorFlow, and Keras enables XLA whenever it finds a GPU.
    """
    _, height, width, _ = images.shape
    x = np.arange(width, dtype="float32")[:, None]
    y = np.arange(height, dtype="float32")[:, None, None]
    x_scale, shear, x_offset, _, y_scale, y_offset, _, _ = ops.split(
        ops.reshape(transforms, (-1, 1, 1, 8)), 8, axis=3
    )
    rows = _interpolate_along_axis(images, y_scale * y + y_offset, axis=1)
    return _interpolate_along_axis(rows, x_scale * x + shear * y + x_offset, axis=2)


def _interpolate_along_axis(images: Any, coordinates: Any, axis: int) -> Any:
    """Interpolate linearly at `coordinates`. Pixels outside the image are 0."""
    size = images.shape[axis]
    neighbor_count = min(2, size)
    first_index = ops.clip(ops.floor(coordinates), 0, size - neighbor_count)
    result = 0.0
    for offset in range(neighbor_count):
        index = first_index + offset
        weight = ops.relu(1.0 - ops.abs(coordinates - index))
        result += weight * ops.take_along_axis(images, ops.cast(index, "int32"), axis)
    return result
