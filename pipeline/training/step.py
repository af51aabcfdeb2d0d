"""The training step: compiled once per configuration, and reset for each member."""

import functools
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pipeline.config.schema import AugmentConfig, TrainConfig
from pipeline.network import backend, builder
from pipeline.training.augmentation import AFFINE_VALUE_COUNT
from pipeline.training.job import MemberConfig
from pipeline.training.multi_step import MultiStepFunction, create_multi_step_function
from pipeline.training.optimizers import build_optimizer

# Keys of `train` that only the loop reads. Members that differ only in these share a StepRunner.
LOOP_ONLY_KEYS = {
    "budget",
    "epochs",
    "pilot_epochs",
    "focus",
    "balance",
    "batch_size",
    "freeze_layers",
    "freeze_after",
    "schedule",
    "warmup",
    "epoch_decay",
}
MAX_CACHED_RUNNER_COUNT = 5  # Members may cycle through several architectures.


class StepRunner:
    """A network in the training precision, its optimizer, and their compiled training step."""

    def __init__(self, config: MemberConfig) -> None:
        self.config = config
        self.network = builder.build_model(
            config.model_spec,
            backend.get_dtype_policy(config.train.precision),
            backend.TrainingBatchNorm,
            backend.TrainingConv2D,
        )
        self.optimizer = build_optimizer(config.train)
        self.optimizer.build(self.network.trainable_variables)
        self._one_hot_targets = np.eye(config.class_count, dtype="float32")
        self._step_functions: dict[int, MultiStepFunction] = {}  # by frozen layer count

    def reset_state(self, initial_model: keras.Sequential) -> None:
        """Copy the weights and dropout seeds of `initial_model`, and zero the optimizer's state."""
        for variable, initial in zip(self.network.variables, initial_model.variables, strict=True):
            variable.assign(initial)
        for variable in self.optimizer.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))

    def run_steps(
        self,
        images: Any,
        transforms: Any,
        labels: np.ndarray,
        learning_rates: list[float],
        frozen_layer_count: int,
    ) -> np.ndarray:
        """Train on several batches.

        Args:
            images: Raw pixels of shape (step_count, batch_size, height, width, channels).
            transforms: Augmentation transforms of shape (step_count, batch_size, 9).
            labels: Class indices of shape (step_count, batch_size).
            learning_rates: One per step.
            frozen_layer_count: The number of leading layers that are not updated.

        Returns:
            The softmax outputs, of shape (step_count, batch_size, class_count).
        """
        if frozen_layer_count not in self._step_functions:
            model = TrainingModel(self, frozen_layer_count)
            self._step_functions[frozen_layer_count] = create_multi_step_function(model)
        return self._step_functions[frozen_layer_count](
            images,
            np.array(transforms),
            self._one_hot_targets[labels],
            np.array(learning_rates, "float32"),
        )


class TrainingModel(keras.Model):
    """A runner's network with augmentation, and no backward pass through the frozen layers."""

    def __init__(self, runner: StepRunner, frozen_layer_count: int) -> None:
        super().__init__()
        self.network = runner.network
        self.augment_config = runner.config.augment
        self.max_pixel_value = runner.config.max_pixel_value
        self.frozen_layer_count = frozen_layer_count
        kernel_layers = [
            layer
            for layer in self.network.layers
            if isinstance(layer, layers.Conv2D | layers.Dense)
        ]
        self.first_trainable_name = kernel_layers[frozen_layer_count].name
        self.built = True
        label_smoothing = runner.config.train.label_smoothing
        loss = keras.losses.CategoricalCrossentropy(label_smoothing=label_smoothing)
        self.compile(runner.optimizer, loss, jit_compile=False)

    def call(self, inputs: Any, training: bool = False) -> Any:
        """Return the softmax outputs for a pair of raw images and their transforms."""
        images, transforms = inputs
        self.optimizer.frozen_layer_count = self.frozen_layer_count
        values = ops.cast(images, "float32")
        for layer in self.network.layers:
            # Augmentation follows the deskewing layer, which would otherwise undo it.
            if layer.name == builder.RESCALING_LAYER_NAME:
                values = apply_transforms(
                    values, transforms, self.augment_config, self.max_pixel_value
                )
            if layer.name == self.first_trainable_name:
                values = ops.stop_gradient(values)
            values = layer(values, training=training)
        return values

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Make `train_step` return the batch's outputs instead of metrics."""
        return {"outputs": y_pred}


def get_step_runner(config: MemberConfig) -> StepRunner:
    """Return a cached runner for `config`. Call its `reset_state` before training a member."""
    step_config = TrainConfig(**config.train.model_dump(exclude=LOOP_ONLY_KEYS))
    return _get_cached_runner(config.model_copy(update={"train": step_config}))


def apply_transforms(
    images: Any, transforms: Any, config: AugmentConfig, max_pixel_value: int
) -> Any:
    """Apply the result of `augmentation.draw_transforms` to a batch, on the batch's device."""
    images = ops.cast(images, "float32")
    if config.rotation or config.zoom or config.shift or config.flip != "none":
        affine_values = transforms[:, :AFFINE_VALUE_COUNT]
        images = ops.image.affine_transform(
            images, affine_values, config.interpolation, config.fill
        )
    if config.invert:
        is_inverted = transforms[:, None, None, AFFINE_VALUE_COUNT:]
        images = images + is_inverted * (max_pixel_value - 2 * images)
    return images


_get_cached_runner = functools.lru_cache(MAX_CACHED_RUNNER_COUNT)(StepRunner)
