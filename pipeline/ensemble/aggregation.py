"""Averaging and calibrating probabilities of shape (row_count, class_count)."""

from collections.abc import Iterable

import numpy as np

from pipeline.metrics import compute_log_loss

TEMPERATURE_BOUNDS = 0.1, 10


def average_out_of_fold(
    predictions: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """Average each row's probabilities over the members that held it out.

    Args:
        predictions: For each member, its validation indices and its probabilities for them.

    Returns:
        The sorted indices of the rows that any member held out, and their mean probabilities.
    """
    indices, probabilities = map(np.concatenate, zip(*predictions, strict=True))
    unique_indices, inverse, counts = np.unique(indices, return_inverse=True, return_counts=True)
    sums = np.zeros((len(unique_indices), probabilities.shape[1]))
    np.add.at(sums, inverse, probabilities)
    return unique_indices, sums / counts[:, None]


def apply_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Apply temperature scaling. Values below 1 increase confidence; the argmax is unchanged."""
    powers = (probabilities / probabilities.max(axis=1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def fit_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the temperature that minimizes the log loss on validation rows, or 1 without rows.

    As in Platt scaling, the targets are smoothed by one hypothetical error. Otherwise a few rows
    that are all correct would drive every probability to 0 or 1.
    """
    if not len(labels):
        return 1.0
    from scipy.optimize import minimize_scalar

    other_probabilities = probabilities.copy()
    other_probabilities[np.arange(len(labels)), labels] = -1
    runner_up_labels = other_probabilities.argmax(axis=1)
    smoothing = 1 / (len(labels) + 2)

    def compute_loss(temperature: float) -> float:
        scaled = apply_temperature(probabilities, temperature)
        label_loss = compute_log_loss(scaled, labels)
        return (1 - smoothing) * label_loss + smoothing * compute_log_loss(scaled, runner_up_labels)

    result = minimize_scalar(compute_loss, bounds=TEMPERATURE_BOUNDS, method="bounded")
    return round(float(result.x), 4)
