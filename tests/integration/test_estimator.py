"""EnsembleClassifier: its agreement with the stages, its output, and its use in scikit-learn."""

import logging
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator
from support import (
    EXPLICIT_PARAMS,
    PIXEL_COLUMNS,
    SMALL_PARAMS,
    SUBMISSION_PATH,
    has_exited,
    load_digits,
    read_csv,
    read_member_weights,
    run_cli,
    run_shell,
    wait_until,
)

from pipeline import EnsembleClassifier, console, load
from pipeline.errors import ConfigError, DataError, OutputError

IMAGES, LABELS = load_digits()
TEST_IMAGES, TEST_LABELS = IMAGES[900:1100], LABELS[900:1100]
LINEAR_MODEL_PARAMS = (
    EXPLICIT_PARAMS
    | SMALL_PARAMS
    | {"model.architecture": "784-10", "train.epochs": 3, "ensemble.size": 1}
)
IMAGE_CONVERTERS = {
    "shaped": lambda images: images.reshape(-1, 28, 28),
    "channels_last": lambda images: images.reshape(-1, 28, 28, 1) / 255,
    "channels_first": lambda images: images.reshape(-1, 1, 28, 28).astype("float32"),
    "lists": lambda images: images.tolist(),
    "frame_with_ids": lambda images: (
        pd.DataFrame(images, columns=PIXEL_COLUMNS).rename_axis("id").reset_index()
    ),
    "frame_without_names": pd.DataFrame,
}


def create_classifier(overrides=None, **arguments):
    params = LINEAR_MODEL_PARAMS | (overrides or {})
    return EnsembleClassifier(params=params, workers=1, **arguments)


@pytest.fixture(scope="module")
def fitted_classifier():
    return create_classifier().fit(IMAGES[:300], LABELS[:300])


@contextmanager
def configure_root_logger(level):
    """Call `logging.basicConfig` within the block, in place of pytest's handlers."""
    original_level = logging.root.level
    with patch.object(logging.root, "handlers", []):
        logging.basicConfig(level=level)
        try:
            yield
        finally:
            logging.root.setLevel(original_level)


def test_classifier_and_stages_give_the_same_weights_and_load_each_others(trained_workspace):
    train_frame = pd.read_csv("data/raw/train.csv")
    test_frame = pd.read_csv("data/raw/test.csv")
    expected_weights = read_member_weights()
    expected_submission = read_csv(SUBMISSION_PATH)
    loaded = load("models")
    expected_labels = [int(label) for _, label in expected_submission[1:]]
    assert loaded.predict(test_frame).tolist() == expected_labels

    original_paths = set(Path().rglob("*"))
    fitted = EnsembleClassifier(params=EXPLICIT_PARAMS | SMALL_PARAMS)
    fitted.fit(train_frame, train_frame["label"])  # The label column must not be read as a pixel.
    assert set(Path().rglob("*")) == original_paths
    np.testing.assert_array_equal(fitted.oof_proba_, loaded.oof_proba_)
    assert fitted.score(test_frame, test_frame["label"]) > 0.85
    single_row = fitted.predict_proba(TEST_IMAGES[:1])
    np.testing.assert_allclose(single_row, fitted.predict_proba(TEST_IMAGES)[:1], atol=1e-5)

    shutil.rmtree("models")
    fitted.save("models")
    assert read_member_weights() == expected_weights
    run_cli("predict")
    run_cli("evaluate")
    assert read_csv(SUBMISSION_PATH) == expected_submission


@pytest.mark.parametrize("image_format", IMAGE_CONVERTERS)
def test_image_format_does_not_affect_the_probabilities(fitted_classifier, image_format):
    convert_images = IMAGE_CONVERTERS[image_format]
    expected = fitted_classifier.predict_proba(TEST_IMAGES)
    classifier = create_classifier().fit(convert_images(IMAGES[:300]), LABELS[:300])
    np.testing.assert_array_equal(classifier.predict_proba(convert_images(TEST_IMAGES)), expected)
    np.testing.assert_array_equal(classifier.predict_proba(TEST_IMAGES), expected)


def test_clone_in_a_pipeline_can_be_cross_validated():
    classifier = clone(create_classifier()).set_params(seed=np.int64(3))
    model = make_pipeline(MinMaxScaler(clip=True), classifier)
    assert cross_val_score(model, IMAGES[:600], LABELS[:600], cv=2).min() > 0.6


def test_classifier_can_be_stacked():
    stack = StackingClassifier([("cnn", create_classifier())], cv=2)
    stack.fit(IMAGES[:600], LABELS[:600])
    assert stack.score(TEST_IMAGES, TEST_LABELS) > 0.6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_estimator_checks_pass():
    overrides = {
        "data.shape": [1, -1],  # The checks' few features are read as images of height 1.
        "data.as_is": True,
        "validation.folds": 0,
        "augment.rotation": 0,
        "augment.zoom": 0,
        "augment.shift": 0,
        "train.epochs": 8,
        "train.learning_rate": 0.3,
        "train.focus": 0,
    }
    results = check_estimator(create_classifier(overrides), on_fail=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }
    assert failures == {}
    assert sum(result["status"] == "passed" for result in results) > 45


