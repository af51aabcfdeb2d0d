"""Detecting the classes that a transform of the images makes unrecognizable.

The mean loss cannot show them: two rare classes that mirror each other barely move it.
"""

from statistics import NormalDist

import numpy as np

# The tolerated fraction of the true-class probability. Classes of chars74k, whose images have both
# polarities, lose up to a fifth under inversion; classes that mirror each other lose nearly all.
MAX_PROBABILITY_DROP = 1 / 3
FALSE_POSITIVE_RATE = 0.01  # over all classes together


def find_degraded_classes(
    original: np.ndarray, transformed: np.ndarray, labels: np.ndarray
) -> dict[int, tuple[float, float]]:
    """Find the classes whose true-class probability drops both substantially and significantly.

    Args:
        original: Probabilities of shape (row_count, class_count) on validation images.
        transformed: The probabilities on the same images after the transform.
        labels: Class indices of shape (row_count,).

    Returns:
        For each such class index, its mean true-class probability before and after the
        transform, with the largest drop first.
    """
    row_indices = np.arange(len(labels))
    before, after = original[row_indices, labels], transformed[row_indices, labels]
    class_indices, inverse, row_counts = np.unique(labels, return_inverse=True, return_counts=True)
    mean_before = np.bincount(inverse, before) / row_counts
    mean_after = np.bincount(inverse, after) / row_counts
    mean_drop = mean_before - mean_after

    # A class with few rows can have a small variance by chance, so the pooled one is its minimum.
    squared_residuals = (before - after - mean_drop[inverse]) ** 2
    class_variance = np.bincount(inverse, squared_residuals) / np.maximum(row_counts - 1, 1)
    pooled_variance = squared_residuals.sum() / max(len(labels) - len(class_indices), 1)
    standard_error = np.sqrt(np.maximum(class_variance, pooled_variance) / row_counts)
    z_threshold = NormalDist().inv_cdf(1 - FALSE_POSITIVE_RATE / len(class_indices))

    is_substantial = mean_drop > MAX_PROBABILITY_DROP * mean_before
    is_degraded = is_substantial & (mean_drop > z_threshold * standard_error)
    return {
        int(class_indices[index]): (float(mean_before[index]), float(mean_after[index]))
        for index in np.argsort(-mean_drop)
        if is_degraded[index]
    }
