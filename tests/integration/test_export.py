"""Exporting an ensemble as one Keras model."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from support import (
    EXPLICIT_PARAMS,
    SMALL_PARAMS,
    load_digits,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_shell,
)

from pipeline import EnsembleClassifier
from pipeline.errors import OutputError

PIXELS, LABELS = load_digits()
CHANNELS_FIRST_IMAGES = np.stack([PIXELS, PIXELS // 2, 255 - PIXELS], axis=1).reshape(-1, 3, 28, 28)
PLAIN_KERAS_PROGRAM = """
import glob
import sys

sys.modules["pipeline"] = None  # Any import of the package now fails.
import keras
import numpy as np

pixels = np.loadtxt("data/raw/test.csv", delimiter=",", skiprows=1)[:, 1:]
images = pixels.reshape(-1, 28, 28, 1)
paths = ["submissions/ensemble.keras", *glob.glob("models/*.keras")]
np.save("plain-keras.npy", [keras.saving.load_model(path)(images) for path in paths])
"""


def read_archive_text(archive_path, name):
    with zipfile.ZipFile(archive_path) as archive:
        return archive.read(name).decode()


def predict_probabilities(*options):
    """Return the class names and the probabilities that `pipeline predict` writes."""
    run_cli("predict", "--probabilities", "probabilities.csv", *options)
    header, *rows = read_csv("probabilities.csv")
    return header[1:], np.array(rows, float)[:, 1:]


def test_the_export_and_the_members_agree_with_predict_in_plain_keras(trained_workspace):
    class_names, calibrated = predict_probabilities()
    assert "3 members in one Keras model" in run_cli("export")
    Path("plain_keras.py").write_text(PLAIN_KERAS_PROGRAM)
    run_shell("python plain_keras.py")
    export_output, *member_outputs = np.load("plain-keras.npy")
    np.testing.assert_allclose(export_output, calibrated, atol=1e-4)
    exported_names = json.loads(read_archive_text("submissions/ensemble.keras", "classes.json"))
    assert exported_names == class_names

    _, uncalibrated = predict_probabilities("--raw")
    np.testing.assert_allclose(np.mean(member_outputs, axis=0), uncalibrated, atol=1e-5)
    submitted_labels = [int(label) for _, label in read_csv("submissions/submission.csv")[1:]]
    assert submitted_labels == uncalibrated.argmax(axis=1).tolist()

    run_cli("export")  # An earlier export may be overwritten.


@pytest.mark.parametrize(
    ("output_path", "message_fragment"),
    [
        ("models/member-00.keras", ": models "),
        ("data/raw/new.keras", ": data "),
        ("probabilities.csv", " .keras"),
        ("user-model.keras", "overwrite"),
    ],
)
def test_export_rejects_an_unsafe_output_path(trained_workspace, output_path, message_fragment):
    Path("probabilities.csv").write_text("id,0,1\n")
    shutil.copy("models/member-00.keras", "user-model.keras")
    output = run_cli_expecting_error(OutputError, "export", "--output", output_path)
    assert Path(output_path).name in output
    assert message_fragment in output


@pytest.mark.parametrize(
    ("images", "overrides"),
    [
        pytest.param(
            PIXELS[:400] / 255,
            {"model.architecture": "16C3P2-16C3S2-tanh-BN-GP-10"},
            id="range 0 to 1",
        ),
        pytest.param(
            PIXELS[:400] / 127.5 - 1,
            {"data.transpose": True, "augment.invert": True, "model.straighten": 0.2},
            id="transposed, range -1 to 1",
        ),
        pytest.param(
            CHANNELS_FIRST_IMAGES[:400, :, 4:24],
            {"augment.flip": ["both", "none"], "model.standardise": True, "ensemble.size": 2},
            id="channels first",
        ),
    ],
)
def test_the_export_accepts_images_in_the_training_format(images, overrides):
    labels = np.array(["ten", "10", "2", "a b"] * 3)[LABELS]
    params = EXPLICIT_PARAMS | SMALL_PARAMS | {"ensemble.size": 1} | overrides
    classifier = EnsembleClassifier(params=params).fit(images[:300], labels[:300])
    classifier.export("ensemble.keras")
    assert os.listdir() == ["ensemble.keras"]

    model = keras.saving.load_model("ensemble.keras")
    test_images = images[300:]
    probabilities = model(test_images.reshape(-1, *model.input_shape[1:]))
    np.testing.assert_allclose(probabilities, classifier.predict_proba(test_images), atol=1e-4)
    class_names = json.loads(read_archive_text("ensemble.keras", "classes.json"))
    assert class_names == classifier.classes_.tolist()
    model_config = read_archive_text("ensemble.keras", "config.json")
    assert "BatchNormalization" not in model_config
    assert "GlorotUniform" not in model_config  # Keras 3.13 cannot deserialize it.
