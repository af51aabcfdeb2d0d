"""`validation.metric` determines the reported score, a study's ranking and class balancing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import (
    EXPLICIT_PARAMS,
    load_digits,
    read_csv,
    run_cli,
    run_stages,
    set_params,
    write_csv,
)

from pipeline import EnsembleClassifier


def test_metric_inferred_from_sample_submission_is_used_by_report_and_study(trained_workspace):
    sample_rows = [[row_id, *[0.1] * 10] for row_id in range(1, 201)]
    write_csv("data/raw/sample_submission.csv", [["id", *range(10)], *sample_rows])

    output = run_stages("prepare", "train", "predict", "evaluate")

    oof_table = pd.read_csv("reports/out-of-fold.csv")
    _, labels = load_digits()
    assert oof_table["id"].tolist() == list(range(1, 901))
    assert oof_table["label"].tolist() == labels[:900].tolist()
    oof_probabilities = oof_table.iloc[:, -10:].to_numpy("float32")
    expected_loss = log_loss(oof_table["label"], oof_probabilities)
    metrics = json.loads(Path("reports/metrics.json").read_text())
    assert metrics["metric"] == "log_loss"
    assert metrics["oof_log_loss"] == pytest.approx(expected_loss, rel=1e-4)
    assert f"log loss {expected_loss:.4f} on 900 out-of-fold" in output
    assert f"<b>{expected_loss:.4f}</b>" in Path("reports/report.html").read_text("utf-8")

    study_text = "variants: {current: {}, tiny: {model.architecture: 784-2-10}}"
    Path("studies/example.yaml").write_text(study_text)
    assert "Recommended: current" in run_cli("study", "example", "--repeats", 2)
    header, *_ = read_csv("reports/studies/example/summary.csv")
    assert header[1] == "log_loss"

    set_params({"validation.metric": "macro_f1", "ensemble.size": 1})
    assert "macro F1" in run_stages("train", "evaluate")
    oof_table = pd.read_csv("reports/out-of-fold.csv")
    assert oof_table["0"].isna().sum() == 600  # One member holds out one of the three folds.


def test_plan_balances_imbalanced_classes_for_balanced_accuracy():
    pixels, digits = load_digits()
    images = pixels.reshape(-1, 28, 28)[:, 2::3, 2::3]
    labels = (digits == 8).astype(int)
    is_third_row = np.arange(len(labels)) % 3 == 0
    train_indices = np.flatnonzero((labels == 0) | is_third_row)[:900]
    positive_test_images = images[4000:][labels[4000:] == 1]
    overrides = {"model.architecture": "784-10", "train.balance": "auto", "train.focus": 0}

    def compute_recall(metric_name):
        params = EXPLICIT_PARAMS | overrides | {"validation.metric": metric_name}
        classifier = EnsembleClassifier(size=1, params=params)
        classifier.fit(images[train_indices], labels[train_indices])
        return classifier.predict(positive_test_images).mean()

    assert compute_recall("balanced_accuracy") > compute_recall("auto") + 0.3
