"""Deskewed networks with a simulated GPU, on which Keras enables XLA."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    FIXTURE_DIRECTORY,
    REPOSITORY_ROOT,
    create_digit_rows,
    load_ensemble,
    read_csv,
    run_cli,
    run_shell,
    set_params,
    write_csv,
    write_small_dataset,
)

PLAIN_KERAS_PROGRAM = """
import sys

sys.modules["pipeline"] = None  # Any import of the package now fails.
import keras
import numpy as np

images = np.loadtxt("data/raw/test.csv", "float32", delimiter=",", skiprows=1)[:, 1:]
probabilities = []
for path in sys.argv[1:]:
    model = keras.saving.load_model(path, compile=False)
    assert model.jit_compile, "the simulated GPU did not enable XLA"
    probabilities.append(model.predict_on_batch(images.reshape(-1, 28, 28, 1)))
np.save("plain-keras.npy", probabilities)
"""


@pytest.fixture
def simulated_gpu(monkeypatch, single_worker, isolated_worker_pool):
    """Run all commands of a test on one new worker, in which TensorFlow lists a GPU."""
    site_directory = REPOSITORY_ROOT / "tests/simulated_gpu"
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)


def predict_in_plain_keras(monkeypatch, *model_paths):
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    Path("plain_keras.py").write_text(PLAIN_KERAS_PROGRAM)
    run_shell(f"python plain_keras.py {' '.join(model_paths)}")
    return np.load("plain-keras.npy")


def predict_probabilities(*options):
    run_cli("predict", "--output", "labels.csv", "--probabilities", "probabilities.csv", *options)
    return np.array(read_csv("probabilities.csv")[1:], float)[:, 1:]


@pytest.mark.slow
def test_every_command_and_plain_keras_run_deskewed_members(workspace, simulated_gpu, monkeypatch):
    write_small_dataset({"model.straighten": 0.2, "augment.flip": "auto", "ensemble.size": 1})
    write_csv("data/raw/train.csv", create_digit_rows(0, 300))
    set_params({"train.epochs": 4})
    run_cli("prepare")
    assert "2 probes on 1 worker (tensorflow, gpu, float32)" in run_cli("plan")
    run_cli("train")
    [member] = load_ensemble().members
    assert member.run.runtime.device == "gpu"
    assert member.run.history[-1].val_accuracy > 0.7
    assert "member 0" in run_cli("inspect", "--index", 0)
    run_cli("export")
    export_output, member_output = predict_in_plain_keras(
        monkeypatch, "submissions/ensemble.keras", "models/member-00.keras"
    )
    np.testing.assert_allclose(export_output, predict_probabilities(), atol=1e-3)
    np.testing.assert_allclose(member_output, predict_probabilities("--raw"), atol=1e-3)


def test_deskewed_members_of_release_0_3_0_predict_and_export(
    workspace, simulated_gpu, monkeypatch
):
    write_small_dataset()
    shutil.copytree(FIXTURE_DIRECTORY / "format-2-deskewed", ".", dirs_exist_ok=True)
    expected = predict_probabilities()
    assert read_csv("labels.csv") == read_csv("submission.csv")
    assert "member 0" in run_cli("inspect", "--index", 0)
    run_cli("export")
    [export_output] = predict_in_plain_keras(monkeypatch, "submissions/ensemble.keras")
    np.testing.assert_allclose(export_output, expected, atol=1e-3)
