"""The pipeline under real DVC on a small dataset, and `pipeline init`."""

import contextlib
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from dulwich import porcelain
from support import (
    REPOSITORY_ROOT,
    SUBMISSION_PATH,
    create_digit_rows,
    list_cached_members,
    load_ensemble,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_shell,
    run_stages,
    set_params,
    start_process,
    wait_until,
    write_csv,
    write_small_dataset,
)

from pipeline.errors import ConfigError, DataError

pytestmark = pytest.mark.usefixtures("single_worker")
OUT_DIRECTORIES = ("models", "submissions", "reports", "derived/prepared", "derived/fetched")


def run_repro(target=""):
    """Run `dvc repro`, and return the stages other than `watch` that it executed."""
    return list_executed_stages(run_shell(f"dvc repro {target}"))


def list_executed_stages(output):
    stage_names = re.findall(r"Running stage '(.+)'", output)
    return [name for name in stage_names if name != "watch"]


def commit_all():
    porcelain.add(".")
    porcelain.commit(".", b"Add the workspace")


def edit_source(relative_path, old_text, new_text):
    """Replace the first `old_text` in a file of the workspace's copy of the package."""
    path = Path("pipeline", relative_path)
    content = path.read_bytes()
    assert old_text.encode() in content
    path.write_bytes(content.replace(old_text.encode(), new_text.encode(), 1))


def read_directory(directory):
    """Return the content of each file outside .git by its relative path."""
    relative_paths = [path.relative_to(directory) for path in directory.rglob("*")]
    return {
        path: (directory / path).read_bytes()
        for path in relative_paths
        if (directory / path).is_file() and ".git" not in path.parts
    }


@pytest.fixture(scope="module")
def first_repro(tmp_path_factory):
    """Return the directory and output of a full `dvc repro` on an editable copy of the package."""
    directory = tmp_path_factory.mktemp("reproduced")
    with contextlib.chdir(directory), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIPELINE_WORKERS", "1")
        run_cli("init", ".")
        write_small_dataset({"ensemble.size": 2})
        ignore_bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY_ROOT / "pipeline", "pipeline", ignore=ignore_bytecode)
        write_csv("data/raw/test.csv", create_digit_rows(900, 1100, has_labels=False))
        Path("submissions/user.csv").write_text("user content")
        output = run_shell("dvc repro")
        commit_all()
    return directory, output


@pytest.fixture
def reproduced_workspace(first_repro, tmp_path):
    directory, _ = first_repro
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def cloned_workspace(reproduced_workspace, tmp_path_factory, monkeypatch):
    """Push the reproduced workspace's outs, and change to a clone that lacks the raw data."""
    remote_directory = tmp_path_factory.mktemp("remote")
    run_shell(f'dvc remote add -d storage "{remote_directory}"')
    assert "WARNING" not in run_shell("dvc push")
    commit_all()
    clone_directory = tmp_path_factory.mktemp("clone")
    porcelain.clone(os.getcwd(), str(clone_directory)).close()
    monkeypatch.chdir(clone_directory)


def test_the_first_repro_runs_every_stage_and_writes_a_submission(first_repro):
    directory, output = first_repro
    expected_stages = ["fetch", "prepare", "plan", "train", "predict", "evaluate"]
    assert list_executed_stages(output) == expected_stages
    assert len(read_csv(directory / SUBMISSION_PATH)) == 201


def test_the_first_repro_on_a_local_source_logs_no_warning(first_repro):
    _, output = first_repro
    assert "Notice" not in output
    assert "WARNING" not in output  # DVC logs one for an empty out.


def test_repro_keeps_user_files_in_submissions(first_repro):
    directory, _ = first_repro
    assert (directory / "submissions/user.csv").read_text() == "user content"


def test_repro_reruns_no_stage_when_unchanged_data_is_added_to_dvc(reproduced_workspace):
    run_shell("dvc add data/raw/train.csv data/raw/test.csv")
    assert run_repro() == []


@pytest.mark.parametrize("deleted_path", ["models", "dvc.lock"])
def test_the_manifest_or_dvc_lock_alone_prevents_the_fallback_to_the_sample(
    reproduced_workspace, deleted_path
):
    shutil.rmtree("data/raw")
    Path(deleted_path).rename("unused")
    output = run_cli_expecting_error(DataError, "watch", parameter="data.source")
    assert "data.source to sample" in output


