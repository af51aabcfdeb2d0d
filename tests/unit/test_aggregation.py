"""Out-of-fold averaging and temperature scaling."""

import numpy as np
import pytest

from pipeline.ensemble.aggregation import apply_temperature, average_out_of_fold, fit_temperature


def test_out_of_fold_average_uses_the_members_that_held_out_each_row():
    first_member = np.array([1, 4]), np.array([[1, 0], [0.2, 0.8]])
    second_member = np.array([4]), np.array([[0.6, 0.4]])
    indices, average = average_out_of_fold([first_member, second_member])
    assert indices.tolist() == [1, 4]
    np.testing.assert_allclose(average, [[1, 0], [0.4, 0.6]])


@pytest.mark.parametrize("temperature", [0.4, 1, 2.5])
def test_calibration_recovers_a_known_temperature_and_keeps_the_argmax(temperature):
    rng = np.random.default_rng(0)
    true_probabilities = rng.dirichlet([0.5] * 5, 20_000)
    thresholds = rng.random((len(true_probabilities), 1))
    labels = (true_probabilities.cumsum(axis=1) < thresholds).sum(axis=1)
    powers = true_probabilities**temperature
    miscalibrated = powers / powers.sum(axis=1, keepdims=True)

    fitted_temperature = fit_temperature(miscalibrated, labels)
    assert fitted_temperature == pytest.approx(temperature, rel=0.05)
    calibrated = apply_temperature(miscalibrated, fitted_temperature)
    np.testing.assert_array_equal(calibrated.argmax(axis=1), true_probabilities.argmax(axis=1))