def test_unknown_param_is_rejected_with_a_suggestion():
    with pytest.raises(ConfigError, match=r"train\.epochs") as error:
        create_classifier({"train.epoch": 1}).fit(IMAGES[:50], LABELS[:50])
    assert error.value.parameter == "train.epoch"
    assert isinstance(error.value, ValueError)  # as scikit-learn requires


def test_non_square_pixel_count_is_rejected():
    with pytest.raises(DataError, match=r"^X: .*783"):
        create_classifier().fit(IMAGES[:50, 1:], LABELS[:50])


def test_nan_pixel_is_rejected_with_its_location():
    frame = pd.DataFrame(IMAGES[:50], columns=PIXEL_COLUMNS).astype(float)
    frame.iloc[6, 8] = np.nan
    with pytest.raises(DataError, match="X, row 7: pixel8 is nan"):
        create_classifier().fit(frame, LABELS[:50])


def test_inverted_images_are_rejected():
    classifier = create_classifier().fit(IMAGES[:50], LABELS[:50])
    with pytest.raises(DataError, match="inverted"):
        classifier.predict(255 - TEST_IMAGES)


def test_save_does_not_overwrite_an_unrelated_manifest(fitted_classifier):
    manifest_path = Path("other/manifest.json")
    manifest_path.parent.mkdir()
    manifest_path.write_text("unrelated")
    with pytest.raises(OutputError, match=r"manifest\.json"):
        fitted_classifier.save("other")
    assert os.listdir("other") == ["manifest.json"]
    assert manifest_path.read_text() == "unrelated"


def test_importing_the_package_does_not_import_numpy():
    assert "numpy" not in run_shell('python -X importtime -c "import pipeline"')


def test_verbose_false_prints_nothing(capfd, monkeypatch):
    monkeypatch.setattr(console, "PROGRESS_LINE_INTERVAL_SECONDS", -1)
    classifier = create_classifier(verbose=False)
    with patch.object(logging.root, "handlers", []):
        classifier.fit(IMAGES[:50], LABELS[:50]).predict(TEST_IMAGES)
    with configure_root_logger(level=None):
        classifier.fit(IMAGES[:50], LABELS[:50]).predict(TEST_IMAGES)
    assert capfd.readouterr() == ("", "")


def test_verbose_false_logs_to_the_root_logger_at_info_level(capfd):
    with configure_root_logger(logging.INFO):
        create_classifier(verbose=False).fit(IMAGES[:50], LABELS[:50])
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert stderr.count("member 0: done") == 1


@pytest.mark.parametrize("root_level", [logging.WARNING, logging.INFO])
def test_verbose_true_prints_each_message_once_and_restores_the_logger(capfd, root_level):
    with configure_root_logger(root_level):
        create_classifier().fit(IMAGES[:50], LABELS[:50])
    stdout, stderr = capfd.readouterr()
    assert stdout.count("Training 1 member on") == 1
    assert stdout.count("member 0: done") == 1
    assert stderr == ""
    logger = logging.getLogger("pipeline")
    assert (logger.level, logger.propagate, logger.handlers) == (logging.NOTSET, True, [])


@pytest.mark.slow
def test_fit_in_a_jupyter_kernel_shows_progress_and_recovers_from_an_interrupt():
    from jupyter_client.manager import start_new_kernel

    np.savez("digits", X=IMAGES[:300], y=LABELS[:300])
    manager, client = start_new_kernel(kernel_name="python3")
    outputs, workers = [], []

    def execute_cell(code, on_output=lambda text: None):
        def handle_message(message):
            outputs.append(message["content"].get("text", ""))
            on_output(outputs[-1])

        return client.execute_interactive(code, output_hook=handle_message, timeout=120)["content"]

    def interrupt_after_first_member(text):
        if "done in" in text and not workers:
            workers.extend(psutil.Process(manager.provisioner.pid).children())
            manager.interrupt_kernel()

    def is_exited_or_idle(worker):
        return has_exited(worker) or worker.cpu_percent(0.2) == 0

    try:
        execute_cell("import numpy as np; from pipeline import *")
        execute_cell(f"X, y = np.load('digits.npz').values(); params = {LINEAR_MODEL_PARAMS}")
        long_fit = "EnsembleClassifier(size=200, params=params).fit(X, y)"
        reply = execute_cell(long_fit, interrupt_after_first_member)
        assert reply["ename"] == "KeyboardInterrupt"
        assert workers
        # The interrupt kills the busy workers. One that was between two members stays idle.
        wait_until(lambda: all(map(is_exited_or_idle, workers)), timeout_seconds=10)
        assert "Training 200 members" in "".join(outputs)

        short_fit = "EnsembleClassifier(params=params).fit(X, y)"
        reply = execute_cell(f"print('score', {short_fit}.score(X, y) > 0.7)")
        assert "score True" in "".join(outputs), reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    wait_until(lambda: all(map(has_exited, workers)), timeout_seconds=10)
    assert os.listdir() == ["digits.npz"]
