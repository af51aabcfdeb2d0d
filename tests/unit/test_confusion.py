"""The form and the entries of the report's confusion matrix."""

import numpy as np
import pytest

from pipeline.evaluation.confusion import ConfusionEntry, ConfusionView


@pytest.mark.parametrize(
    ("class_count", "row_count", "expected_narrow", "expected_wide"),
    [
        (10, 10_000, True, True),
        (12, 5_000, True, True),
        (12, 10_000, False, True),
        (26, 100, False, True),
        (120, 1, False, False),
    ],
)
def test_table_is_shown_only_where_it_fits(class_count, row_count, expected_narrow, expected_wide):
    classes = [str(index) for index in range(class_count)]
    confusion = ConfusionView(np.eye(class_count, dtype=int) * row_count, classes)
    assert confusion.fits_narrow_viewport == expected_narrow
    assert confusion.fits_wide_viewport == expected_wide
    assert confusion.errors == []


def test_errors_are_sorted_by_decreasing_row_count():
    confusion = ConfusionView(np.array([[9, 1, 3], [2, 9, 0], [0, 0, 9]]), ["a", "b", "c"])
    assert confusion.errors == [
        ConfusionEntry("a", "c", 3),
        ConfusionEntry("b", "a", 2),
        ConfusionEntry("a", "b", 1),
    ]
    assert [entry.predicted_class for entry in confusion.list_class_errors(0)] == ["c", "b"]
