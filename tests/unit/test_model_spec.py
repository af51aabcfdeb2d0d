"""The shapes and counts that are computed without Keras."""

import numpy as np
import pytest
from support import create_member_config

from pipeline.config.schema import ModelConfig, TrainConfig
from pipeline.network.builder import build_model
from pipeline.network.model_spec import ModelSpec
from pipeline.planning.sizing import DIGIT_ARCHITECTURE

SPATIAL_TOKENS = [
    "4C3",
    "3C2S2",
    "5C3same",
    "2C3S2valid",
    "P2",
    "P3same",
    "A2S1",
    "4C1-BN",
    "4C3P2",
    "3C3-tanh-D10",
]
HEAD_TOKENS = ["7", "GP", "GA-7"]


@pytest.mark.parametrize("seed", range(12))
def test_shapes_and_parameter_counts_equal_those_of_the_keras_model(seed):
    rng = np.random.default_rng(seed)
    architecture = "-".join([*rng.choice(SPATIAL_TOKENS, 3), rng.choice(HEAD_TOKENS), "10"])
    batch_norm = ["none", "before_activation", "after_activation"][seed % 3]
    config = ModelConfig(architecture=architecture, batch_norm=batch_norm)
    spec = ModelSpec(config, input_shape=(29, 24, 3), class_count=5)
    _rescaling, *keras_layers = build_model(spec).layers
    expected = [(layer.output.shape[1:], layer.count_params()) for layer in keras_layers]
    assert [(layer.output_shape, layer.parameter_count) for layer in spec.layers] == expected


@pytest.mark.parametrize(
    ("architecture", "optimizer", "expected_count"),
    [
        (DIGIT_ARCHITECTURE, "muon", 2),
        (DIGIT_ARCHITECTURE, "adam", 0),
        ("8C5-P2-8C5-P2-32-10", "muon", 1),
        ("784-32-10", "muon", 0),
    ],
)
def test_at_most_half_of_the_hidden_layers_are_frozen(architecture, optimizer, expected_count):
    config = create_member_config(
        model=ModelConfig(architecture=architecture), train=TrainConfig(optimizer=optimizer)
    )
    assert config.frozen_layer_count == expected_count
