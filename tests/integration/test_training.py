"""Real training steps, on each backend."""

import json
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import oracle
import pytest
from support import (
    EXPLICIT_PARAMS,
    load_digits,
    read_csv,
    run_cli,
    run_shell,
    run_stages,
    set_params,
    write_small_dataset,
)

# These run in a subprocess, because a process cannot change its Keras backend.
FREEZING_PROGRAM = """
import json
from pathlib import Path

import numpy as np

from pipeline.config.schema import AugmentConfig, ModelConfig, TrainConfig
from pipeline.training.augmentation import draw_transforms
from pipeline.training.job import MemberConfig
from pipeline.training.step import StepRunner

config = MemberConfig(
    model=ModelConfig(architecture="4C3-4C3-8-10", zero_output=False),
    augment=AugmentConfig(),
    train=TrainConfig(),
    input_shape=(8, 8, 1),
    class_count=2,
    max_pixel_value=255,
)
runner = StepRunner(config)
rng = np.random.default_rng(0)
images = rng.integers(0, 256, (8, *config.input_shape), "uint8")
transforms = draw_transforms(config.augment, config.input_shape, len(images), rng)
labels = np.arange(len(images)) % 2
two_batches = [np.array([array, array]) for array in (images, transforms, labels)]


def copy_weights():
    return [variable.numpy().copy() for variable in runner.network.trainable_variables]


def find_updated_weights(learning_rates, frozen_layer_count):
    old_weights = copy_weights()
    runner.run_steps(*two_batches, learning_rates, frozen_layer_count)
    return [not np.array_equal(old, new) for old, new in zip(old_weights, copy_weights())]


is_updated = {
    "before freezing": find_updated_weights([0.01, 0.0], frozen_layer_count=0),
    "frozen": find_updated_weights([0.01, 0.0], frozen_layer_count=2),
    "after freezing": find_updated_weights([0.01, 0.0], frozen_layer_count=0),
    "zero learning rate": find_updated_weights([0.0, 0.0], frozen_layer_count=0),
}
Path("is_updated.json").write_text(json.dumps(is_updated))
"""
TWO_MEMBER_PROGRAM = """
import sys

import numpy as np

from pipeline.config.schema import AugmentConfig, ModelConfig, TrainConfig
from pipeline.progress import ignore_progress
from pipeline.training.job import MemberConfig, TrainingJob
from pipeline.training.loop import train_model

config = MemberConfig(
    model=ModelConfig(architecture="4C3-8-10"),
    augment=AugmentConfig(),
    train=TrainConfig(epochs=1, batch_size=8, precision="bfloat16"),
    input_shape=(6, 6, 1),
    class_count=2,
    max_pixel_value=255,
)
images = np.random.default_rng(0).integers(0, 256, (21, *config.input_shape), "uint8")
indices = np.arange(len(images))
for seed in (0, 1):
    is_validation = indices % 4 == seed
    job = TrainingJob(
        name=f"member {seed}",
        config=config,
        seed=seed,
        fold=0,
        train_indices=indices[~is_validation],
        validation_indices=indices[is_validation],
    )
    result = train_model(job, images, indices % 2, ignore_progress)
    print("finished in", result.run.runtime.precision, file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("preset_name", "predict_reference"),
    [
        ("lenet5", oracle.predict_lenet5),
        ("default", partial(oracle.predict_digit_network, batch_norm="before_activation")),
        ("notebook", partial(oracle.predict_digit_network, batch_norm="after_activation")),
    ],
)
def test_probabilities_equal_the_numpy_reference(workspace, preset_name, predict_reference):
    write_small_dataset()
    run_cli("use", preset_name)
    if preset_name == "default":
        set_params(EXPLICIT_PARAMS)
    set_params({"train.epochs": 3, "ensemble.size": 1})
    run_stages("fetch", "prepare", "train")
    run_cli("predict", "--probabilities", "probabilities.csv", "--raw")
    probabilities = np.array(read_csv("probabilities.csv")[1:], float)[:, 1:]

    test_pixels, test_labels = (array[900:1100] for array in load_digits())
    assert np.mean(probabilities.argmax(axis=1) == test_labels) > 0.5
    weights = keras.saving.load_model("models/member-00.keras").get_weights()
    expected = predict_reference(test_pixels.reshape(-1, 28, 28, 1), weights)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


@pytest.mark.parametrize(
    "backend",
    [
        "tensorflow",
        pytest.param("jax", marks=pytest.mark.slow),
        pytest.param("torch", marks=pytest.mark.slow),
    ],
)
def test_a_step_updates_all_weights_except_those_of_frozen_layers(monkeypatch, backend):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    monkeypatch.setenv("KERAS_BACKEND", backend)
    Path("freezing.py").write_text(FREEZING_PROGRAM)
    run_shell("python freezing.py")
    # Three hidden layers have a kernel, gamma and beta each. The output has a kernel and a bias.
    assert json.loads(Path("is_updated.json").read_text()) == {
        "before freezing": [True] * 11,
        "frozen": [False] * 6 + [True] * 5,
        "after freezing": [True] * 11,
        "zero learning rate": [False] * 11,
    }


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("jax"), reason="jax is not installed")
def test_jax_compiles_the_mixed_precision_step_once_for_all_members(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    Path("two_members.py").write_text(TWO_MEMBER_PROGRAM)
    output = run_shell("python two_members.py")
    first_member_log, second_member_log, _ = output.split("finished in bfloat16")
    assert "train_step" in first_member_log
    assert "train_step" not in second_member_log
