"""Building one Keras model for a whole ensemble."""

from typing import Any

import keras
from keras import layers, ops

from pipeline.network.builder import DESKEW_LAYER_NAME, build_deskew_model
from pipeline.network.export_config import ExportConfig
from pipeline.network.inference import InferenceModel, compute_scale_and_offset
from pipeline.network.model_spec import ModelSpec
from pipeline.network.tta import create_tta_variants


def build_ensemble_model(config: ExportConfig, members: list[InferenceModel]) -> keras.Model:
    """Build a model from images as the training file stores them to calibrated probabilities."""
    axis_lengths = dict(zip("hwc", config.model_specs[0].input_shape, strict=True))
    inputs = keras.Input([axis_lengths[axis] for axis in config.input_axes], name="pixels")
    channels_last = layers.Permute([config.input_axes.index(axis) + 1 for axis in "hwc"])(inputs)
    images = _rescale_to_bytes(channels_last, config.input_range)

    member_outputs = []
    for index, member in enumerate(members):
        spec, augment = config.model_specs[index], config.augment_configs[index]
        member_layers = [_convert_layer(layer, spec) for layer in member.keras_model.layers]
        network = keras.Sequential(member_layers, name=f"member_{index:02}")
        variants = create_tta_variants(images, augment, spec.max_pixel_value, ops)
        member_outputs.append(layers.Average()([network(variant) for variant in variants]))

    average = ops.take(layers.Average()(member_outputs), config.class_order, axis=1)
    logits = layers.Rescaling(1 / config.temperature)(ops.log(average))
    return keras.Model(inputs, layers.Softmax(name="probabilities")(logits), name="ensemble")


def _convert_layer(layer: keras.Layer, spec: ModelSpec) -> keras.Layer:
    if layer.name == DESKEW_LAYER_NAME:  # The one that release 0.3.0 stored fails under XLA.
        return build_deskew_model(spec)
    if isinstance(layer, layers.BatchNormalization):  # It follows pooling or an activation.
        scale, offset = compute_scale_and_offset(layer)
        return layers.Rescaling(scale.tolist(), offset.tolist())
    return layer


def _rescale_to_bytes(values: Any, input_range: tuple[float, float] | None) -> Any:
    """Map pixel values to the integers 0 to 255, as the readers do."""
    if input_range:
        low, high = input_range
        values = (values - low) * (255 / (high - low))
    else:
        is_unit_range = ops.max(values, (1, 2, 3), keepdims=True) <= 1
        values = ops.where(is_unit_range, values * 255, values)
    return ops.clip(ops.round(values), 0, 255)
