"""Which members are trained, cached and reused."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import (
    EXPLICIT_PARAMS,
    SMALL_PARAMS,
    SUBMISSION_PATH,
    list_cached_members,
    load_dataset,
    load_ensemble,
    read_member_weights,
    run_cli,
    run_cli_expecting_error,
    run_shell,
    run_stages,
    set_params,
)

from pipeline.errors import ConfigError

pytestmark = pytest.mark.usefixtures("trained_workspace")


@pytest.mark.parametrize("worker_count", [1, 3])
def test_worker_count_does_not_affect_results(trained_workspace_template, worker_count):
    shutil.rmtree(".store")
    output = run_cli("train", "--workers", worker_count)
    run_cli("predict")
    assert f"Training 3 members on {worker_count} worker" in output
    assert read_member_weights() == read_member_weights(trained_workspace_template)
    expected_submission = (trained_workspace_template / SUBMISSION_PATH).read_bytes()
    assert SUBMISSION_PATH.read_bytes() == expected_submission


def test_members_have_distinct_seeds_folds_and_weights():
    members = load_ensemble().members
    assert [member.seed for member in members] == [0, 1, 2]
    assert [member.fold for member in members] == [0, 1, 2]
    assert len(set(read_member_weights())) == 3


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_backends_learn_and_keep_no_state_between_members(isolated_worker_pool, backend):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    set_params({"train.backend": backend, "model.straighten": 0.2})
    set_params({"ensemble.size": 2, "validation.folds": 2})
    run_cli("train", "--workers", 1)
    members = load_ensemble().members
    for member in members:
        assert member.run.runtime.backend == backend
        assert member.run.history[-1].val_accuracy > 0.7

    expected_weights = read_member_weights()[1]
    Path(f".store/members/{members[1].fingerprint}.npz").unlink()
    # Member 1 is retrained in a new worker, which has not trained member 0.
    for worker in isolated_worker_pool.list_workers():
        worker.kill_process()
    assert "Training 1 member " in run_cli("train")
    assert read_member_weights()[1] == expected_weights


def test_larger_ensemble_trains_only_the_new_members():
    original_weights = read_member_weights()
    set_params({"ensemble.size": 4})
    assert "Training 1 member " in run_cli("train")
    assert read_member_weights()[:3] == original_weights


def test_smaller_ensemble_trains_nothing():
    original_weights = read_member_weights()
    set_params({"ensemble.size": 2})
    assert "Nothing to train" in run_cli("train")
    assert read_member_weights() == original_weights[:2]


def test_changed_param_retrains_the_member():
    original_weights = read_member_weights()
    set_params({"ensemble.size": 1, "augment.rotation": 5})
    assert "Training 1 member " in run_cli("train")
    assert read_member_weights() != original_weights[:1]


def test_members_cycle_through_list_params_and_equal_those_of_scalar_params():
    original_weights = read_member_weights()
    architecture = SMALL_PARAMS["model.architecture"]
    set_params({"model.architecture": [architecture, "8C5-P2-10"], "augment.rotation": [10, 10, 3]})
    assert "Training 2 members " in run_stages("train", "predict", "evaluate")
    mixed_weights = read_member_weights()
    assert len(mixed_weights) == 3
    assert mixed_weights[0] == original_weights[0]
    assert mixed_weights[1] != original_weights[1]
    assert mixed_weights[2] != original_weights[2]

    set_params({"model.architecture": architecture, "augment.rotation": 3})
    assert "Training 2 members " in run_cli("train")
    assert read_member_weights()[2] == mixed_weights[2]


def test_corrupted_cache_entry_is_retrained():
    original_weights = read_member_weights()
    entry_path = min(list_cached_members())
    content = bytearray(entry_path.read_bytes())
    content[len(content) // 2] ^= 1
    entry_path.write_bytes(content)
    assert "Training 1 member " in run_cli("train")
    assert read_member_weights() == original_weights


def test_diverged_member_is_an_error_and_is_not_cached():
    cached_members = list_cached_members()
    set_params({"train.optimizer": "sgd", "train.learning_rate": 1e38, "ensemble.size": 1})
    output = run_cli_expecting_error(ConfigError, "train", parameter="train.learning_rate")
    assert "member 0" in output
    assert list_cached_members() == cached_members


@pytest.mark.skipif(os.name == "nt", reason="Windows has no ulimit")
def test_failed_cache_write_is_an_error_and_leaves_no_partial_file():
    set_params({"ensemble.size": 4})
    cache_paths = set(Path(".store").rglob("*"))
    output = run_shell("ulimit -f 40; python -m pipeline train", expect_error=True)
    assert "File too large" in output
    assert set(Path(".store").rglob("*")) == cache_paths


def test_batch_norm_statistics_converge_on_a_few_hundred_rows():
    run_cli("use", "default")
    set_params(EXPLICIT_PARAMS | {"ensemble.size": 1, "validation.folds": 2})
    run_cli("train")
    [member] = load_ensemble().members
    assert member.run.history[-1].val_accuracy > 0.5


def test_batch_size_is_limited_to_the_row_count():
    set_params({"ensemble.size": 1, "train.batch_size": 600})
    run_cli("train")
    full_batch_weights = read_member_weights()
    set_params({"train.batch_size": 42_000_000})
    run_cli("train")
    assert read_member_weights() == full_batch_weights


def test_history_has_twenty_entries_and_the_last_scores_the_full_fold():
    set_params({"ensemble.size": 1, "train.epochs": 3, "train.batch_size": 8})
    run_cli("train")
    [member] = load_ensemble().members
    epochs = [entry.epoch for entry in member.run.history]
    assert epochs == pytest.approx(np.linspace(0.15, 3, 20), abs=0.02)
    labels = load_dataset().labels[member.validation_indices]
    predicted_labels = member.validation_probabilities.argmax(axis=1)
    assert member.run.history[-1].val_accuracy == np.mean(predicted_labels == labels)


@pytest.mark.slow
def test_redirected_output_has_only_plain_log_lines():
    set_params({"ensemble.size": 4})
    source_line, start_line, member_line = run_shell("python -m pipeline train").splitlines()
    assert source_line == "Data source: data/raw"
    assert start_line.startswith("Training 1 member on 1 worker")
    assert member_line.startswith("member 3: done")
    assert member_line.endswith("[1/1 members]")