@pytest.mark.slow
def test_new_test_rows_update_the_metrics_without_retraining(reproduced_workspace):
    write_csv("data/raw/test.csv", create_digit_rows(900, 1200))
    assert run_repro() == ["fetch", "prepare", "predict", "evaluate"]
    assert len(read_csv(SUBMISSION_PATH)) == 301
    assert "test.ensemble_accuracy" in run_shell("dvc metrics show")


@pytest.mark.slow
def test_an_experiment_trains_only_the_added_member_and_is_comparable(reproduced_workspace):
    output = run_shell("dvc exp run -S ensemble.size=3")
    assert list_executed_stages(output) == ["train", "predict", "evaluate"]
    assert len(list_cached_members()) == 3
    assert re.search(r"ensemble.size +2 +3", run_shell("dvc params diff"))
    assert "oof_accuracy" in run_shell("dvc exp show --csv")


@pytest.mark.slow
def test_a_temporary_experiment_on_a_local_source_logs_no_warning(reproduced_workspace):
    copy_options = "-C data/raw/train.csv -C data/raw/test.csv"
    output = run_shell(f"dvc exp run --temp {copy_options} -S data.source=data/raw prepare")
    assert list_executed_stages(output) == ["fetch", "prepare"]
    assert "WARNING" not in output


@pytest.mark.slow
def test_dvc_renders_every_plot(reproduced_workspace):
    plots = json.loads(run_shell("dvc plots diff --json"))
    assert len(plots["data"]) == 4
    assert plots.get("errors") is None


@pytest.mark.slow
def test_pulled_models_give_the_same_submission(cloned_workspace, first_repro):
    original_directory, _ = first_repro
    assert "WARNING" not in run_shell("dvc pull")
    shutil.copytree(original_directory / "data", "data", dirs_exist_ok=True)
    run_cli("predict")
    assert SUBMISSION_PATH.read_bytes() == (original_directory / SUBMISSION_PATH).read_bytes()


@pytest.mark.slow
def test_repro_in_a_clone_without_the_data_deletes_no_out(cloned_workspace):
    def read_outs():
        shutil.rmtree("submissions/.probabilities", ignore_errors=True)  # not an out
        directory_contents = [read_directory(Path(name)) for name in OUT_DIRECTORIES]
        return directory_contents, Path("dvc.lock").read_bytes()

    assert "dvc.lock records an ensemble" in run_shell("dvc repro", expect_error=True)
    run_shell("dvc pull")
    pulled_outs = read_outs()
    assert "models/ was trained on data/raw" in run_shell("dvc repro", expect_error=True)
    set_params({"data.source": "inputs"})
    assert "data.source is 'inputs'" in run_shell("dvc repro", expect_error=True)
    Path("inputs").mkdir()
    assert "no data files" in run_shell("dvc repro", expect_error=True)
    assert read_outs() == pulled_outs


@pytest.mark.slow
def test_an_edited_report_template_reruns_only_evaluate(reproduced_workspace):
    edit_source("evaluation/report.html", "<h2>", "<h2>Edited ")
    assert run_repro() == ["evaluate"]


@pytest.mark.slow
def test_edited_averaging_code_changes_the_submission(reproduced_workspace):
    edit_source("ensemble/predictor.py", "return sums / ", "return 0.1 + 0 * sums / ")
    assert run_repro()[-2:] == ["predict", "evaluate"]
    _, *rows = read_csv(SUBMISSION_PATH)
    assert {label for _, label in rows} == {"0"}


@pytest.mark.slow
def test_dvc_checkout_restores_models_after_a_failed_training(reproduced_workspace):
    set_params({"train.optimizer": "sgd", "train.learning_rate": 1e38})
    assert "`dvc checkout`" in run_shell("dvc repro", expect_error=True)
    assert "WARNING" not in run_shell("dvc checkout")
    assert len(load_ensemble().members) == 2


