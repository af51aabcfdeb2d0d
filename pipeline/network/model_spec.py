"""An architecture applied to an input shape: output shapes and costs, computed without Keras."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.config.schema import ModelConfig
from pipeline.formatting import format_shape
from pipeline.network.architecture import (
    FLAT_TYPES,
    LayerSpec,
    create_architecture_error,
    parse_architecture,
)

MAX_PARAMETER_COUNT = 100_000_000
PLACEHOLDER_CLASS_COUNT = 10  # A final -10 is valid for any number of classes.
BATCH_NORM_WEIGHT_COUNT = 4  # per channel: gamma, beta, moving mean and moving variance


@dataclass(frozen=True)
class ModelSpec:
    """Everything that is needed to build one network."""

    config: ModelConfig
    input_shape: tuple[int, int, int]  # height, width, channels
    class_count: int
    max_pixel_value: int = 255  # of the training images

    @cached_property
    def layers(self) -> list[LayerSpec]:
        """The layers with their shapes and costs. Raises ConfigError if they do not fit."""
        text = self.config.architecture
        *hidden_layers, output_layer = parse_architecture(self.config, math.prod(self.input_shape))
        if output_layer.units not in (PLACEHOLDER_CLASS_COUNT, self.class_count):
            reason = (
                f"the output layer has {output_layer.units} units; "
                f"expected {PLACEHOLDER_CLASS_COUNT} or the class count, {self.class_count}"
            )
            raise create_architecture_error(text, output_layer.offset, reason)

        layers: list[LayerSpec] = []
        shape: tuple[int, ...] = self.input_shape
        for layer in [*hidden_layers, replace(output_layer, units=self.class_count)]:
            if layer.layer_type in ("dense", "output") and len(shape) > 1:
                shape = (math.prod(shape),)
                layers.append(LayerSpec("flatten", layer.offset, output_shape=shape))
            layers.append(_infer_shape_and_costs(layer, shape))
            if min(layers[-1].output_shape) < 1:
                reason = (
                    f"this layer has an empty output for its {format_shape(shape[:2])} input; "
                    "remove layers, or pad them as in 32C3same"
                )
                raise create_architecture_error(text, layer.offset, reason)
            if sum(layer.parameter_count for layer in layers) > MAX_PARAMETER_COUNT:
                reason = f"this layer exceeds the limit of {MAX_PARAMETER_COUNT:,} parameters"
                raise create_architecture_error(text, layer.offset, reason)
            shape = layers[-1].output_shape
        return layers

    @property
    def parameter_count(self) -> int:
        """The number of weights, including batch norm's moving statistics."""
        return sum(layer.parameter_count for layer in self.layers)

    @property
    def multiply_add_count(self) -> int:
        """The multiply-adds of the forward pass for one image."""
        return sum(layer.multiply_add_count for layer in self.layers)

    @property
    def activation_count(self) -> int:
        """The values in the input and in all layer outputs for one image."""
        output_value_count = sum(math.prod(layer.output_shape) for layer in self.layers)
        return math.prod(self.input_shape) + output_value_count


def _infer_shape_and_costs(layer: LayerSpec, input_shape: tuple[int, ...]) -> LayerSpec:
    *input_size, channel_count = input_shape
    output_size = []
    if layer.layer_type not in FLAT_TYPES:
        unpadded_window = 1 if layer.padding == "same" else layer.window_size
        output_size = [(length - unpadded_window) // layer.stride + 1 for length in input_size]
    kernel_weight_count = layer.window_size**2 * channel_count * layer.units
    parameter_count = kernel_weight_count + (layer.units if layer.use_bias else 0)
    if layer.layer_type == "norm":
        parameter_count = BATCH_NORM_WEIGHT_COUNT * channel_count
    return replace(
        layer,
        output_shape=(*output_size, layer.units or channel_count),
        parameter_count=parameter_count,
        multiply_add_count=kernel_weight_count * math.prod(output_size),
    )
