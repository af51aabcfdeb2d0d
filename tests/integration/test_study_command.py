"""`pipeline study`: paired runs, the result files, `--adopt`, and invalid study files."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support import (
    SMALL_PARAMS,
    create_digit_rows,
    load_params,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    set_params,
    write_csv,
)

from pipeline.errors import ConfigError

pytestmark = pytest.mark.usefixtures("trained_workspace")
STUDY_PATH = Path("studies/example.yaml")
OUTPUT_DIRECTORY = Path("reports/studies/example")
VARIANTS_TEXT = "variants:\n  current:\n  tiny: {model.architecture: 784-2-10}\n"


def read_result_rows(file_name):
    with open(OUTPUT_DIRECTORY / file_name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_study_reuses_paired_runs_and_adopts_only_non_inferior_variant():
    STUDY_PATH.write_text(f"margin: 1\n{VARIANTS_TEXT}")
    output = run_cli("study", "example", "--repeats", 2)
    assert "Training 2 members" in output  # The other two are the ensemble's cached members.
    assert "Too few repeats" in output

    write_csv("data/raw/test.csv", create_digit_rows(0, 0))  # A study uses no test rows.
    output = run_cli("study", "example")
    assert "Training 7 members" in output
    assert "Too few" not in output
    assert "Recommended: current" in output
    runs = read_result_rows("runs.csv")
    seeds_and_folds = [(run["seed"], run["fold"]) for run in runs]
    assert seeds_and_folds[:6] == seeds_and_folds[6:]
    current_summary, tiny_summary = read_result_rows("summary.csv")
    mean_accuracy = np.mean([float(run["accuracy"]) for run in runs[:6]])
    assert float(current_summary["accuracy"]) == pytest.approx(mean_accuracy, abs=1e-6)
    assert float(tiny_summary["p_holm"]) == 2 / 2**6
    assert (OUTPUT_DIRECTORY / "accuracy.png").read_bytes().startswith(b"\x89PNG")

    # A large margin recommends the tiny variant, which is significantly worse than params.yaml.
    original_params = load_params()
    STUDY_PATH.write_text(f"margin: 99\n{VARIANTS_TEXT}")
    output = run_cli("study", "example", "--adopt")
    assert "Recommended: tiny" in output
    assert "nothing is adopted" in output
    assert load_params() == original_params

    # The variant's whole member config is adopted, not only the params that were varied.
    architecture = SMALL_PARAMS["model.architecture"]
    STUDY_PATH.write_text(
        f"base: {{train.muon_rate: 0.15, model.architecture: '{architecture}'}}\n"
        "variants: {a: {model.dropout: 0.1}, b: {model.dropout: 0.1}}"
    )
    set_params({"model.architecture": "784-2-10"})
    assert "Changed in params.yaml" in run_cli("study", "example", "--adopt")
    assert load_params() == original_params


def test_adopt_with_too_few_repeats_is_rejected():
    STUDY_PATH.write_text(VARIANTS_TEXT)
    original_params = load_params()
    output = run_cli_expecting_error(
        ConfigError, "study", "example", "--adopt", "--repeats", 2, parameter="--repeats"
    )
    assert "--repeats 6" in output
    assert load_params() == original_params


@pytest.mark.parametrize(
    ("study_text", "parameter", "expected_text"),
    [
        ("variants: {a: {}, b: {train.epoch: 1}}", "train.epoch", "variant b:"),
        ("variants: {a: {}, b: {ensemble.seed: 1}}", "ensemble.seed", STUDY_PATH.name),
        ("base: {validation.folds: 0}\nvariants: {a: {}, b: {}}", "validation.folds", "is 0"),
        ("variants: {a: {}, b: {model.architecture: 8C29-10}}", "model.architecture", "8C29"),
        (
            "base: {ensemble.pseudo_labels: 0.9}\nvariants: {a: {}, b: {}}",
            "ensemble.pseudo_labels",
            "0.9",
        ),
        ("variants: {a: {}}", "variants", "at least 2"),
        ("about: nothing", "variants", "missing"),
    ],
)
def test_invalid_study_is_rejected_before_training(study_text, parameter, expected_text):
    STUDY_PATH.write_text(study_text)
    output = run_cli_expecting_error(ConfigError, "study", "example", parameter=parameter)
    assert expected_text in output
    assert "Training" not in output


def test_study_uses_metric_of_its_base():
    STUDY_PATH.write_text("base: {validation.metric: macro_f1}\nvariants: {a: {}, b: {}}")
    assert "macro F1" in run_cli("study", "example", "--repeats", 2)
    header, *_ = read_csv(OUTPUT_DIRECTORY / "summary.csv")
    assert header[1] == "macro_f1"
