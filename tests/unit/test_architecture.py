"""The architecture notation, and `pipeline models`, which prints its layers."""

import pytest
from support import run_cli, run_cli_expecting_error

from pipeline.config import presets
from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError
from pipeline.network.model_spec import ModelSpec

MNIST_SHAPE, CIFAR_SHAPE = (28, 28, 1), (32, 32, 3)


def create_spec(architecture, input_shape=MNIST_SHAPE, class_count=10, **options):
    config = ModelConfig(architecture=architecture, **{"batch_norm": "none"} | options)
    return ModelSpec(config, input_shape, class_count)


@pytest.mark.parametrize(
    ("preset_name", "parameter_count"),
    [
        ("notebook", 327_242),
        ("lenet5", 166_826),
        ("mlp", 24_790),
        ("small-cnn", 28_948),
        ("lenet-padded", 97_982),
    ],
)
def test_presets_have_the_published_parameter_counts(preset_name, parameter_count):
    [config] = presets.load_preset(preset_name).list_model_configs()
    assert ModelSpec(config, MNIST_SHAPE, class_count=10).parameter_count == parameter_count
    assert f"{parameter_count:,}" in run_cli("models", preset_name)
    assert f"{parameter_count:,}" in run_cli("models")


def test_the_default_architecture_has_the_published_multiply_add_count():
    spec = create_spec(ModelConfig().architecture)
    assert round(spec.multiply_add_count, -5) == 15_200_000


@pytest.mark.parametrize(
    ("architecture", "options", "expected_types"),
    [
        (
            "[8C3-P2]-16-10",
            {"batch_norm": "after_activation", "dropout": 0.4},
            "conv relu norm max_pool dropout flatten dense relu norm dropout output",
        ),
        ("8C3-tanh-10", {"batch_norm": "before_activation"}, "conv norm tanh flatten output"),
        ("8C3-BN-A2-10", {}, "conv relu norm avg_pool flatten output"),
        ("8C3-BN-relu-10", {}, "conv norm relu flatten output"),
        (
            "8C3P2-GP-10",
            {"batch_norm": "before_activation"},
            "conv max_pool norm relu global_max_pool output",
        ),
    ],
)
def test_implied_layers_are_inserted(architecture, options, expected_types):
    layers = create_spec(architecture, **options).layers
    assert [layer.layer_type for layer in layers] == expected_types.split()


def test_an_explicit_dropout_rate_overrides_the_param():
    layers = create_spec("[8C3]-D10-16-10", dropout=0.4).layers
    assert [layer.dropout_rate for layer in layers if layer.dropout_rate] == [0.1, 0.4]


@pytest.mark.parametrize(
    ("architecture", "input_shape", "expected_units"),
    [
        ("784-30-30-10", MNIST_SHAPE, [30, 30, 10]),
        ("30-30-10", MNIST_SHAPE, [30, 30, 10]),
        ("3072-128-10", CIFAR_SHAPE, [128, 10]),
        ("784-128-10", CIFAR_SHAPE, [128, 10]),
        ("3072-128-10", MNIST_SHAPE, [3072, 128, 10]),
    ],
)
def test_a_leading_input_size_is_not_a_dense_layer(architecture, input_shape, expected_units):
    layers = create_spec(architecture, input_shape).layers
    assert [layer.units for layer in layers if layer.units] == expected_units


def test_the_dataset_determines_the_input_and_output_shapes():
    layers = create_spec("784-[8C5S2]-10", CIFAR_SHAPE, class_count=47).layers
    assert layers[0].output_shape == (16, 16, 8)
    assert layers[-1].output_shape == (47,)


@pytest.mark.parametrize(
    ("architecture", "token", "message_fragment"),
    [
        ("784-32C3-32K3-10", "32K3", "parse '32K3'"),
        ("32C0-10", "32C0", "parse '32C0'"),
        ("[32C3-10", "[", "never closed"),
        ("32C3]-10", "]", "paired"),
        ("32C3-P2", "P2", "output layer"),
        ("32C3-128", "128", "expected 10"),
        ("32C3-64-P2-10", "P2", "cannot follow"),
        ("8C3-GP-4C1-10", "4C1", "cannot follow"),
        ("P2P2-10", "P2P2", "parse 'P2P2'"),
        ("BN-10", "BN", "must follow"),
        ("8C5-P2-8C5-P2-9C5-10", "9C5", "4x4"),
        ("99999-99998-10", "99998", "100,000,000"),
    ],
)
def test_an_error_points_at_the_invalid_token(architecture, token, message_fragment):
    with pytest.raises(ConfigError, match=message_fragment) as error:
        _ = create_spec(architecture).layers
    assert error.value.parameter == "model.architecture"
    *_, architecture_line, caret_line = str(error.value).splitlines()
    assert architecture_line[caret_line.index("^") :].startswith(token)


def test_the_models_command_accepts_an_architecture():
    assert "166,826" in run_cli("models", "6C5-P2-16C5-P2-120C1-84-10")


def test_the_models_command_rejects_an_unknown_preset():
    assert "'lenet6'" in run_cli_expecting_error(
        ConfigError, "models", "lenet6", parameter="preset"
    )
