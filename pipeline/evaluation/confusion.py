"""Choosing the form in which the report shows a confusion matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The number of digits that fit in one row of the table, at viewports of 390 and 1024 pixels.
NARROW_ROW_DIGIT_COUNT, WIDE_ROW_DIGIT_COUNT = 50, 110
MIN_COLUMN_DIGIT_COUNT = 3  # the width of a rotated class name
MAX_HORIZONTAL_NAME_LENGTH = 3


@dataclass(frozen=True)
class ConfusionEntry:
    """A nonzero off-diagonal entry of a confusion matrix."""

    true_class: str
    predicted_class: str
    row_count: int


@dataclass(frozen=True)
class ConfusionView:
    """A confusion matrix, shown as a table where it fits, and otherwise as a heatmap and a list."""

    matrix: np.ndarray  # row counts, indexed by the true class and then by the predicted class
    classes: list[str]

    @property
    def fits_narrow_viewport(self) -> bool:
        """Whether a phone shows every column of the table."""
        return self._row_digit_count <= NARROW_ROW_DIGIT_COUNT

    @property
    def fits_wide_viewport(self) -> bool:
        """Whether a desktop browser shows every column of the table."""
        return self._row_digit_count <= WIDE_ROW_DIGIT_COUNT

    @property
    def has_long_names(self) -> bool:
        """Whether the column headers must be rotated."""
        return max(map(len, self.classes)) > MAX_HORIZONTAL_NAME_LENGTH

    @cached_property
    def errors(self) -> list[ConfusionEntry]:
        """All nonzero off-diagonal entries, by decreasing row count."""
        entries = [
            entry for index in range(len(self.classes)) for entry in self.list_class_errors(index)
        ]
        return sorted(entries, key=lambda entry: -entry.row_count)

    def list_class_errors(self, true_index: int) -> list[ConfusionEntry]:
        """Return one true class's nonzero off-diagonal entries, by decreasing row count."""
        row_counts = self.matrix[true_index]
        entries = [
            ConfusionEntry(self.classes[true_index], self.classes[index], int(row_counts[index]))
            for index in np.flatnonzero(row_counts)
            if index != true_index
        ]
        return sorted(entries, key=lambda entry: -entry.row_count)

    @property
    def _row_digit_count(self) -> int:
        return len(self.classes) * max(len(str(self.matrix.max())), MIN_COLUMN_DIGIT_COUNT)
