"""The estimator returns labels in their original type, also after `load` and unpickling."""

import enum
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import EXPLICIT_PARAMS, SMALL_PARAMS, load_digits

from pipeline import EnsembleClassifier, load
from pipeline.errors import DataError

IMAGES, DIGITS = load_digits()
TEST_IMAGES, TEST_DIGITS = IMAGES[900:1100], DIGITS[900:1100]
PARAMS = EXPLICIT_PARAMS | SMALL_PARAMS | {"model.architecture": "784-10", "ensemble.size": 1}
LABEL_CONVERTERS = {
    "strings": lambda digits: np.array(["ten", "10", "2", "a b"] * 3)[digits],
    "objects": lambda digits: pd.Series(digits * 3).astype(str),
    "categories": lambda digits: pd.Categorical(digits + 5),
    "booleans": lambda digits: digits == 1,
    "floats": lambda digits: digits.astype("float32") - 3,
    "dates": lambda digits: np.datetime64("2020-01-01") + digits,
}
# Classes that a conversion to text and back would change.
CLASSES = {
    "text": np.array(["1.0", "1", "01", " a", "a", "", "nan", "1,0", "é\n"]),
    "word_among_integers": np.array([*"0123456789", "10", "nan"]),
    "bytes": np.array([b"\xff", b"\xfe", b"\\xff", b"1.0", b" a", b""]),
    "decimals": np.array([Decimal("1.0"), Decimal("2.50")], object),
}


def fit_classifier(y, epochs=1):
    classifier = EnsembleClassifier(params=PARAMS | {"train.epochs": epochs}, workers=1)
    return classifier.fit(IMAGES[: len(y)], y)


def save_and_load(classifier, directory="models"):
    classifier.save(directory)
    return load(directory)


@pytest.mark.parametrize("label_type", LABEL_CONVERTERS)
def test_predictions_have_the_type_of_the_labels(label_type):
    convert_labels = LABEL_CONVERTERS[label_type]
    train_labels = convert_labels(DIGITS[:600])
    test_labels = np.asarray(convert_labels(TEST_DIGITS))
    fitted = fit_classifier(train_labels, epochs=3)
    for classifier in (fitted, save_and_load(fitted), pickle.loads(pickle.dumps(fitted))):
        predicted_labels = classifier.predict(TEST_IMAGES)
        assert predicted_labels.dtype == test_labels.dtype
        assert np.mean(predicted_labels == test_labels) > 0.6
        np.testing.assert_array_equal(classifier.classes_, np.unique(test_labels))

    is_held_out = ~np.isnan(fitted.oof_proba_[:, 0])
    assert is_held_out.sum() == 200
    oof_labels = fitted.classes_[fitted.oof_proba_[is_held_out].argmax(axis=1)]
    assert np.mean(oof_labels == np.asarray(train_labels)[is_held_out]) > 0.6


@pytest.mark.parametrize("label_type", CLASSES)
def test_save_and_load_keep_the_exact_classes(label_type):
    y = np.resize(CLASSES[label_type], 120)
    fitted = fit_classifier(y)
    loaded = save_and_load(save_and_load(fitted), "copy")
    assert repr(loaded.classes_) == repr(np.unique(y))
    images = IMAGES[300:400]
    np.testing.assert_array_equal(loaded.predict(images), fitted.predict(images))


def test_unsortable_labels_are_rejected():
    with pytest.raises(DataError, match="sorted") as error:
        fit_classifier(np.resize(np.array(["1", 1], object), 60))
    assert error.value.parameter == "y"


def test_save_rejects_an_unsupported_label_type():
    color_type = enum.StrEnum("Color", ["red", "green"])
    classifier = fit_classifier(np.resize(np.array(list(color_type), object), 60))
    with pytest.raises(DataError, match="type Color") as error:
        classifier.save("models")
    assert error.value.parameter == "y"
    assert not Path("models").exists()
