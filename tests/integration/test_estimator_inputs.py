"""Column order, feature names and params, before and after `save` and `load`."""

import json
import pickle
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from support import (
    EXPLICIT_PARAMS,
    PIXEL_COLUMNS,
    SMALL_PARAMS,
    load_digits,
    read_member_weights,
    run_stages,
    set_params,
)

from pipeline import EnsembleClassifier, load
from pipeline.errors import DataError

IMAGES, LABELS = (array[:400] for array in load_digits())
FRAME = pd.DataFrame(IMAGES, columns=PIXEL_COLUMNS)
TEXT_SORTED_FRAME = FRAME[sorted(PIXEL_COLUMNS)]  # pixel0, pixel1, pixel10, pixel100, ...
TRAIN_SLICE, TEST_SLICE = slice(0, 300), slice(300, 400)
PARAMS = (
    EXPLICIT_PARAMS
    | SMALL_PARAMS
    | {"model.architecture": "784-10", "train.epochs": 1, "ensemble.size": 1}
)


def fit_classifier(X, y=LABELS[TRAIN_SLICE], params=None, **fit_arguments):
    classifier = EnsembleClassifier(params=PARAMS | (params or {}), workers=1)
    return classifier.fit(X[: len(y)], y, **fit_arguments)


def save_and_load(classifier, directory="models"):
    classifier.save(directory)
    return load(directory)


@contextmanager
def expect_data_error(parameter, pattern):
    with pytest.raises(DataError, match=pattern) as error:
        yield
    assert error.value.parameter == parameter


@pytest.fixture(scope="module")
def array_classifier():
    return fit_classifier(IMAGES)


@pytest.fixture(scope="module")
def reordered_classifier():
    return fit_classifier(TEXT_SORTED_FRAME)


@pytest.fixture(scope="module")
def expected_probabilities(array_classifier):
    return array_classifier.predict_proba(IMAGES[TEST_SLICE])


FRAMES = {
    "text_sorted": TEXT_SORTED_FRAME,
    "reversed": FRAME[PIXEL_COLUMNS[::-1]],
    "integer_names": pd.DataFrame(IMAGES).sample(frac=1, axis=1, random_state=0),
    "with_label": FRAME.assign(label=LABELS)[["label", *PIXEL_COLUMNS]],
    "text_id_and_label": FRAME.assign(id=[f"r{i}" for i in range(400)], label=LABELS).sample(
        frac=1, axis=1, random_state=0
    ),
    "one_pixel_column": pd.DataFrame(
        {"id": range(400), "pixels": [" ".join(map(str, image)) for image in IMAGES]}
    ),
}


@pytest.mark.filterwarnings("ignore:X has no feature names")
@pytest.mark.parametrize("frame_name", FRAMES)
def test_array_is_read_in_training_column_order(frame_name, expected_probabilities):
    X = FRAMES[frame_name]
    fitted = fit_classifier(X)
    for classifier in (fitted, pickle.loads(pickle.dumps(fitted)), save_and_load(fitted)):
        for X_test in (
            X[TEST_SLICE],
            X[TEST_SLICE].to_numpy(),
            IMAGES[TEST_SLICE].reshape(-1, 28, 28),
        ):
            np.testing.assert_array_equal(classifier.predict_proba(X_test), expected_probabilities)
        assert classifier.n_features_in_ == X.shape[1]
        expected_names = [] if frame_name == "integer_names" else list(X.columns)
        assert list(getattr(classifier, "feature_names_in_", [])) == expected_names


@pytest.mark.filterwarnings("error::UserWarning")
def test_lists_frames_and_tables_are_read_in_training_column_order(
    reordered_classifier, expected_probabilities
):
    array = TEXT_SORTED_FRAME[TEST_SLICE].to_numpy()
    table = pa.Table.from_pandas(FRAME[TEST_SLICE], preserve_index=False)
    for X in (array.tolist(), pd.DataFrame(array), FRAME[TEST_SLICE], table):
        np.testing.assert_array_equal(reordered_classifier.predict_proba(X), expected_probabilities)
    single_row = reordered_classifier.predict_proba(array[:1])
    np.testing.assert_allclose(single_row, expected_probabilities[:1], atol=1e-5)


@pytest.mark.parametrize("row_count", [1, 5, 100])
def test_array_in_wrong_order_is_rejected(reordered_classifier, row_count):
    array = TEXT_SORTED_FRAME.to_numpy()[:row_count]
    with expect_data_error("X", "be in image order"):
        reordered_classifier.predict(IMAGES[:row_count])
    for X in (array.reshape(-1, 28, 28), pd.DataFrame(array).add_prefix("px")):
        with expect_data_error("X", "have the column order"):
            reordered_classifier.predict(X)


def test_equally_smooth_order_is_rejected_by_mean_image_or_warned_about():
    classifier = fit_classifier(FRAMES["reversed"])
    with expect_data_error("X", "be in image order"):
        classifier.predict(IMAGES)
    with pytest.warns(UserWarning, match="read in the column order of the training data"):
        classifier.predict(IMAGES[:2])


