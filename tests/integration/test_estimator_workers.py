"""The estimator's `workers` argument, and the worker processes that classifiers share."""

import joblib
import numpy as np
import psutil
import pytest
from sklearn.model_selection import cross_val_score
from support import EXPLICIT_PARAMS, SMALL_PARAMS, load_digits

from pipeline import EnsembleClassifier
from pipeline.errors import ConfigError

IMAGES, LABELS = (array[:120] for array in load_digits())
PARAMS = (
    EXPLICIT_PARAMS
    | SMALL_PARAMS
    | {"model.architecture": "784-10", "train.epochs": 1, "ensemble.size": 1}
)


def fit_classifier(worker_count=1):
    return EnsembleClassifier(params=PARAMS, workers=worker_count).fit(IMAGES, LABELS)


def test_classifiers_reuse_the_shared_workers():
    fit_classifier()
    original_children = set(psutil.Process().children())
    assert original_children
    for classifier in [fit_classifier(), fit_classifier()]:
        classifier.predict(IMAGES)
    assert set(psutil.Process().children()) == original_children


@pytest.mark.parametrize("worker_count", [-1, -100, np.int64(1), np.int8(-1)])
def test_negative_and_numpy_integers_are_accepted(worker_count):
    classifier = EnsembleClassifier("default", np.int64(1), np.uint8(3), PARAMS, worker_count)
    classifier.fit(IMAGES, LABELS)
    assert [member.seed for member in classifier.ensemble_.members] == [3]


@pytest.mark.parametrize("worker_count", [0, 1.5, True, "2"])
def test_invalid_worker_count_is_rejected(worker_count):
    with pytest.raises(ConfigError, match=f"workers={worker_count!r}") as error:
        fit_classifier(worker_count)
    assert error.value.parameter == "workers"


@pytest.mark.slow
def test_concurrent_fits_start_one_worker_each(isolated_worker_pool):
    classifier = EnsembleClassifier(params=PARAMS, size=3)
    with joblib.parallel_config("threading"):
        scores = cross_val_score(classifier, IMAGES, LABELS, cv=4, n_jobs=2, error_score="raise")
    assert len(isolated_worker_pool.list_workers()) == 2
    np.testing.assert_array_equal(scores, cross_val_score(classifier, IMAGES, LABELS, cv=4))
