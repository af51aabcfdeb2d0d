"""Workspaces of earlier releases still load, and the keys that are written do not change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    FIXTURE_DIRECTORY,
    SUBMISSION_PATH,
    load_dataset,
    load_digits,
    load_ensemble,
    load_params,
    read_csv,
    run_stages,
    write_small_dataset,
)

from pipeline import load
from pipeline.config import yaml_io
from pipeline.config.params import DEFAULT_VALUES, MEMBER_PREFIXES, PlannedValue
from pipeline.workspace.paths import Workspace
from pipeline.workspace.plan_file import write_plan

# The keys are literals, so that renaming a field fails a test. Each string is split at whitespace.
SECTION_KEYS = {
    "model": "architecture dropout straighten standardise batch_norm batch_norm_momentum "
    "zero_output",
    "augment": "rotation zoom shift flip invert fill interpolation",
    "train": "budget epochs batch_size learning_rate optimizer backend precision label_smoothing "
    "balance focus pilot_epochs schedule warmup epoch_decay muon_rate muon_decay freeze_layers "
    "freeze_after",
    "validation": "metric folds seed",
    "ensemble": "size seed pseudo_labels",
}
RUNTIME_KEYS = "backend device precision versions code"


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_keys(mapping, expected_keys):
    """Assert that `mapping` has the space-separated `expected_keys`, in that order."""
    assert list(mapping) == expected_keys.split()


def assert_section_keys(sections):
    assert list(sections) == list(SECTION_KEYS)
    for name, expected_keys in SECTION_KEYS.items():
        assert_keys(sections[name], expected_keys)


def assert_record_keys(record):
    assert_keys(record, "kind sha256 params train test members")
    assert_section_keys(record["params"])
    assert_keys(record["train"], "source file rows digest classes groups_digest")
    assert_keys(record["test"], "file source rows digest seen_in_training file_digest")
    member = record["members"][0]
    assert_keys(member, "file fingerprint seed fold excluded_rows pseudo_labels runtime")
    assert_keys(member["runtime"], RUNTIME_KEYS)


@pytest.mark.parametrize(
    ("fixture_name", "oof_accuracy", "interpolation"),
    [
        ("format-1", 0.91, "bilinear"),
        ("format-2", 0.855, "nearest"),
        ("format-2-deskewed", 0.921667, "nearest"),
    ],
)
def test_stored_workspace_reproduces_its_submission_and_score(
    workspace, fixture_name, oof_accuracy, interpolation
):
    write_small_dataset()
    shutil.copytree(FIXTURE_DIRECTORY / fixture_name, ".", dirs_exist_ok=True)
    expected_rows = read_csv("submission.csv")
    run_stages("fetch", "prepare", "predict", "evaluate")
    assert read_csv(SUBMISSION_PATH) == expected_rows
    assert read_json("reports/metrics.json")["oof_accuracy"] == oof_accuracy
    members = load_ensemble().members
    assert {member.config.augment.interpolation for member in members} == {interpolation}

    load("models").save("copy")
    images, _ = load_digits()
    predicted_labels = load("copy").predict(images[900:1100])
    assert predicted_labels.tolist() == [int(label) for _, label in expected_rows[1:]]


def test_format_1_params_file_has_no_auto_params(workspace):
    shutil.copy(FIXTURE_DIRECTORY / "format-1/params.yaml", ".")
    params = load_params()
    model_config, augment_config, _ = params.get_member_sections(0)
    assert params.unresolved_names == []
    assert model_config.standardise is False
    assert augment_config.flip == "none"
    assert augment_config.invert is False


def test_manifest_has_every_param_of_each_member(trained_workspace):
    expected_names = {name for name in DEFAULT_VALUES if name.startswith(MEMBER_PREFIXES)}
    for entry in read_json("models/manifest.json")["members"]:
        sections = ("model", "augment", "train")
        names = {f"{section}.{key}" for section in sections for key in entry["recipe"][section]}
        assert names == expected_names


def test_stored_validation_indices_partition_the_rows(trained_workspace):
    indices = np.concatenate([member.validation_indices for member in load_ensemble().members])
    assert sorted(indices) == list(range(900))


def test_manifest_keys(trained_workspace):
    manifest = read_json("models/manifest.json")
    assert_keys(manifest, "format params plan temperature members sha256 data data_params")
    assert manifest["format"] == 2
    assert_section_keys(manifest["params"])
    assert_keys(
        manifest["data"],
        "kind shape channels_first transpose scale is_unit_scale alpha_background "
        "has_encoded_images label_name id_name bare_ids pixel_names pixel_columns source file rows "
        "digest classes label_type label_values feature_count feature_names peak brightness "
        "mean_image metric groups_digest excluded",
    )
    assert_keys(
        manifest["data_params"],
        "data.label_column data.id_column data.group_column data.shape data.exclude "
        "data.submission_labels data.channels data.channels_first data.transpose data.as_is",
    )
    assert list(manifest["sha256"])[:4] == [
        "training-images.npy",
        "member-00.keras",
        "member-00.held-out.npy",
        "member-00.left-out.npy",
    ]


def test_manifest_member_keys(trained_workspace):
    member = read_json("models/manifest.json")["members"][0]
    assert_keys(
        member,
        "runtime seconds history file held_out_file left_out_file fingerprint seed fold recipe "
        "pseudo_labels",
    )
    assert_keys(member["runtime"], RUNTIME_KEYS)
    assert_keys(member["history"][0], "epoch loss accuracy val_loss val_accuracy")
    assert_keys(member["recipe"], "model shape classes peak augment train")
    for section in ("model", "augment", "train"):
        assert_keys(member["recipe"][section], SECTION_KEYS[section])


def test_record_keys(trained_workspace):
    assert_record_keys(read_json("submissions/submission.record.json"))


def test_plan_file_keys(trained_workspace):
    plan = {"train.epochs": PlannedValue(value=3, reason="a reason")}
    write_plan(Workspace(Path()), plan, load_params(), load_dataset().schema)
    content = yaml_io.read_yaml(Path("reports/plan.yaml"))
    assert_keys(content, "choices made_from")
    assert content["choices"] == {"train.epochs": {"value": 3, "reason": "a reason"}}


def test_probabilities_file_keys(trained_workspace):
    with np.load("submissions/submission.probabilities.npz") as archive:
        assert_keys(archive, "arr_0 arr_1 arr_2 arr_3")
        metadata, *arrays = archive.values()
    assert [array.shape for array in arrays] == [(200, 10), (900,), (900, 10)]
    assert [array.dtype for array in arrays] == ["float32", "int64", "float32"]
    record, template, metric_name = json.loads(metadata.tobytes())
    assert_record_keys(record)
    assert_keys(template, "header rows id_column shares labels")
    assert metric_name == "accuracy"
