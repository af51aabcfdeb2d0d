"""The user's data with a DVC remote, and in the copy that `dvc exp run --temp` creates."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo
from PIL import Image
from support import (
    REPOSITORY_ROOT,
    create_digit_rows,
    load_digits,
    run_cli,
    run_cli_expecting_error,
    run_shell,
    run_stages,
    set_params,
    write_csv,
)

from pipeline.errors import ConfigError, DataError
from pipeline.workspace import gitignore

pytestmark = [
    pytest.mark.skipif(not shutil.which("git"), reason="git is not installed"),
    pytest.mark.usefixtures("workspace"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc"),
]
RULES_0_3_0 = "/data/*\n!/data/raw/\n/data/raw/*\n!/data/raw/.gitkeep\n!/data/**/*.dvc\n"
CSV_PATH = "data/raw/train.csv"
NESTED_PATH = "data/raw/download/tables/train.csv"


def write_training_csv(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return write_csv(path, create_digit_rows(0, 50))


def write_images(directory, image_count):
    """Write image files directly into `directory`, with a table of their labels."""
    pixels, labels = load_digits()
    Path(directory).mkdir(parents=True, exist_ok=True)
    for index in range(image_count):
        image = Image.fromarray(pixels[index].reshape(28, 28))
        image.save(f"{directory}/{index}.png")
    label_rows = [[f"{index}.png", labels[index]] for index in range(image_count)]
    write_csv(f"{directory}/train_labels.csv", [["id", "label"], *label_rows])


def add_to_dvc(path):
    with Repo() as repository:
        repository.add(path)


def commit_all():
    run_shell("git add --all && git commit --message Update")


def replace_data_rules(rules):
    lines = Path(".gitignore").read_text().splitlines(keepends=True)
    other_lines = [line for line in lines if "/data" not in line]
    Path(".gitignore").write_text("".join(other_lines) + rules)


def parse_advised_rules(message):
    """Return the .gitignore lines that an error or a notice recommends."""
    _, _, advice = message.partition("end of the file:")
    rules = advice.split()[: len(gitignore.DATA_RULES)]
    return "\n".join(rules) + "\n"


@pytest.fixture
def assert_round_trip(tmp_path_factory):
    """Assert that a data file reaches a clone through the remote, and not through git."""

    def push_clone_and_pull(path):
        remote_directory = tmp_path_factory.mktemp("remote")
        clone_directory = tmp_path_factory.mktemp("clone")
        with open(".dvc/config", "a") as config_file:
            config_file.write(f"['remote \"storage\"']\nurl = {remote_directory.as_posix()}\n")
        commit_all()
        with Repo() as repository:
            repository.push(remote="storage")
        run_shell(f'git clone . "{clone_directory}"')
        with contextlib.chdir(clone_directory):
            assert not Path(path).exists()
            assert "`dvc pull`" in run_cli_expecting_error(DataError, "watch")
            with Repo() as repository:
                repository.pull(remote="storage", allow_missing=True)
            assert "Notice" not in run_cli("watch")
            assert "50 training images" in run_cli("prepare")
        assert (clone_directory / path).read_bytes() == Path(path).read_bytes()

    return push_clone_and_pull


@pytest.mark.parametrize(
    ("data_path", "tracked_path"),
    [
        (CSV_PATH, CSV_PATH),
        (NESTED_PATH, NESTED_PATH),
        (NESTED_PATH, "data/raw/download"),
    ],
)
def test_added_data_is_pushed_and_stays_out_of_git(assert_round_trip, data_path, tracked_path):
    write_training_csv(data_path)
    add_to_dvc(tracked_path)
    assert_round_trip(data_path)


def test_the_entire_raw_directory_is_pushed_once_git_no_longer_tracks_it(assert_round_trip):
    write_training_csv(CSV_PATH)
    commit_all()
    run_shell("git rm -r --cached data/raw")
    add_to_dvc("data/raw")
    assert_round_trip(CSV_PATH)


def test_git_ignores_data_that_dvc_does_not_track():
    for path in (CSV_PATH, NESTED_PATH, "data/other/train.csv", "data/train.csv"):
        write_training_csv(path)
    run_shell("git add --all")
    assert run_shell("git ls-files data").split() == ["data/raw/.gitkeep"]


def test_the_advised_rules_are_those_of_a_new_workspace():
    assert "\n".join(gitignore.DATA_RULES) in (REPOSITORY_ROOT / ".gitignore").read_text()


def test_dvc_files_change_neither_the_data_digest_nor_the_prepared_images():
    def run_and_read_outputs():
        output = run_stages("watch", "prepare")
        paths = [Path("derived/watched/data.txt"), *sorted(Path("derived/prepared").iterdir())]
        return output, [path.read_bytes() for path in paths]

    write_images("data/raw/train", 30)
    expected = run_and_read_outputs()
    add_to_dvc("data/raw/train/0.png")
    add_to_dvc("data/raw/train/train_labels.csv")
    Path("data/raw/train/.gitignore").write_text("/0.png\n")
    assert run_and_read_outputs() == expected


@pytest.mark.parametrize("keeps_old_rules", [False, True])
def test_the_advice_for_the_old_rules_makes_dvc_push_the_data(assert_round_trip, keeps_old_rules):
    replace_data_rules(RULES_0_3_0)
    write_training_csv(CSV_PATH)
    add_to_dvc(CSV_PATH)
    message = run_cli_expecting_error(ConfigError, "watch")
    assert "DVC skips data/raw/train.csv.dvc" in message
    assert "DVC skips data/raw/train.csv.dvc" in run_cli_expecting_error(ConfigError, "init", ".")
    old_rules = RULES_0_3_0 if keeps_old_rules else ""
    replace_data_rules(old_rules + parse_advised_rules(message))
    assert_round_trip(CSV_PATH)


@pytest.mark.parametrize("command", [["watch"], ["init", "."]])
def test_the_old_rules_give_a_notice_while_no_dvc_file_exists(command):
    replace_data_rules(RULES_0_3_0)
    output_lines = run_cli(*command).splitlines()
    [notice] = [line for line in output_lines if "`dvc push`" in line]
    replace_data_rules(parse_advised_rules(notice))
    assert "dvc push" not in run_cli(*command)


@pytest.mark.parametrize("rule", ["data/", "*.dvc"])
def test_the_advice_overrides_a_rule_outside_gitignore(assert_round_trip, rule):
    write_training_csv(CSV_PATH)
    add_to_dvc(CSV_PATH)
    replace_data_rules("")
    Path(".git/info/exclude").write_text(f"{rule}\n!/.dvc\n")
    message = run_cli_expecting_error(ConfigError, "watch")
    replace_data_rules(parse_advised_rules(message))
    assert_round_trip(CSV_PATH)


def test_the_error_names_a_nested_gitignore_that_has_the_rule():
    write_training_csv(CSV_PATH)
    add_to_dvc(CSV_PATH)
    Path("data/.gitignore").write_text("/raw/*\n!*.dvc\n")
    assert "from data/.gitignore" in run_cli_expecting_error(ConfigError, "watch")
    Path("data/.gitignore").unlink()
    run_cli("watch")


def test_ignore_rules_are_irrelevant_without_git():
    replace_data_rules(RULES_0_3_0)
    Path(".dvc/config.local").write_text("[core]\n    no_scm = true\n")
    assert run_cli("watch") == ""


def write_files_with_special_characters():
    write_training_csv("data/raw/my train (1).csv")
    write_csv("data/raw/it's a test.csv", create_digit_rows(50, 70))


def write_dvc_tracked_csv():
    write_training_csv(CSV_PATH)
    add_to_dvc(CSV_PATH)


def write_other_source():
    write_training_csv("data/other/train.csv")
    set_params({"data.source": "data/other"})


@pytest.mark.parametrize(
    ("write_data", "expected_option"),
    [
        (write_files_with_special_characters, "my train (1).csv"),
        pytest.param(
            lambda: write_images("data/raw/train", 50),
            "-C data/raw/train",
            marks=pytest.mark.slow,
            id="image_directory",
        ),
        pytest.param(
            lambda: write_images("data/raw", 50),
            "data.source=",
            marks=pytest.mark.slow,
            id="many_images",
        ),
        pytest.param(write_dvc_tracked_csv, f"-C {CSV_PATH}", marks=pytest.mark.slow),
        pytest.param(write_other_source, "-C data/other", marks=pytest.mark.slow),
    ],
)
def test_the_advised_options_give_a_temporary_experiment_the_data(write_data, expected_option):
    run_cli("init", "my workspace (1)")
    os.chdir("my workspace (1)")
    commit_all()
    write_data()
    run_shell("git add --all")
    output = run_shell("dvc exp run --temp prepare", expect_error=True)
    _, _, advice = output.partition("`dvc exp run`: ")
    options = advice.splitlines()[0]
    assert expected_option in options
    assert "50 training" in run_shell(f"dvc exp run --temp {options} prepare")
