"""Applying presets with `pipeline use`."""

import pytest
from support import PARAMS_PATH, load_params, run_cli, run_cli_expecting_error, set_params

from pipeline.config import presets
from pipeline.errors import ConfigError

pytestmark = pytest.mark.usefixtures("workspace")


def test_the_notebook_preset_has_the_published_values():
    run_cli("use", "notebook")
    published_values = {
        "model.architecture": "784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10",
        "model.batch_norm": "after_activation",
        "model.batch_norm_momentum": 0.99,
        "model.dropout": 0.4,
        "model.zero_output": False,
        "augment.rotation": 10,
        "augment.zoom": 0.1,
        "augment.shift": 0.1,
        "augment.fill": "nearest",
        "augment.interpolation": "bilinear",
        "train.focus": 0,
        "train.optimizer": "adam",
        "train.learning_rate": 0.001,
        "train.schedule": "exponential",
        "train.epoch_decay": 0.95,
        "train.warmup": 0,
        "train.label_smoothing": 0,
        "train.batch_size": 64,
        "train.epochs": 30,
        "train.precision": "float32",
        "validation.folds": 10,
        "ensemble.size": 15,
    }
    assert published_values.items() <= load_params().values.items()


@pytest.mark.parametrize("preset_name", presets.list_presets())
def test_the_default_preset_restores_the_file_with_user_params_and_comments(preset_name):
    set_params({"data.source": "mnist", "ensemble.seed": 7})
    original_text = "# my note\n" + PARAMS_PATH.read_text()
    PARAMS_PATH.write_text(original_text)
    run_cli("use", preset_name)
    assert presets.get_preset_overrides(preset_name).items() <= load_params().values.items()
    run_cli("use", "default")
    assert PARAMS_PATH.read_text().split() == original_text.split()


def test_the_error_for_an_unknown_preset_lists_the_presets():
    output = run_cli_expecting_error(ConfigError, "use", "notebok", parameter="preset")
    assert "notebook" in output
