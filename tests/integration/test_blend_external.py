"""`pipeline blend` with CSV files of probabilities, and with --weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SUBMISSION_PATH, run_cli, run_cli_expecting_error

from pipeline.errors import ConfigError, SubmissionError

BLEND_PATH = Path("submissions/blend.csv")
CLASSES = list("0123456789")


@pytest.fixture
def ensemble_probabilities(trained_workspace):
    run_cli("predict", "--probabilities", "ensemble.csv")
    return pd.read_csv("ensemble.csv", index_col=0)


@pytest.fixture
def other_probabilities(ensemble_probabilities):
    """Write other.csv with its rows and its columns shuffled, and return it in order."""
    generator = np.random.default_rng(0)
    values = generator.dirichlet(np.full(10, 0.1), len(ensemble_probabilities))
    table = pd.DataFrame(values, ensemble_probabilities.index, CLASSES)
    shuffled = table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    shuffled.add_prefix("class_").rename_axis("id").to_csv("other.csv")
    return table


@pytest.mark.parametrize("ensemble_path", [SUBMISSION_PATH, "ensemble.csv"])
def test_rows_are_joined_by_id_and_columns_by_class(
    ensemble_path, ensemble_probabilities, other_probabilities
):
    output = run_cli("blend", "other.csv", ensemble_path, "--weights", "1,3")
    assert "other.csv has no out-of-fold predictions" in output
    expected_labels = (other_probabilities + 3 * ensemble_probabilities).idxmax(axis=1).astype(int)
    labels = pd.read_csv(BLEND_PATH, index_col="ImageId")["Label"]
    assert labels.to_dict() == expected_labels.to_dict()
    assert (labels != ensemble_probabilities.to_numpy().argmax(axis=1)).any()
    run_cli("validate", BLEND_PATH)


def test_given_weights_are_scored_out_of_fold(ensemble_probabilities):
    run_cli("predict", "--ensemble", 2)
    output = run_cli("blend", SUBMISSION_PATH, "submissions/submission-2.csv", "--weights", "1,0")
    assert "out-of-fold training rows" in output
    assert BLEND_PATH.read_bytes() == SUBMISSION_PATH.read_bytes()


def test_invalid_files_and_weights_are_rejected(other_probabilities):
    invalid_tables = {
        "expected 200 rows, found 199": other_probabilities[1:],
        "line 2: unknown id 'x1'": other_probabilities.rename(index="x{}".format),
        "9 columns for 10 classes": other_probabilities.iloc[:, 1:],
        "line 2: 0 is '-": other_probabilities - 1,
        "sum to 0.5": other_probabilities / 2,
    }
    for fragment, table in invalid_tables.items():
        table.to_csv("invalid.csv")
        assert fragment in run_cli_expecting_error(
            SubmissionError, "blend", "ensemble.csv", "invalid.csv"
        )
    for weights in ("1", "1,2,3", "2,-1", "0,0", "a,b", "nan,1"):
        arguments = "blend", "ensemble.csv", "other.csv", "--weights", weights
        run_cli_expecting_error(ConfigError, *arguments, parameter="--weights")
    assert not BLEND_PATH.exists()


def test_predictions_made_with_other_groups_are_not_scored(ensemble_probabilities):
    run_cli("predict", "--ensemble", 2)
    table = pd.read_csv("data/raw/train.csv")
    patient_ids = pd.Series(table.index % 30, name="patient_id")
    pd.concat([table, patient_ids], axis=1).to_csv("data/raw/train.csv", index=False)
    run_cli("prepare")
    output = run_cli("blend", SUBMISSION_PATH, "submissions/submission-2.csv")
    assert "Cannot score the blend" in output
