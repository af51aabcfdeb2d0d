"""The estimator with one-hot labels, image paths, images of mixed sizes, and groups."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import EXPLICIT_PARAMS, PIXEL_COLUMNS, SMALL_PARAMS, load_digits

from pipeline import EnsembleClassifier, load
from pipeline.errors import DataError

PIXELS, LABELS = (array[:120] for array in load_digits())
IMAGES = PIXELS.reshape(-1, 28, 28)
OVERRIDES = {"model.architecture": "784-10", "train.epochs": 3, "ensemble.size": 1}


def fit_classifier(X, y=LABELS, size=1, **fit_arguments):
    params = EXPLICIT_PARAMS | SMALL_PARAMS | OVERRIDES
    classifier = EnsembleClassifier(size=size, params=params, workers=1, verbose=False)
    return classifier.fit(X, y, **fit_arguments)


def test_one_hot_labels_and_image_paths_give_the_same_model():
    expected = fit_classifier(IMAGES).predict_proba(IMAGES)
    one_hot = np.eye(10)[LABELS]
    classifier = fit_classifier(IMAGES, one_hot)
    np.testing.assert_array_equal(classifier.predict_proba(IMAGES), expected)
    assert classifier.score(IMAGES, one_hot) == np.mean(expected.argmax(axis=1) == LABELS)

    paths = [Path(f"{index}.png") for index in range(len(IMAGES))]
    for path, image in zip(paths, IMAGES, strict=True):
        Image.fromarray(image).save(path)
    table = pd.DataFrame({"img": map(str, paths)})
    classifier = fit_classifier(table, pd.DataFrame(one_hot, columns=list("abcdefghij")))
    assert classifier.classes_.tolist() == list("abcdefghij")
    for X in (table, table["img"], table.to_numpy(), paths, IMAGES, PIXELS):
        np.testing.assert_array_equal(classifier.predict_proba(X), expected)


def test_images_of_mixed_sizes_are_resized_independently_of_their_batch():
    images = [image[: 28 - 2 * (index % 3 == 0)] for index, image in enumerate(IMAGES)]
    fit_classifier(images).save("models")
    classifier = load("models")
    assert classifier.ensemble_.schema.shape == (28, 28, 1)
    assert classifier.score(images, LABELS) > 0.4
    probabilities = classifier.predict_proba(images)
    for X in (images[::3], np.stack(images[::3])):
        np.testing.assert_allclose(classifier.predict_proba(X), probabilities[::3], atol=1e-5)


@pytest.mark.parametrize("is_column", [False, True])
def test_no_group_is_in_both_training_and_validation_rows(is_column):
    groups = np.random.default_rng(0).choice([f"p{index}" for index in range(12)], len(LABELS))
    if is_column:
        X = pd.DataFrame(PIXELS, columns=PIXEL_COLUMNS).assign(patient_id=groups)
        classifier = fit_classifier(X)
    else:
        classifier = fit_classifier(IMAGES, groups=groups)
    is_validation = ~np.isnan(classifier.oof_proba_[:, 0])
    assert 0 < is_validation.sum() < len(LABELS)
    assert set(groups[is_validation]).isdisjoint(groups[~is_validation])


@pytest.mark.parametrize(
    ("X", "y", "groups", "fragment"),
    [
        (IMAGES, np.ones((120, 3)), None, "Multi-label"),
        (IMAGES, np.full((120, 3), 0.3), None, "Multi-target"),
        (IMAGES, LABELS, range(119), "groups has the shape"),
        (["missing.png"] * 120, LABELS, None, "row 1: there is no image file 'missing.png'"),
    ],
)
def test_invalid_input_is_rejected(X, y, groups, fragment):
    with pytest.raises(DataError, match=fragment):
        fit_classifier(X, y, groups=groups)
