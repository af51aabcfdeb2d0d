"""Which inputs change the fingerprint under which a member is cached."""

import pytest
from support import (
    create_digit_rows,
    create_jobs,
    load_dataset,
    load_ensemble,
    load_params,
    run_cli,
    write_csv,
)

from pipeline.config.params import DEFAULT_VALUES, MEMBER_PREFIXES

pytestmark = pytest.mark.usefixtures("trained_workspace")
MEMBER_INDEX = 1
ALTERNATIVE_STRING_VALUES = {
    "model.architecture": "8C3-10",
    "model.batch_norm": "none",
    "augment.fill": "nearest",
    "augment.interpolation": "bilinear",
    "augment.flip": "both",
    "train.optimizer": "adam",
    "train.schedule": "exponential",
    "train.backend": "jax",
}
# These affect the fingerprint only through the plan and the runtime, respectively.
INDIRECT_PARAMS = {"train.budget", "train.precision"}


@pytest.fixture
def member(trained_workspace):
    return load_ensemble().members[MEMBER_INDEX]


def compute_fingerprint(runtime, overrides=None):
    params = load_params().apply_overrides(overrides or {}, "the test")
    job = create_jobs(params, MEMBER_INDEX + 1)[MEMBER_INDEX]
    return job.compute_fingerprint(load_dataset().schema.digest, runtime)


def get_alternative_value(name, value):
    if isinstance(value, str):
        return ALTERNATIVE_STRING_VALUES[name]
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else value / 2 + 0.003


def test_unchanged_inputs_give_the_stored_fingerprint(member):
    assert compute_fingerprint(member.run.runtime) == member.fingerprint


def test_each_training_param_changes_the_fingerprint(member):
    values = load_params().values
    names = {
        name
        for name in DEFAULT_VALUES
        if name.startswith(MEMBER_PREFIXES) or name.endswith((".folds", ".seed"))
    }
    for name in names - INDIRECT_PARAMS:
        overrides = {name: get_alternative_value(name, values[name])}
        assert compute_fingerprint(member.run.runtime, overrides) != member.fingerprint, name


def test_each_runtime_field_changes_the_fingerprint(member):
    for field in ("device", "precision", "versions", "code"):
        runtime = member.run.runtime.model_copy(update={field: "another"})
        assert compute_fingerprint(runtime) != member.fingerprint, field


def test_ensemble_size_and_budget_do_not_change_the_fingerprint(member):
    overrides = {"ensemble.size": 9, "train.budget": 9}
    assert compute_fingerprint(member.run.runtime, overrides) == member.fingerprint


@pytest.mark.parametrize("column_index", [0, 400], ids=["label", "pixel"])
def test_one_changed_value_in_the_dataset_changes_the_fingerprint(member, column_index):
    rows = create_digit_rows(0, 900)
    rows[5][column_index] = (rows[5][column_index] + 1) % 10
    write_csv("data/raw/train.csv", rows)
    run_cli("prepare")
    assert compute_fingerprint(member.run.runtime) != member.fingerprint


def test_equal_numbers_of_different_types_give_the_same_fingerprint(member):
    equivalent_values = {
        "train.epochs": [2, 2.0],
        "train.pilot_epochs": [0, 0.0, -0.0],
        "train.learning_rate": [1, 1.0],
        "augment.rotation": [5, 5.0, [5]],
        "model.dropout": [0, 0.0],
    }
    for name, values in equivalent_values.items():
        fingerprints = {compute_fingerprint(member.run.runtime, {name: value}) for value in values}
        assert len(fingerprints) == 1, name
