"""The labels or probabilities that a sample submission asks for."""

import numpy as np
import pandas as pd
import pytest
from table_support import PIXELS, expect_data_error, read_download

TEST_ROW_COUNT = 4
PARAMETER = "data.submission_labels"


def read_sample(classes, columns, **params):
    """Read a download with `classes`, whose sample has an id and the values in `columns`."""
    labels = np.resize(classes, len(PIXELS))
    arrays = {"x_train": PIXELS, "y_train": labels, "x_test": PIXELS[:TEST_ROW_COUNT]}
    values = {name: np.resize(value, TEST_ROW_COUNT) for name, value in columns.items()}
    sample = pd.DataFrame({"id": range(TEST_ROW_COUNT), **values})
    return read_download({"data.npz": arrays, "sample_submission.csv": sample}, **params)


def list_probability_classes(result):
    classes = result.dataset.schema.classes
    return [classes[index] for index in result.template.probability_class_indices or []]


def list_submitted_labels(result):
    assert result.template.probability_class_indices is None
    return result.template.labels or result.dataset.schema.classes


@pytest.mark.parametrize(
    ("column_name", "expected_class", "other_class"),
    [
        ("class_0", "0", "1"),
        ("class_1", "1", "2"),
        ("p0", "0", "1"),
        ("class_-1", "-1", "1"),
        ("type1", "type1", "type2"),
        ("no_tumor", "no_tumor", "tumor"),
        ("notumor", "no_tumor", "tumor"),
        ("NoTumor", "notumor", "tumor"),
        ("has_tumor", "tumor", "without_tumor"),
        ("not_dog", "cat", "dog"),
        ("nondog", "cat", "dog"),
        ("is_cat", "cats", "dogs"),
        ("iscat", "cat", "dog"),
        ("P(cats)", "cat", "dog"),
        ("кошка", "кошка", "собака"),
        ("cafe\u0301", "caf\u00e9", "th\u00e9"),
        ("p_狗", "狗", "猫"),
        ("target", "1", "0"),
        ("target", "yes", "no"),
        ("target", "abnormal", "normal"),
    ],
)
def test_a_probability_column_holds_the_class_it_names(column_name, expected_class, other_class):
    result = read_sample([expected_class, other_class], {column_name: 0.5})
    assert list_probability_classes(result) == [expected_class]


@pytest.mark.parametrize(
    ("classes", "column_name", "labels", "expected_class"),
    [
        (["fake", "real"], "target", [1, 0], "fake"),
        (["0", "1"], "class_0", "names", "0"),
        (["0", "1"], "is_cat", ["cat", "dog"], "0"),
    ],
)
def test_the_param_selects_the_positive_class(classes, column_name, labels, expected_class):
    result = read_sample(classes, {column_name: 0.5}, submission_labels=labels)
    assert list_probability_classes(result) == [expected_class]


@pytest.mark.parametrize("value", ["0", "0.0", "1"])
@pytest.mark.parametrize(
    ("metric_name", "expected_classes"), [("auc", ["1"]), ("log_loss", ["1"]), ("accuracy", [])]
)
def test_the_metric_decides_what_a_constant_sample_means(value, metric_name, expected_classes):
    result = read_sample(["0", "1"], {"label": value}, metric_name=metric_name)
    assert list_probability_classes(result) == expected_classes


@pytest.mark.parametrize(
    ("classes", "values", "expected_labels"),
    [
        (["cat", "dog"], "0", ["0", "1"]),
        (["cat", "dog"], "dog", ["cat", "dog"]),
        (["cat", "dog"], "Dog", ["Cat", "Dog"]),
        (["cat", "dog"], "", ["cat", "dog"]),
        (["False", "True"], "0", ["0", "1"]),
        (["c0", "c1", "c2"], "0", ["0", "1", "2"]),
        (["1", "2", "3"], "0", ["1", "2", "3"]),
        (["0", "1", "2"], "?", ["0", "1", "2"]),
    ],
)
def test_labels_are_mapped_if_one_reading_exists(classes, values, expected_labels):
    assert list_submitted_labels(read_sample(classes, {"label": values})) == expected_labels


@pytest.mark.parametrize(
    ("classes", "values", "labels", "expected_labels"),
    [
        (["ant", "bee", "fly"], "0", "indices", ["0", "1", "2"]),
        (["ant", "bee", "fly"], "0", "names", ["ant", "bee", "fly"]),
        (["fake", "real"], "0", [1, 0], ["1", "0"]),
        (["0", "1", "2"], "bee", ["ant", "bee", "fly"], ["ant", "bee", "fly"]),
        (["0", "1"], ["False", "True"], ["False", "True"], ["False", "True"]),
        (["1", "2", "3"], ["0", "1", "2"], "indices", ["0", "1", "2"]),
        (["-1", "1"], ["0", "1"], "indices", ["0", "1"]),
    ],
)
def test_ambiguous_labels_need_the_param(classes, values, labels, expected_labels):
    with expect_data_error("sample_submission.csv", parameter=PARAMETER):
        read_sample(classes, {"label": values})
    assert list_submitted_labels(read_download(submission_labels=labels)) == expected_labels


@pytest.mark.parametrize("column_names", ["2 0 1", "Class_2 Class_0 Class_1", "c2 c0 c1"])
def test_class_columns_are_matched_by_name(column_names):
    result = read_sample(["0", "1", "2"], dict.fromkeys(column_names.split(), 0))
    assert list_probability_classes(result) == ["2", "0", "1"]


def test_class_columns_with_other_names_need_the_param():
    with expect_data_error("sample_submission.csv", "fly", parameter=PARAMETER):
        read_sample(["0", "1", "2"], dict.fromkeys(["fly", "ant", "bee"], 0))
    result = read_download(submission_labels=["ant", "bee", "fly"])
    assert list_probability_classes(result) == ["2", "0", "1"]


def test_one_probability_column_needs_two_classes():
    with expect_data_error("sample_submission.csv", "'target'", "3 classes"):
        read_sample(["0", "1", "2"], {"target": 0.5})


def test_the_id_may_be_the_last_column_of_the_sample():
    read_sample(["0", "1"], {"label": 0})
    template = read_download(
        {"sample_submission.csv": "label,photo\n0,a\n0,b\n0,c\n0,d\n"}
    ).template
    assert (template.id_column, list(template.row_indices)) == (1, ["a", "b", "c", "d"])
