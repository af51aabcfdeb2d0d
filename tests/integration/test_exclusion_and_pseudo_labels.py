"""`data.exclude` and `ensemble.pseudo_labels` change training, but do not inflate the score."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    EXPLICIT_PARAMS,
    SMALL_PARAMS,
    SUBMISSION_PATH,
    create_digit_rows,
    load_digits,
    load_ensemble,
    read_csv,
    read_member_weights,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    set_params,
    write_csv,
    write_small_dataset,
)

from pipeline import EnsembleClassifier
from pipeline.errors import ConfigError
from pipeline.submission import provenance

STAGES = ("prepare", "train", "predict", "evaluate")
LABEL_ISSUES_PATH = Path("reports/doubtful-labels.csv")


def read_metrics():
    return json.loads(Path("reports/metrics.json").read_text())


def write_training_labels(labels):
    """Write a training set of the first `len(labels)` digits, with `labels` instead of theirs."""
    header, *rows = create_digit_rows(0, len(labels))
    relabeled_rows = [[label, *row[1:]] for label, row in zip(labels, rows, strict=True)]
    write_csv("data/raw/train.csv", [header, *relabeled_rows])


@pytest.mark.slow
def test_excluding_corrupted_labels_improves_accuracy_and_they_are_still_scored(workspace):
    labels = load_digits()[1][:900].copy()
    rng = np.random.default_rng(0)
    corrupted_indices = rng.choice(900, 80, replace=False)
    labels[corrupted_indices] = (labels[corrupted_indices] + rng.integers(1, 10, 80)) % 10
    write_small_dataset({"train.epochs": 8, "train.focus": 0, "validation.metric": "log_loss"})
    write_training_labels(labels)
    write_csv("data/raw/test.csv", create_digit_rows(2000, 3500))
    run_stages(*STAGES)
    original_accuracy = read_metrics()["test"]["member_mean"]
    issue_indices = [int(index) for _, index, *_ in read_csv(LABEL_ISSUES_PATH)[1:]]
    assert len(issue_indices) <= 90
    assert np.isin(issue_indices, corrupted_indices).mean() > 0.6

    # A stage's output cannot be the exclusion list.
    set_params({"data.exclude": str(LABEL_ISSUES_PATH)})
    run_cli_expecting_error(ConfigError, "prepare", parameter="data.exclude")

    shutil.copy(LABEL_ISSUES_PATH, "data/raw/wrong-labels.csv")
    set_params({"data.exclude": "data/raw/wrong-labels.csv"})
    assert "on 900 out-of-fold" in run_stages(*STAGES)
    assert load_ensemble().schema.excluded == sorted(issue_indices)
    assert pd.read_csv("reports/out-of-fold.csv")["label"].tolist() == labels.tolist()
    assert read_metrics()["test"]["member_mean"] > original_accuracy


def test_pseudo_labels_are_trained_on_and_recorded_without_leak(trained_workspace):
    teacher_weights = read_member_weights()
    set_params({"ensemble.pseudo_labels": 0.8})
    run_cli_expecting_error(ConfigError, "train", parameter="ensemble.pseudo_labels")

    output = run_stages(*STAGES)
    assert "Nothing to train: 3 members" in output  # The teachers are cached.
    assert "on 900 out-of-fold" in output
    student_weights = read_member_weights()
    assert set(student_weights).isdisjoint(teacher_weights)
    record = provenance.read_record(provenance.get_record_path(SUBMISSION_PATH))
    assert all(50 < member["pseudo_labels"] < 200 for member in record.members)
    assert record.params["ensemble"]["pseudo_labels"] == 0.8
    assert record.test.training_image_count == 0

    # Neither the test labels nor additional members change the students.
    header, *rows = create_digit_rows(900, 1100)
    zero_label_rows = [[0, *pixels] for _, *pixels in rows]
    write_csv("data/raw/test.csv", [header, *zero_label_rows])
    set_params({"ensemble.size": 4})
    run_stages("prepare", "train")
    assert read_member_weights()[:3] == student_weights

    # The estimator trains the same student.
    pixels, labels = load_digits()
    params = EXPLICIT_PARAMS | SMALL_PARAMS | {"ensemble.pseudo_labels": 0.8}
    classifier = EnsembleClassifier(size=1, params=params)
    classifier.fit(pixels[:900], labels[:900], pixels[900:1100])
    classifier.save("estimator/models")
    assert read_member_weights("estimator") == student_weights[:1]


@pytest.mark.slow
def test_random_labels_score_at_chance_after_exclusion_pseudo_labels_and_blending(workspace):
    """Each test image differs from a training image in one pixel, so labels could leak."""
    row_count = 600
    chance_accuracy = pytest.approx(0.1, abs=0.04)
    write_small_dataset({"model.architecture": "784-128-10", "train.epochs": 30, "train.focus": 0})
    set_params({"augment.rotation": 0, "augment.zoom": 0, "augment.shift": 0})
    set_params({"train.freeze_layers": 0})
    write_training_labels(np.random.default_rng(0).integers(10, size=row_count))
    header, *rows = create_digit_rows(0, row_count, has_labels=False)
    modified_rows = [[1, *pixels[1:]] for pixels in rows]
    write_csv("data/raw/test.csv", [header, *modified_rows])
    run_stages(*STAGES)
    assert min(member.run.history[-1].accuracy for member in load_ensemble().members) > 0.9
    shutil.copy(SUBMISSION_PATH, "original.csv")

    shutil.copy(LABEL_ISSUES_PATH, "exclude.csv")
    set_params({"data.exclude": "exclude.csv"})
    run_stages(*STAGES)
    assert load_ensemble().schema.excluded
    assert read_metrics()["oof_accuracy"] == chance_accuracy

    set_params({"ensemble.pseudo_labels": 0.01})
    run_stages(*STAGES)
    assert {member.pseudo_label_count for member in load_ensemble().members} == {row_count}
    metrics = read_metrics()
    assert metrics["oof_accuracy"] == chance_accuracy
    assert metrics["beats_baseline"] is False

    output = run_cli("blend", "original.csv", SUBMISSION_PATH)
    [blend_line] = [line for line in output.splitlines() if line.startswith("the blend")]
    percentage = float(blend_line.split()[-1].removesuffix("%"))
    assert percentage / 100 == chance_accuracy
