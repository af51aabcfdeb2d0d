"""The rules that resolve `auto`, on given probe results."""

import re
from dataclasses import replace

import numpy as np
import pytest

from pipeline.config import presets
from pipeline.config.params import MEMBER_PREFIXES, Params
from pipeline.network.model_spec import ModelSpec
from pipeline.planning.dataset_stats import DatasetStats
from pipeline.planning.probe import (
    DESKEWING,
    HORIZONTAL_FLIP,
    INVERSION,
    VERTICAL_FLIP,
    DegradedClass,
    ProbeResult,
)
from pipeline.planning.rules import resolve_auto_params
from pipeline.planning.sizing import DIGIT_ARCHITECTURE
from pipeline.training.cost_model import estimate_epoch_seconds

DEFAULT_PARAMS = presets.load_preset("default")
SCHEMA_DEFAULTS = Params().select_values(*MEMBER_PREFIXES)
DIGIT_STATS = DatasetStats(54_000, (28, 28, 1), class_count=10, black_border_fraction=1)
PHOTO_STATS = DatasetStats(45_000, (32, 32, 3), class_count=10, black_border_fraction=0)
DIGIT_PROBE = ProbeResult(
    error_rate=0.012,
    prior_log_loss=2.3,
    log_loss=0.04,
    transformed_log_losses={
        HORIZONTAL_FLIP: 3.1,
        VERTICAL_FLIP: 3.4,
        INVERSION: 2.7,
        DESKEWING: 0.04,
    },
)
PHOTO_PROBE = ProbeResult(
    error_rate=0.43,
    prior_log_loss=2.3,
    log_loss=1.18,
    transformed_log_losses={HORIZONTAL_FLIP: 1.19, VERTICAL_FLIP: 1.94, INVERSION: 2.95},
)


def resolve_params(stats, probe, overrides=None):
    """Return the default preset with `overrides`, and with every `auto` resolved."""
    params = DEFAULT_PARAMS.apply_overrides(overrides or {}, "test")
    return params.apply_plan(resolve_auto_params(params, stats, probe))


def create_invariant_probe(error_rate, log_loss):
    """Return a probe result whose log loss no transform changes."""
    log_losses = dict.fromkeys(DIGIT_PROBE.transformed_log_losses, log_loss)
    return replace(
        DIGIT_PROBE, error_rate=error_rate, log_loss=log_loss, transformed_log_losses=log_losses
    )


@pytest.mark.parametrize("row_count", [54_000, 37_800])
@pytest.mark.parametrize(
    ("overrides", "expected_changes"),
    [
        ({}, {"model.straighten": [0.2, 0]}),
        ({"train.pilot_epochs": 2}, {"train.epochs": 0.7, "train.freeze_layers": 3}),
    ],
    ids=["cold start", "warm start"],
)
def test_a_large_digit_dataset_gets_the_schema_defaults(row_count, overrides, expected_changes):
    stats = replace(DIGIT_STATS, train_row_count=row_count)
    params = resolve_params(stats, DIGIT_PROBE, overrides)
    assert params.select_values(*MEMBER_PREFIXES) == SCHEMA_DEFAULTS | overrides | expected_changes


@pytest.mark.parametrize(
    ("row_count", "error_rate", "expected_epochs"),
    [(7200, 0.011, 4), (7200, 0.023, 0), (900, 0, 0)],
)
def test_a_small_dataset_gets_a_warm_start_only_if_it_is_very_easy_and_that_saves_time(
    row_count, error_rate, expected_epochs
):
    stats = replace(DIGIT_STATS, train_row_count=row_count)
    params = resolve_params(stats, replace(DIGIT_PROBE, error_rate=error_rate))
    assert params.values["train.pilot_epochs"] == expected_epochs