@pytest.mark.slow
@pytest.mark.parametrize("link_path", ["data/raw", "data/raw/inner", None])
def test_changes_in_a_linked_or_external_directory_are_detected(
    workspace, tmp_path_factory, link_path, request
):
    write_small_dataset()
    external_directory = tmp_path_factory.mktemp("external")
    for name in ("train.csv", "test.csv"):
        shutil.move(f"data/raw/{name}", external_directory)
    if link_path:
        request.getfixturevalue("symlink_support")
        shutil.rmtree(link_path, ignore_errors=True)
        Path(link_path).symlink_to(external_directory)
    else:
        set_params({"data.source": str(external_directory)})
    assert "900 training and 200 test" in run_shell("dvc repro prepare")
    assert run_repro("prepare") == []

    write_csv(external_directory / "test.csv", create_digit_rows(900, 1000))
    output = run_shell("dvc repro --single-item --force prepare", expect_error=True)
    assert "data.txt is stale" in output
    assert "Run `dvc repro`" in output
    assert "900 training and 100 test" in run_shell("dvc repro prepare")
    assert sorted(os.listdir(external_directory)) == ["test.csv", "train.csv"]


@pytest.mark.slow
def test_prepare_reruns_when_the_exclude_file_or_pseudo_labels_change(workspace):
    write_small_dataset({"data.exclude": "exclude.csv"})
    write_csv("exclude.csv", [["index"], [1]])
    assert "1 row in exclude.csv" in run_shell("dvc repro prepare")
    write_csv("exclude.csv", [["index"], [1], [2]])
    assert "2 rows in exclude.csv" in run_shell("dvc repro prepare")
    set_params({"ensemble.pseudo_labels": 0.9})
    assert run_repro("prepare") == ["prepare"]


@pytest.mark.slow
def test_a_misplaced_file_is_reported_after_a_run_on_the_sample(workspace):
    assert run_repro("prepare") == ["fetch", "prepare"]
    write_csv("data/train.csv", create_digit_rows(0, 50))
    output = run_shell("dvc repro --no-commit prepare", expect_error=True)
    assert f"Found {Path('data/train.csv')}" in output


@pytest.mark.slow
def test_a_stage_fails_if_its_params_change_while_it_runs(trained_workspace):
    set_params({"ensemble.size": 8})
    run_stages("watch", "plan")
    process = start_process("dvc", "repro", "-s", "train")
    wait_until(lambda: len(list_cached_members()) > 3)
    set_params({"train.epochs": 5})
    output, _ = process.communicate()
    assert "train.epochs changed" in output
    assert not Path("dvc.lock").exists()


@pytest.mark.slow
def test_a_study_is_a_stage_of_a_separate_pipeline(trained_workspace):
    study_text = "repeats: 1\nvariants: {a: {}, b: {model.dropout: 0.3}}"
    Path("studies/dropout.yaml").write_text(study_text)
    stage_address = "studies/dvc.yaml:study@dropout"
    assert run_repro(stage_address)[-1].endswith("dvc.yaml:study@dropout")
    assert len(read_csv("reports/studies/dropout/summary.csv")) == 3
    assert run_repro(stage_address) == []


def test_dvc_status_lists_only_the_studies_that_are_stages(workspace):
    def list_study_stages():
        return re.findall(r"study@(\w+)", run_shell("dvc status"))

    assert list_study_stages() == ["dropout"]
    path = Path("studies/dvc.yaml")
    path.write_text(path.read_text().replace("[dropout]", "[dropout, depth]"))
    run_cli("init", ".")
    assert list_study_stages() == ["dropout", "depth"]


@pytest.mark.slow
def test_a_wheel_creates_the_same_workspace_as_the_checkout(monkeypatch, tmp_path):
    run_cli("init", "checkout")
    with contextlib.chdir(REPOSITORY_ROOT):
        run_shell(f'python -m hatchling build -t wheel -d "{tmp_path}"')
    [wheel_path] = tmp_path.glob("*.whl")
    site_directory = tmp_path / "site"
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(site_directory)
    monkeypatch.chdir(site_directory)
    run_shell("python -m pipeline init ../wheel")
    assert read_directory(tmp_path / "wheel") == read_directory(tmp_path / "checkout")

    monkeypatch.chdir(tmp_path / "wheel")
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)
    assert "8,000 training" in run_shell("dvc repro prepare")


@pytest.mark.parametrize("file_name", ["params.yaml", "dvc.yaml", ".gitignore"])
def test_init_overwrites_no_file(file_name):
    Path(file_name).write_text("user content")
    assert f"Kept {file_name}" in run_cli("init", ".")
    assert Path(file_name).read_text() == "user content"


def test_init_says_that_experiments_need_a_commit():
    assert "`dvc exp run`) need a git commit" in run_cli("init", ".")


def test_a_command_outside_a_workspace_suggests_init():
    assert "pipeline init" in run_cli_expecting_error(ConfigError, "fetch")
