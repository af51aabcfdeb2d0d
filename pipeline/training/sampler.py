"""Drawing training batches, with optional hard-example and class-balanced sampling."""

import math
from collections.abc import Iterator

import numpy as np

from pipeline.training.job import MemberConfig

ROUNDS_PER_EPOCH = 5  # Hard-example sampling draws a fifth of an epoch at a time.
NOISY_LABEL_THRESHOLD = 0.2  # A label below this probability is often wrong, so it is downweighted.
HARDNESS_EPSILON = 1e-6


class BatchSampler:
    """Draws batches of row indices according to `train.focus` and `train.balance`.

    Args:
        config: The member's configuration.
        train_indices: The rows to draw from.
        labels: The class indices of all rows, including those outside `train_indices`.
        rng: The source of randomness.
    """

    def __init__(
        self,
        config: MemberConfig,
        train_indices: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.batch_size = config.get_batch_size(len(train_indices))
        self.steps_per_epoch = math.ceil(len(train_indices) / self.batch_size)
        self._train_indices = train_indices
        self._rng = rng
        self._hard_example_weight = config.train.focus
        self._balance = config.train.balance
        self._smoothed_target = 1 - config.train.label_smoothing * (1 - 1 / config.class_count)
        train_labels = labels[train_indices]
        self._class_size_by_row = np.bincount(train_labels)[train_labels]
        self._hardness = np.zeros(len(labels))
        self._has_hardness = False

    def update_hardness(self, indices: np.ndarray, label_probabilities: np.ndarray) -> None:
        """Record the probability that the network gave to the label of each of `indices`."""
        deficit = np.maximum(self._smoothed_target - label_probabilities, 0)
        noise_discount = np.minimum(1, label_probabilities / NOISY_LABEL_THRESHOLD)
        self._hardness[indices] = deficit * noise_discount
        self._has_hardness = True

    def iterate_rounds(self) -> Iterator[np.ndarray]:
        """Yield the rounds of `iterate_epoch` indefinitely."""
        while True:
            yield from self.iterate_epoch()

    def iterate_epoch(self) -> Iterator[np.ndarray]:
        """Yield one epoch in rounds of shape (step_count, batch_size).

        Each round is drawn when it is requested, from the hardness recorded until then.
        """
        indices = self._draw_balanced_indices() if self._balance else self._train_indices
        if not (self._has_hardness and self._hard_example_weight):
            yield self._shuffle_into_batches(indices)
            return
        round_count = min(ROUNDS_PER_EPOCH, self.steps_per_epoch)
        for steps in np.array_split(range(self.steps_per_epoch), round_count):
            hardness = self._hardness[indices] + HARDNESS_EPSILON
            weight = self._hard_example_weight
            sample_weights = 1 - weight + weight * hardness / hardness.mean()
            # Priority sampling: without replacement, and about proportional to the weights.
            order = np.argsort(self._rng.random(len(sample_weights)) / sample_weights)
            yield self._shuffle_into_batches(indices[order[: len(steps) * self.batch_size]])

    def _draw_balanced_indices(self) -> np.ndarray:
        """Oversample rare classes by systematic resampling, keeping the number of rows."""
        row_count = len(self._train_indices)
        cumulative_weights = np.cumsum(self._class_size_by_row**-self._balance)
        points = (np.arange(row_count) + self._rng.random()) * cumulative_weights[-1] / row_count
        return self._train_indices[np.searchsorted(cumulative_weights[:-1], points)]

    def _shuffle_into_batches(self, indices: np.ndarray) -> np.ndarray:
        """Pad the last batch with rows of the first, so that every step has the same shape."""
        step_count = math.ceil(len(indices) / self.batch_size)
        return np.resize(self._rng.permutation(indices), (step_count, self.batch_size))