@pytest.mark.parametrize(
    ("row_count", "overrides", "expects_warm_start"),
    [
        (45_000, {}, True),
        (5000, {}, False),
        (45_000, {"train.budget": 1000}, False),
        (45_000, {"train.epochs": 3}, False),
        (45_000, {"augment.shift": [0, 0.1]}, False),
    ],
)
def test_photos_get_a_warm_start_if_members_of_one_config_would_underfit(
    row_count, overrides, expects_warm_start
):
    stats = replace(PHOTO_STATS, train_row_count=row_count)
    params = resolve_params(stats, PHOTO_PROBE, overrides)
    assert bool(params.values["train.pilot_epochs"]) == expects_warm_start


@pytest.mark.parametrize("seed", range(40))
def test_the_network_fits_any_image_size_and_the_budget(seed):
    rng = np.random.default_rng(seed)
    height, width = map(int, np.exp(rng.uniform(np.log(8), np.log(257), 2)))
    input_shape = (height, width, int(rng.choice([1, 3])))
    row_count = int(np.exp(rng.uniform(3, 12)))
    budget = float(rng.choice([5, 65, 1500]))
    class_count = int(rng.integers(2, 200))
    stats = DatasetStats(row_count, input_shape, class_count, black_border_fraction=rng.random())
    probe = [DIGIT_PROBE, PHOTO_PROBE][seed % 2]
    params = resolve_params(stats, probe, {"train.budget": budget})

    model_config, _, train_config = params.get_member_sections(0)
    spec = ModelSpec(model_config, input_shape, class_count)
    epoch_seconds = estimate_epoch_seconds(spec, row_count, min(row_count, train_config.batch_size))
    assert train_config.epochs <= 1 or train_config.epochs * epoch_seconds <= budget
    # The two warm-start models together train on all rows, and a member on 90% of them.
    ensemble_epochs = 15 * train_config.epochs + train_config.pilot_epochs / 0.9
    assert ensemble_epochs * epoch_seconds <= 15.5 * max(budget, epoch_seconds)
    batch_norm_layers = [layer for layer in spec.layers if layer.layer_type == "norm"]
    assert all(layer.output_shape[-1] % 16 == 0 for layer in batch_norm_layers)


@pytest.mark.parametrize(
    ("stats", "probe"), [(DIGIT_STATS, DIGIT_PROBE), (PHOTO_STATS, PHOTO_PROBE)]
)
def test_the_architecture_ends_in_the_class_count(stats, probe):
    params = resolve_params(replace(stats, class_count=12), probe)
    assert params.values["model.architecture"].endswith("-12")


def test_the_digit_architecture_starts_with_the_pixel_count():
    params = resolve_params(replace(DIGIT_STATS, input_shape=(32, 32, 1)), DIGIT_PROBE)
    assert params.values["model.architecture"] == DIGIT_ARCHITECTURE.replace("784", "1024")


@pytest.mark.parametrize("budget", [1, 65, 400, 100_000])
@pytest.mark.parametrize("row_count", [700, 45_000])
def test_the_architecture_reason_compares_its_cost_with_the_threshold(row_count, budget):
    stats = replace(PHOTO_STATS, train_row_count=row_count)
    params = DEFAULT_PARAMS.apply_overrides({"train.budget": budget, "train.epochs": 12}, "test")
    plan = resolve_auto_params(params, stats, PHOTO_PROBE)
    reason = plan["model.architecture"].reason
    threshold, seconds, *wider_seconds = map(float, re.findall(r"(\S+) s\b", reason))

    model_config, _, train_config = params.apply_plan(plan).get_member_sections(0)
    spec = ModelSpec(model_config, stats.input_shape, stats.class_count)
    expected_seconds = estimate_epoch_seconds(spec, row_count, train_config.batch_size)
    assert seconds == pytest.approx(expected_seconds, rel=0.01)
    assert reason.startswith("the widest") == (seconds <= threshold)
    assert all(value >= threshold for value in wider_seconds)
    assert "epochs" not in reason


