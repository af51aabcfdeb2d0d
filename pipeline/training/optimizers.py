"""Optimizers and learning-rate schedules."""

from typing import Any

import keras
from keras import ops

from pipeline.config.schema import TrainConfig

MUON_MOMENTUM = 0.9
NEWTON_SCHULZ_STEP_COUNT = 3
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315  # Keller Jordan's, for a steep slope at zero


def build_optimizer(config: TrainConfig) -> keras.Optimizer:
    """Build the optimizer that `config.optimizer` names."""
    if config.optimizer == "muon":
        return Muon(config.learning_rate, config.muon_rate, config.muon_decay)
    options = {"learning_rate": config.learning_rate}
    return keras.optimizers.get({"class_name": config.optimizer, "config": options})


def compute_learning_rate(config: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """Return the learning rate of the zero-based `step`: linear warmup times the decay."""
    total_step_count = config.epochs * steps_per_epoch
    warmup_step_count = int(config.warmup * total_step_count)
    warmup_factor = min(1, (step + 1) / (warmup_step_count + 1))
    if config.schedule == "linear":
        decay_factor = min(1, (total_step_count - step) / (total_step_count - warmup_step_count))
    else:
        decay_factor = config.epoch_decay ** (step // steps_per_epoch)
    return config.learning_rate * warmup_factor * decay_factor


class Muon(keras.optimizers.Adam):
    """Keller Jordan's Muon for every kernel but the first and last, and Adam for other weights.

    `keras.optimizers.Muon` falls back to AdamW for convolution kernels.

    Attributes:
        frozen_layer_count: The number of leading layers to skip. JAX passes zero gradients for
            frozen layers, which momentum and weight decay would still update.
    """

    def __init__(
        self, learning_rate: float, muon_learning_rate: float, muon_weight_decay: float
    ) -> None:
        super().__init__(learning_rate)
        self.muon_rate_multiplier = muon_learning_rate / learning_rate
        self.muon_weight_decay = muon_weight_decay
        self.frozen_layer_count = 0

    def build(self, variables: list[keras.Variable]) -> None:
        """Create the optimizer's state, and find the kernels among `variables`."""
        super().build(variables)
        self.kernel_indices = [
            index for index, variable in enumerate(variables) if len(variable.shape) > 1
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """Update one variable from its gradient."""
        index = self._get_variable_index(variable)
        if index < self.kernel_indices[self.frozen_layer_count]:
            return
        if index not in self.kernel_indices[1:-1]:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[index] * MUON_MOMENTUM + gradient
        self.assign(self._momentums[index], momentum)
        nesterov = ops.reshape(gradient + MUON_MOMENTUM * momentum, (-1, variable.shape[-1]))
        direction = ops.reshape(orthogonalize_matrix(nesterov), variable.shape)
        muon_learning_rate = self.muon_rate_multiplier * learning_rate
        update = direction + variable * self.muon_weight_decay
        self.assign_sub(variable, muon_learning_rate * update)


def orthogonalize_matrix(matrix: Any) -> Any:
    """Move the singular values of `matrix` towards 1 by Newton-Schulz iteration.

    Each step multiplies the matrix by a polynomial of its Gram matrix, so the iteration runs on
    that smaller square matrix, and uses the tall matrix only at the start and the end.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(orthogonalize_matrix(ops.transpose(matrix)))
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-7)
    gram = ops.transpose(matrix) @ matrix
    identity = ops.eye(matrix.shape[1])
    product = None
    for _ in range(NEWTON_SCHULZ_STEP_COUNT):
        factor = a * identity + b * gram + c * (gram @ gram)
        product = factor if product is None else product @ factor
        gram = factor @ gram @ factor
    return matrix @ product
