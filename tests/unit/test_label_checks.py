"""Labels are kept as text, and those that are not classes are rejected."""

import numpy as np
import pytest
from table_support import (
    LABELS,
    PIXELS,
    ROW_COUNT,
    create_frame,
    create_labeled_frame,
    expect_data_error,
    format_csv,
    list_labels,
    read_download,
    read_test_csv,
    read_training_csv,
)

from pipeline.data import validation

WORD_LABELS = np.array(["cat", "dog"])[LABELS % 2]


def format_labels(labels, **options):
    return format_csv(create_labeled_frame(labels=np.resize(labels, ROW_COUNT)), **options)


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "classes",
    [
        ["1", "4", "10", "28"],
        ["None", "a, b", "cat"],
        ["1", "500", "1,000"],
        ["500", "1,000", "2,000"],
        ["1", "500", "1.000"],
        ["1.0", "1.5", "2.0"],
        ["1.1", "1.10", "1.2"],
        ["01", "002", "3"],
        ["EU", "NA", "SA"],
        ["1", "2", "+", "-"],
    ],
)
def test_labels_are_kept_as_text(classes, has_header):
    dataset = read_training_csv(format_labels(classes, header=has_header))
    assert dataset.schema.classes == classes
    assert list_labels(dataset) == np.resize(classes, ROW_COUNT).tolist()


@pytest.mark.parametrize(
    ("labels", "invalid_label", "row_count"),
    [
        *((LABELS, marker, 9) for marker in ("NA", "nan", "None", "?", "\\N", "-", "#N/A")),
        *((WORD_LABELS, marker, 1) for marker in ("#N/A", "NA", "NaN", "NULL", "#REF!", "\\N")),
        *((LABELS, label, 1) for label in ("NA", "7.5", "\uff17")),
    ],
)
def test_a_missing_or_invalid_label_is_rejected(labels, invalid_label, row_count):
    labels = labels.astype(object)
    labels[2 : 2 + row_count] = invalid_label
    content = format_labels(labels)
    with expect_data_error("digits.csv, line 4:", repr(invalid_label), parameter="data.as_is"):
        read_training_csv(content)
    assert invalid_label in read_training_csv(content, as_is=True).schema.classes


def test_an_empty_label_is_rejected():
    with expect_data_error("digits.csv, line 4:", "empty"):
        read_training_csv(format_labels(["1", "2", ""]))


def test_a_single_class_is_rejected():
    with expect_data_error("digits.csv", "'3'"):
        read_training_csv(format_labels([3]))


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.linspace(0.1, 9.3, ROW_COUNT).round(2), "Regression"),
        (np.arange(ROW_COUNT) % 45 * 3, "Regression"),
        (["haze", "water", "haze water", "road", "road water"], "Multi-label"),
        (["0", "1", "0|1", "2", "1|2"], "Multi-label"),
        (["['a']", "['b']", "['a', 'b']"], "Multi-label"),
        (["[0, 1, 1]", "[1, 0, 0]", "[1, 0, 1]"], "Multi-label"),
    ],
)
def test_an_unsupported_task_is_named(labels, task):
    with expect_data_error("digits.csv", task, parameter="data.as_is"):
        read_training_csv(format_labels(labels))
    classes = read_training_csv(format_labels(labels), as_is=True).schema.classes
    assert set(classes) == set(map(str, labels))


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.column_stack([LABELS % 2, LABELS % 3 == 0]), "Multi-label"),
        (np.column_stack([LABELS, LABELS % 3]), "Multi-target"),
    ],
)
def test_an_unsupported_label_array_is_named(labels, task):
    with expect_data_error("y_train", task):
        read_download({"data.npz": {"x_train": PIXELS, "y_train": labels}})


@pytest.mark.parametrize(
    "labels", [LABELS[:, None], LABELS[None], LABELS.astype("f4"), np.eye(10)[LABELS]]
)
def test_label_arrays_of_any_orientation_are_read(labels):
    result = read_download({"data.npz": {"x_train": PIXELS, "y_train": labels}})
    assert result.train.labels == list(map(str, LABELS))


@pytest.mark.parametrize("placeholder", [0, 0.0, 7, -1, "", "?"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_constant_test_label_is_a_placeholder(placeholder, has_header):
    schema = read_training_csv(format_csv(header=has_header)).schema
    content, params = format_csv(create_frame(label=placeholder), header=has_header), {}
    if placeholder == 0 and not has_header:  # The column equals the last pixel.
        with expect_data_error("digits.csv, line 1:", parameter="data.label_column"):
            read_test_csv(content, schema)
        params = {"label_column": 0}
    test = read_test_csv(content, schema, **params)
    np.testing.assert_array_equal(test.images.reshape(ROW_COUNT, -1), PIXELS)
    assert validation.encode_test_labels(test, schema) is None


def test_a_test_label_must_be_a_training_class():
    schema = read_training_csv(format_csv()).schema
    with expect_data_error("line 3:", "'11'"):
        validation.encode_test_labels(read_test_csv(format_labels([1, 11]), schema), schema)
