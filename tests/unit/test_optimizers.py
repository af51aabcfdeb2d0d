"""Learning-rate schedules and the Muon optimizer."""

import keras
import numpy as np
import pytest
from keras import ops

from pipeline.config import presets
from pipeline.config.schema import TrainConfig
from pipeline.training.optimizers import (
    build_optimizer,
    compute_learning_rate,
    orthogonalize_matrix,
)


def create_zero_variables(shapes):
    return [keras.Variable(np.zeros(shape, "float32")) for shape in shapes]


def test_the_linear_schedule_warms_up_and_decays_to_zero():
    config = TrainConfig(epochs=2, learning_rate=1, warmup=0.2)
    rates = [compute_learning_rate(config, step, steps_per_epoch=5) for step in range(10)]
    np.testing.assert_allclose(rates, [1 / 3, 2 / 3, *(np.arange(8, 0, -1) / 8)])


def test_the_exponential_schedule_decays_once_per_epoch():
    _, _, config = presets.load_preset("notebook").get_member_sections(0)
    rates = [compute_learning_rate(config, step, steps_per_epoch=2) for step in range(60)]
    np.testing.assert_allclose(rates, np.repeat(0.001 * 0.95 ** np.arange(30), 2))


@pytest.mark.parametrize("shape", [(40, 8), (8, 40), (9, 9)])
def test_orthogonalization_applies_the_polynomial_to_each_singular_value(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype("float32")
    u, values, vh = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    actual = orthogonalize_matrix(ops.convert_to_tensor(matrix))
    np.testing.assert_allclose(actual, u * values @ vh, atol=1e-3)


def test_muon_updates_the_inner_kernels_and_adam_the_other_weights():
    rng = np.random.default_rng(0)
    shapes = [(3, 3, 1, 4), (4,), (3, 3, 4, 4), (16, 10)]
    variables = create_zero_variables(shapes)
    gradients = [ops.convert_to_tensor(rng.uniform(1, 2, shape), "float32") for shape in shapes]
    optimizer = build_optimizer(TrainConfig(learning_rate=0.01, muon_rate=0.5))
    optimizer.apply(gradients, variables)

    first_kernel, bias, inner_kernel, last_kernel = variables
    for variable in (first_kernel, bias, last_kernel):
        np.testing.assert_allclose(variable, -0.01, rtol=1e-3)
    direction = orthogonalize_matrix(ops.reshape(gradients[2], (36, 4)))
    np.testing.assert_allclose(inner_kernel.numpy().reshape(36, 4), -0.5 * direction, atol=1e-3)


def test_muon_has_nesterov_momentum_and_weight_decay():
    rng = np.random.default_rng(0)
    shapes = [(4, 6), (6, 5), (5, 3)]
    variables = create_zero_variables(shapes)
    inner_kernel = variables[1]
    expected, momentum = rng.normal(size=(6, 5)), 0
    inner_kernel.assign(expected)
    optimizer = build_optimizer(TrainConfig(learning_rate=0.01, muon_rate=0.5, muon_decay=0.2))
    for _ in range(3):
        gradients = [rng.normal(size=shape).astype("float32") for shape in shapes]
        optimizer.apply([ops.convert_to_tensor(gradient) for gradient in gradients], variables)
        momentum = 0.9 * momentum + gradients[1]
        nesterov = ops.convert_to_tensor(gradients[1] + 0.9 * momentum)
        direction = np.asarray(orthogonalize_matrix(nesterov))
        expected = expected - 0.5 * (direction + 0.2 * expected)
    np.testing.assert_allclose(inner_kernel, expected, atol=1e-3)
