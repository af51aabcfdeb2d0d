"""Early exit gives the classes of the full average, and members' outputs are cached."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import SUBMISSION_PATH, create_digit_rows, read_csv, run_cli, write_csv

from pipeline.ensemble import predictor
from pipeline.network import runtime
from pipeline.parallel.local_pool import LocalPool
from pipeline.workspace.data_loader import PredictionInput

pytestmark = pytest.mark.usefixtures("trained_workspace")
ROW_COUNT = 1000


@pytest.fixture
def predicted_row_counts(trained_workspace, monkeypatch):
    """Count the rows that are sent to the workers by precision, summed over the members."""
    run_task = LocalPool.run_task
    row_counts = Counter()

    def count_and_run_task(pool, task, *arguments):
        if task.name == "predict":
            _, _, images, precision = task.arguments
            row_counts[precision] += len(images)
        return run_task(pool, task, *arguments)

    monkeypatch.setattr(LocalPool, "run_task", count_and_run_task)
    return row_counts


def list_cached_outputs():
    return set(Path(".store/outputs").iterdir())


def predict_without_early_exit(member_count):
    """Return the probabilities for new.csv, and check the labels against those of early exit."""
    options = "--output", "full.csv", "--probabilities", "probabilities.csv", "--workers", 1
    run_cli("predict", "--input", "new.csv", "--ensemble", member_count, *options)
    assert read_csv("full.csv") == read_csv(f"submissions/new-{member_count}.csv")
    return np.array(read_csv("probabilities.csv")[1:], float)


def test_early_exit_predicts_fewer_rows_and_caches_them(predicted_row_counts, monkeypatch):
    write_csv("new.csv", create_digit_rows(2000, 2000 + ROW_COUNT))
    monkeypatch.setattr(runtime, "get_cpu_precision", lambda backend: "bfloat16")
    monkeypatch.setattr(predictor, "MAX_CHUNK_BYTES", 784 * 300)
    run_cli("predict", "--input", "new.csv", "--workers", 1)
    early_exit_counts = predicted_row_counts.copy()
    assert 2 * ROW_COUNT < early_exit_counts["bfloat16"] < 3 * ROW_COUNT
    assert 0 < early_exit_counts["float32"] < ROW_COUNT

    for member_count in (1, 2):
        run_cli("predict", "--input", "new.csv", "--ensemble", member_count)
    assert predicted_row_counts == early_exit_counts

    partly_cached = {count: predict_without_early_exit(count) for count in (3, 2, 1)}
    assert predicted_row_counts["float32"] == 3 * ROW_COUNT

    shutil.rmtree(".store")
    np.testing.assert_allclose(predict_without_early_exit(3), partly_cached[3], atol=1e-6)


@pytest.mark.parametrize(
    ("module", "function_name"),
    [(runtime, "get_library_versions"), (predictor, "compute_code_digest")],
    ids=["libraries", "code"],
)
def test_outputs_of_other_libraries_or_code_are_not_reused(monkeypatch, module, function_name):
    original_outputs = list_cached_outputs()
    run_cli("predict")
    assert list_cached_outputs() == original_outputs
    monkeypatch.setattr(module, function_name, lambda name: "another")
    run_cli("predict")
    assert len(list_cached_outputs() - original_outputs) == 3


def test_stages_use_early_exit_on_unlabeled_rows(predicted_row_counts, monkeypatch):
    write_csv("data/raw/test.csv", create_digit_rows(2000, 2000 + ROW_COUNT, has_labels=False))
    monkeypatch.setattr(runtime, "get_cpu_precision", lambda backend: "float32")
    plot_path = Path("reports/plots/ensemble-size.json")
    run_cli("predict")
    early_exit_count = predicted_row_counts.total()
    assert 2 * ROW_COUNT < early_exit_count < 3 * ROW_COUNT

    run_cli("evaluate")
    run_cli("inspect")
    assert predicted_row_counts.total() == early_exit_count
    early_exit_plot = plot_path.read_text()

    monkeypatch.setattr(PredictionInput, "allows_early_exit", False)
    run_cli("predict", "--output", "full.csv")
    run_cli("evaluate")
    assert predicted_row_counts.total() == 3 * ROW_COUNT
    assert read_csv("full.csv") == read_csv(SUBMISSION_PATH)
    assert plot_path.read_text() == early_exit_plot


def test_inspect_shows_every_member_on_a_row_that_the_quorum_decided(monkeypatch):
    write_csv("new.csv", create_digit_rows(2000, 2200, has_labels=False))

    def decide_all_rows(member_probabilities, evaluated_counts):
        return np.zeros(len(member_probabilities[0]), bool)

    def get_probability_table():
        output = run_cli("inspect", "--input", "new.csv", "--index", 0)
        return output.split("probability of")[1]

    monkeypatch.setattr(predictor, "find_undecided_rows", decide_all_rows)
    early_exit_table = get_probability_table()
    assert "member 2" in early_exit_table
    monkeypatch.setattr(PredictionInput, "allows_early_exit", False)
    assert get_probability_table() == early_exit_table
