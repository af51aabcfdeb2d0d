"""Workspaces with the dvc.yaml of an earlier release: 0.3.0 runs, and 0.2.0 must be upgraded."""

import json
import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo
from support import (
    FIXTURE_DIRECTORY,
    SUBMISSION_PATH,
    load_ensemble,
    read_csv,
    run_cli,
    run_shell,
    run_stages,
    set_params,
    write_small_dataset,
)

pytestmark = [
    pytest.mark.usefixtures("single_worker"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc"),
]
UPGRADE_STEP = "delete dvc.yaml and studies/dvc.yaml, and run `pipeline init .`"


def read_outs():
    paths = [*Path("models").iterdir(), *Path("submissions").glob("submission.*")]
    return {path: path.read_bytes() for path in paths}


@pytest.fixture
def outdated_workspace(workspace):
    """Copy the files of 0.2.0, and record the stages up to `predict` as current in dvc.lock."""
    write_small_dataset()
    shutil.copytree(FIXTURE_DIRECTORY / "format-1", ".", dirs_exist_ok=True)
    run_stages("fetch", "prepare", "predict")
    with Repo() as repository:
        repository.commit("predict", with_deps=True, force=True)


@pytest.mark.parametrize(
    ("overrides", "first_stage"),
    [
        ({"train.epochs": 3}, "train"),
        pytest.param({"data.train": "train.csv"}, "prepare", marks=pytest.mark.slow),
        pytest.param({"data.source": "data/raw"}, "fetch", marks=pytest.mark.slow),
    ],
)
def test_the_first_stage_fails_with_the_upgrade_step_and_deletes_no_out(
    outdated_workspace, overrides, first_stage
):
    expected_outs = read_outs()
    set_params(overrides)
    output = run_shell("dvc repro", expect_error=True)
    assert f"failed to reproduce '{first_stage}'" in output
    assert UPGRADE_STEP in output
    assert "dvc checkout" not in output
    assert read_outs() == expected_outs
    assert Path("derived/prepared").is_dir()


@pytest.mark.slow
def test_the_workspace_trains_after_the_upgrade_step(outdated_workspace):
    set_params({"ensemble.size": 1})
    for _ in range(2):
        assert UPGRADE_STEP in run_shell("dvc repro", expect_error=True)
        assert len(load_ensemble().members) == 2
    Path("dvc.yaml").unlink()
    Path("studies/dvc.yaml").unlink()
    run_cli("init", ".")
    assert len(load_ensemble().members) == 2
    run_shell("dvc repro")
    assert len(load_ensemble().members) == 1
    assert len(read_csv(SUBMISSION_PATH)) == 201


@pytest.mark.slow
def test_the_dvc_yaml_of_0_3_0_runs_without_an_upgrade(workspace):
    # The fixture has another name, or DVC would collect its stages in this repository.
    shutil.copyfile(FIXTURE_DIRECTORY / "dvc-0.3.0.yaml", "dvc.yaml")
    write_small_dataset({"ensemble.size": 1})
    assert "WARNING" not in run_shell("dvc repro")
    assert len(read_csv(SUBMISSION_PATH)) == 201
    metrics = json.loads(Path("reports/metrics.json").read_text())
    assert "ensemble_accuracy" in metrics["test"]
    assert run_shell("dvc repro").count("Running stage") == 1  # only `watch`
