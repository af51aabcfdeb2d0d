"""The `plan` stage, with a real probe."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import (
    create_digit_rows,
    load_digits,
    load_ensemble,
    load_params,
    read_member_weights,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    set_params,
    write_csv,
)

from pipeline import EnsembleClassifier
from pipeline.config import presets, yaml_io
from pipeline.errors import ArtifactError
from pipeline.planning.probe import DESKEWING, HORIZONTAL_FLIP, INVERSION


def read_plan():
    return yaml_io.read_yaml(Path("reports/plan.yaml"))["choices"]


def read_metrics():
    return json.loads(Path("reports/metrics.json").read_text())


def load_digit_images(row_count=None):
    pixels, labels = load_digits()
    return pixels[:row_count].reshape(-1, 28, 28), labels[:row_count]


def test_the_probe_detects_flips_and_inversion_in_the_data(workspace):
    images, labels = load_digit_images()
    images = images[:, 4:24:2, ::2].copy()
    is_flipped, is_inverted = np.random.default_rng(0).random((2, len(images))) < 0.5
    images[is_flipped] = images[is_flipped, :, ::-1]
    images[is_inverted] = 255 - images[is_inverted]
    np.savez("data/raw/digits.npz", x=images, y=labels)
    set_params({"train.budget": 3, "ensemble.size": 1})
    run_stages("prepare", "plan", "train")
    [member] = load_ensemble().members
    assert member.config.augment.flip == "horizontal"
    assert member.config.augment.invert
    assert member.run.history[-1].val_accuracy > 0.6


def test_deskewing_is_disabled_if_the_position_determines_the_class(workspace):
    images, _ = load_digit_images(200)
    labels = np.arange(200) % 2
    shifted_right, shifted_left = np.roll(images, 4, axis=2), np.roll(images, -4, axis=2)
    images = np.where(labels[:, None, None], shifted_right, shifted_left)
    np.savez("data/raw/positions.npz", x=images, y=labels)
    run_stages("prepare", "plan")
    planned = read_plan()["model.straighten"]
    assert planned["value"] == 0
    assert f"with {DESKEWING}" in planned["reason"]


def test_a_planned_list_is_a_string_in_the_metrics_because_dvc_skips_lists(trained_workspace):
    manifest_path = Path("models/manifest.json")
    manifest = json.loads(manifest_path.read_text())
    manifest["plan"] = {"model.straighten": {"value": [0.2, 0.0], "reason": "test"}}
    manifest_path.write_text(json.dumps(manifest))
    run_cli("evaluate")
    assert read_metrics()["plan"] == {"model.straighten": "[0.2, 0.0]"}


@pytest.mark.slow
def test_the_default_plan_learns_from_200_rows_and_is_reported_reused_and_pinned(workspace):
    write_csv("data/raw/train.csv", create_digit_rows(0, 200))
    write_csv("data/raw/test.csv", create_digit_rows(900, 1300))
    set_params({"train.budget": 8, "ensemble.size": 2})
    run_cli("prepare")
    assert "plan.yaml" in run_cli_expecting_error(ArtifactError, "use", "planned")

    output = run_stages("plan", "train", "evaluate")
    assert output.count("Planning") == 1
    assert "Estimated time" in output
    plan, metrics = read_plan(), read_metrics()
    assert list(plan) == presets.load_preset("default").unresolved_names
    assert metrics["test"]["ensemble_accuracy"] > 0.85
    reported_values = {name: str(value) for name, value in metrics["plan"].items()}
    assert reported_values == {name: str(planned["value"]) for name, planned in plan.items()}
    report = html.unescape(Path("reports/report.html").read_text("utf-8"))
    assert plan["augment.flip"]["reason"] in report

    pixels, labels = (array[:200] for array in load_digits())
    classifier = EnsembleClassifier(size=1, params={"train.budget": 8}).fit(pixels, labels)
    classifier.save("estimator/models")
    assert read_member_weights("estimator") == read_member_weights()[:1]

    set_params({"ensemble.size": 3})
    assert "Training 1 member " in run_cli("train")
    run_cli("use", "planned")
    assert load_params().unresolved_names == []
    assert "Nothing to train: 3 members" in run_cli("train")


@pytest.mark.parametrize(
    ("row_count", "rare_row_count"), [(1500, 20), pytest.param(30_000, 25, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("transform", "param_name", "expected"),
    [
        (HORIZONTAL_FLIP, "augment.flip", "vertical"),
        pytest.param(INVERSION, "augment.invert", False, marks=pytest.mark.slow),
    ],
)
def test_a_transform_that_swaps_two_rare_classes_is_rejected(
    workspace, row_count, rare_row_count, transform, param_name, expected
):
    """Classes 0 to 3 are invariant to both flips and to inversion. `transform` swaps 4 and 5."""
    rng = np.random.default_rng(0)
    quadrants = rng.uniform(-25, 25, (4, 2, 2)).repeat(2, axis=1).repeat(2, axis=2)
    symmetric_patterns = np.pad(quadrants, [(0, 0), (0, 4), (0, 4)], "symmetric")
    edge = np.tile([90, 90, 0, 0, 0, 0, 0, 0], (8, 1))
    transformed_edge = edge[:, ::-1] if transform == HORIZONTAL_FLIP else -edge
    patterns = np.array([*symmetric_patterns, edge, transformed_edge])
    labels = np.concatenate([np.arange(row_count) % 4, np.repeat([4, 5], rare_row_count)])
    signs = np.where(labels < 4, rng.choice([-1, 1], len(labels)), 1)[:, None, None]
    images = 127.5 + signs * patterns[labels] + rng.normal(0, 30, (len(labels), 8, 8))
    np.savez("data/raw/patterns.npz", x=images.clip(0, 255).round().astype("uint8"), y=labels)

    run_stages("prepare", "plan")
    planned = read_plan()[param_name]
    assert planned["value"] == expected, planned["reason"]
    assert re.search(rf"with {transform} [^;]* class '[45]' fell ", planned["reason"])


def test_the_probe_uses_float32_regardless_of_train_precision(workspace):
    images, labels = load_digit_images(40)
    np.savez("data/raw/digits.npz", x=images[:, ::4, ::4], y=labels)
    set_params({"train.precision": "bfloat16"})
    assert "(tensorflow, cpu, float32)" in run_stages("prepare", "plan")
    set_params({"train.precision": "auto"})
    assert "Nothing to train" in run_cli("plan")