@pytest.mark.parametrize("row_count", [200, 7200, 45_000])
@pytest.mark.parametrize(
    ("stats", "probe"), [(DIGIT_STATS, DIGIT_PROBE), (PHOTO_STATS, PHOTO_PROBE)]
)
def test_reasons_quote_the_planned_values(stats, probe, row_count):
    plan = resolve_auto_params(DEFAULT_PARAMS, replace(stats, train_row_count=row_count), probe)
    values = DEFAULT_PARAMS.apply_plan(plan).values
    assert plan["train.epochs"].reason.endswith(f"gives {values['train.epochs']:g}")
    for planned in plan.values():
        assert re.search(r"\d", planned.reason)
        for name, value in re.findall(r"(train\.\w+)=([\d.]+)", planned.reason):
            assert float(value) == values[name]


def test_photos_get_horizontal_flips():
    assert resolve_params(PHOTO_STATS, PHOTO_PROBE).values["augment.flip"] == "horizontal"


def test_explicit_values_are_kept():
    overrides = {"augment.flip": "none", "model.architecture": "16C5S2-10", "train.batch_size": 7}
    params = DEFAULT_PARAMS.apply_overrides(overrides, "test")
    plan = resolve_auto_params(params, PHOTO_STATS, PHOTO_PROBE)
    assert overrides.keys().isdisjoint(plan)
    assert overrides.items() <= params.apply_plan(plan).values.items()


def test_a_smaller_explicit_architecture_gets_more_epochs():
    default_params = resolve_params(PHOTO_STATS, PHOTO_PROBE)
    small_params = resolve_params(PHOTO_STATS, PHOTO_PROBE, {"model.architecture": "16C5S2-10"})
    assert small_params.values["train.epochs"] > default_params.values["train.epochs"]


def test_the_batch_size_is_reduced_for_large_activations():
    stats = DatasetStats(5000, (256, 256, 3), class_count=2, black_border_fraction=0)
    params = resolve_params(stats, PHOTO_PROBE, {"model.architecture": DIGIT_ARCHITECTURE})
    assert params.values["train.batch_size"] < 16


def test_a_probe_that_did_not_learn_enables_no_flip_or_inversion():
    probe = create_invariant_probe(error_rate=0.9, log_loss=2.29)
    params = resolve_params(replace(DIGIT_STATS, train_row_count=900), probe)
    assert params.values["augment.flip"] == "none"
    assert params.values["augment.invert"] is False


def test_the_reason_names_the_log_loss_if_only_that_makes_the_data_not_easy():
    probe = replace(DIGIT_PROBE, error_rate=0.01, prior_log_loss=0.1)
    reason = resolve_auto_params(DEFAULT_PARAMS, DIGIT_STATS, probe)["train.label_smoothing"].reason
    assert "not easy (probe log loss 0.040, threshold 0.025)" in reason


@pytest.mark.parametrize(
    ("transform", "param_name", "expected"),
    [
        (HORIZONTAL_FLIP, "augment.flip", "vertical"),
        (VERTICAL_FLIP, "augment.flip", "horizontal"),
        (INVERSION, "augment.invert", False),
        (DESKEWING, "model.straighten", 0),
    ],
)
def test_one_degraded_class_rejects_a_transform_that_keeps_the_mean_loss(
    transform, param_name, expected
):
    probe = create_invariant_probe(DIGIT_PROBE.error_rate, DIGIT_PROBE.log_loss)
    assert resolve_auto_params(DEFAULT_PARAMS, DIGIT_STATS, probe)[param_name].value != expected
    probe = replace(probe, degraded_classes={transform: DegradedClass("left", 0.9, 0.1)})
    planned = resolve_auto_params(DEFAULT_PARAMS, DIGIT_STATS, probe)[param_name]
    assert planned.value == expected
    assert "class 'left' fell from 0.90 to 0.10" in planned.reason