def test_reordered_frame_is_sorted_after_fit_on_array(array_classifier, expected_probabilities):
    probabilities = array_classifier.predict_proba(TEXT_SORTED_FRAME[TEST_SLICE])
    np.testing.assert_array_equal(probabilities, expected_probabilities)


def test_reordered_frame_is_rejected_after_fit_on_reordered_array():
    classifier = fit_classifier(TEXT_SORTED_FRAME.to_numpy())
    with expect_data_error("X", "ambiguous"):
        classifier.predict(TEXT_SORTED_FRAME[TEST_SLICE])


def test_report_reads_arrays_in_training_column_order(reordered_classifier):
    array = TEXT_SORTED_FRAME.to_numpy()
    report = reordered_classifier.report(array[TRAIN_SLICE], LABELS[TRAIN_SLICE], array[TEST_SLICE])
    assert "<html" in report
    with expect_data_error("X", "be in image order"):
        reordered_classifier.report(array[TRAIN_SLICE], LABELS[TRAIN_SLICE], IMAGES[TEST_SLICE])


def test_unlabeled_array_is_read_in_training_column_order():
    params = {"ensemble.pseudo_labels": 0.5}
    expected = fit_classifier(IMAGES, params=params, unlabelled=IMAGES[TEST_SLICE])
    actual = fit_classifier(
        TEXT_SORTED_FRAME, params=params, unlabelled=TEXT_SORTED_FRAME[TEST_SLICE].to_numpy()
    )
    assert actual.ensemble_.members[0].pseudo_label_count > 0
    np.testing.assert_array_equal(actual.oof_proba_, expected.oof_proba_)
    with expect_data_error("unlabelled", "be in image order"):
        fit_classifier(TEXT_SORTED_FRAME, params=params, unlabelled=IMAGES[TEST_SLICE])


def test_export_warns_about_column_order_and_keeps_label_text():
    classifier = fit_classifier(TEXT_SORTED_FRAME, np.array(["1.0", " a"])[LABELS[TRAIN_SLICE] % 2])
    with pytest.warns(UserWarning, match="exported model takes shaped images"):
        classifier.export("model.keras")
    class_names = json.loads(zipfile.Path("model.keras", "classes.json").read_text())
    assert class_names == [" a", "1.0"]


def test_refit_on_array_removes_feature_names():
    classifier = fit_classifier(FRAMES["with_label"])
    assert classifier.feature_names_in_.dtype == object
    classifier.fit(IMAGES[TRAIN_SLICE], LABELS[TRAIN_SLICE])
    assert not hasattr(classifier, "feature_names_in_")
    assert classifier.n_features_in_ == 784


def test_ids_may_repeat_and_exclusion_covers_each_copy():
    indices = np.r_[0:200, 0:50]
    X = FRAME.assign(id=np.arange(400) + 1000).iloc[indices]
    Path("excluded.csv").write_text("id\n1007\n")
    classifier = fit_classifier(X, LABELS[indices], {"data.exclude": "excluded.csv"})
    assert classifier.ensemble_.schema.excluded == [7, 207]
    np.testing.assert_array_equal(classifier.predict(X), classifier.predict(IMAGES[indices]))


def test_loaded_params_refit_the_same_weights():
    params = {
        "data.shape": [14, 56],
        "data.transpose": True,
        "data.as_is": True,
        "data.id_column": "key",
        "ensemble.pseudo_labels": 0.5,
    }
    X = FRAME.assign(key=np.arange(400))
    fitted = fit_classifier(X, params=params, unlabelled=X[TEST_SLICE])
    loaded = save_and_load(fitted, "first/models")
    assert params.items() <= loaded.get_params()["params"].items()
    inverted = 255 - IMAGES[TEST_SLICE]  # Only data.as_is accepts them.
    np.testing.assert_array_equal(loaded.predict(inverted), fitted.predict(inverted))
    refitted = (
        clone(loaded).set_params(workers=1).fit(X[TRAIN_SLICE], LABELS[TRAIN_SLICE], X[TEST_SLICE])
    )
    refitted.save("second/models")
    expected_weights = read_member_weights("first")
    assert expected_weights
    assert read_member_weights("second") == expected_weights


def test_model_trained_on_a_reordered_file_predicts_and_refits_on_its_columns(workspace):
    train_frame = TEXT_SORTED_FRAME.assign(digit=LABELS)[TRAIN_SLICE]
    train_frame.to_csv("data/raw/train.csv", index=False)
    set_params(PARAMS | {"data.label_column": "digit"})
    run_stages("fetch", "prepare", "train")
    loaded = load("models").set_params(workers=1)
    X = TEXT_SORTED_FRAME[TEST_SLICE]
    np.testing.assert_array_equal(loaded.predict(X.to_numpy()), loaded.predict(X))
    refitted = clone(loaded).fit(TEXT_SORTED_FRAME[TRAIN_SLICE], LABELS[TRAIN_SLICE])
    refitted.save("refitted/models")
    assert read_member_weights("refitted") == read_member_weights()


def test_file_locations_are_not_stored():
    fit_classifier(IMAGES, params={"data.mirror": "private-mirror"}).save("models")
    assert "private-mirror" not in Path("models/manifest.json").read_text()
