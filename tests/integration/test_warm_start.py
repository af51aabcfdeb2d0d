"""Warm-started members are reproducible and resumable, and their validation rows do not leak."""

import shutil
import zipfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from support import (
    load_dataset,
    load_ensemble,
    load_params,
    read_member_weights,
    run_cli,
    run_stages,
    set_params,
    write_small_dataset,
)

from pipeline.cache import ResultCache
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.ensemble.trainer import open_trainer

WARM_START_PARAMS = {
    "train.pilot_epochs": 3,
    "train.epochs": 0.3,
    "train.learning_rate": 0.005,
    "train.muon_rate": 0.05,
    "validation.folds": 4,
}


@pytest.fixture(autouse=True)
def prepared_workspace(workspace):
    write_small_dataset(WARM_START_PARAMS)
    run_cli("prepare")


def train_two_members(dataset):
    params = load_params()
    jobs = create_member_jobs(dataset, params, job_count=2, name="member", config_cycle_length=1)
    with open_trainer(dataset, "tensorflow", ResultCache()) as trainer:
        jobs = trainer.add_warm_starts(jobs, params.validation, base_seed=0)
        return trainer.train_members(jobs)


def read_weights(member):
    return zipfile.Path(BytesIO(member.model_bytes), "model.weights.h5").read_bytes()


def test_members_reuse_two_warm_starts_and_incremental_training_gives_the_same_weights():
    output = run_stages("train", "evaluate")
    assert "Training 2 warm-start models" in output
    assert "for 3 members" in output
    expected_weights = read_member_weights()
    assert len(set(expected_weights)) == 3
    last_entries = [member.run.history[-1] for member in load_ensemble().members]
    assert last_entries[0].epoch == pytest.approx(0.3, abs=0.05)
    assert min(entry.val_accuracy for entry in last_entries) > 0.75

    shutil.rmtree(".store")
    set_params({"ensemble.size": 1})
    assert "Training 1 warm-start model " in run_cli("train")
    set_params({"ensemble.size": 3})
    output = run_cli("train", "--workers", 1)
    assert "Training 1 warm-start model " in output
    assert "Training 2 members " in output
    assert read_member_weights() == expected_weights


def test_validation_rows_do_not_leak_into_a_member_through_its_warm_start():
    dataset = load_dataset()
    members = train_two_members(dataset)
    validation_indices = members[0].validation_indices
    images = np.array(dataset.images)
    images[validation_indices] = 255 - images[validation_indices]
    modified_dataset = replace(dataset, images=images).update_schema(digest="modified")
    retrained_members = train_two_members(modified_dataset)
    assert read_weights(retrained_members[0]) == read_weights(members[0])
    assert read_weights(retrained_members[1]) != read_weights(members[1])


def test_each_run_of_a_study_has_a_separate_warm_start():
    Path("studies/a.yaml").write_text("variants: {warm: {}, cold: {train.pilot_epochs: 0}}")
    assert "Training 3 warm-start models" in run_cli("study", "a", "--repeats", 3)


def test_warm_starts_work_without_folds():
    set_params({"validation.folds": 0, "ensemble.size": 2})
    assert "Training 2 warm-start models" in run_stages("train", "predict")
