"""Resolving `data.source`, fetching it, and finding the data files in it."""

import gzip
import hashlib
import http.server
import json
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pytest
from support import (
    FIXTURE_DIRECTORY,
    create_digit_rows,
    load_dataset,
    load_digits,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    serve_http,
    set_params,
    write_csv,
    write_small_dataset,
)

from pipeline.config import yaml_io
from pipeline.data import mnist
from pipeline.errors import ArtifactError, ConfigError, DataError

pytestmark = pytest.mark.usefixtures("workspace")


def add_digits_to_archive(archive, member_name, row_count):
    csv_path = write_csv("rows.csv", create_digit_rows(0, row_count))
    archive.write(csv_path, member_name)


def test_an_empty_workspace_uses_the_sample_with_a_notice():
    output = run_stages("fetch", "prepare")
    assert "bundled MNIST sample" in output
    assert "8,000 training and 2,000 test" in output
    sample_bytes = sum(path.stat().st_size for path in mnist.SAMPLE_DIRECTORY.iterdir())
    assert sample_bytes < 2_000_000


def test_fetch_leaves_no_empty_out_for_a_local_source():
    write_csv("data/raw/train.csv", create_digit_rows(0, 50))
    run_cli("fetch")
    assert Path("derived/source.txt").read_text() == "data/raw\n"
    assert any(Path("derived/fetched").iterdir())


@pytest.mark.parametrize(
    ("file_names", "expected_text"),
    [
        (["raw/train.csv", "raw/other.csv"], "has no test split"),
        (["raw/train.csv.dvc"], "`dvc pull`"),
        (["raw/digits.xlsx"], "digits.xlsx is a workbook"),
        (["raw/train.csv", "raw/test.xlsx"], "test.xlsx is a workbook"),
        (["raw/train.7z"], "Extract it"),
        (["raw/mnist.pkl.gz"], "is a pickle"),
        ([f"raw/{index}.doc" for index in range(30)], "0.doc, 1.doc, 10.doc, 11.doc and 26 more."),
        (["train.csv", "test.csv"], "Move it there"),
        (["raw/a_train.csv", "raw/b_train.csv", "raw/test.csv"], "data.train"),
    ],
)
def test_unusable_files_never_cause_a_fallback_to_the_sample(file_names, expected_text):
    for row_count, name in enumerate(file_names, start=5):  # Identical files would count as one.
        write_csv(f"data/{name}", create_digit_rows(0, row_count))
    assert expected_text in run_cli_expecting_error(DataError, "prepare")


@pytest.mark.parametrize(
    "file_names", [("Train.CSV", "Test.CSV"), ("mnist_train.csv", "mnistTest.csv")]
)
def test_files_are_found_by_name_in_an_archive(file_names):
    with zipfile.ZipFile("data/raw/download.zip", "w") as archive:
        for name, row_count in zip(file_names, (50, 20), strict=True):
            add_digits_to_archive(archive, name, row_count)
    assert "50 training and 20 test" in run_stages("fetch", "prepare")


def test_swapped_labeled_files_are_rejected_unless_params_name_them():
    write_small_dataset()
    write_csv("data/raw/train.csv", create_digit_rows(0, 90))
    run_cli("fetch")
    assert "swapped" in run_cli_expecting_error(DataError, "prepare")
    set_params({"data.train": "train.csv", "data.test": "test.csv"})
    assert "90 training and 200 test" in run_cli("prepare")


@pytest.fixture
def mnist_mirror(monkeypatch):
    """Copy the sample's IDX files to mirror/, and expect their checksums instead of MNIST's."""
    shutil.copytree(mnist.SAMPLE_DIRECTORY, "mirror")
    for name in mnist.SHA256:
        content = gzip.decompress(Path(f"mirror/{name}.gz").read_bytes())
        monkeypatch.setitem(mnist.SHA256, name, hashlib.sha256(content).hexdigest())
    set_params({"data.source": "mnist"})


def test_each_mirror_is_tried(mnist_mirror, monkeypatch):
    handler_class = partial(http.server.SimpleHTTPRequestHandler, directory=".")
    with serve_http(handler_class) as url:
        monkeypatch.setattr(mnist, "MIRRORS", (f"{url}/missing", f"{url}/mirror/"))
        run_stages("fetch", "prepare")
    dataset = load_dataset()
    expected_pixels, _ = load_digits()
    assert dataset.schema.source == "mnist"
    assert dataset.images.tobytes() == expected_pixels.tobytes()


@pytest.mark.parametrize(
    ("content", "reason"),
    [(gzip.compress(b"other", mtime=0), "wrong checksum"), (b"<html>", "Not a gzip")],
)
def test_a_failed_download_writes_no_file(mnist_mirror, content, reason):
    set_params({"data.mirror": "mirror"})
    Path("mirror/t10k-labels-idx1-ubyte.gz").write_bytes(content)
    assert reason in run_cli_expecting_error(DataError, "fetch")
    assert not Path("derived").exists()


@pytest.mark.parametrize("train_param", [None, "sign_train.csv", "sign_train/sign_train.csv"])
def test_identical_copies_in_an_archive_count_as_one_file(train_param):
    with zipfile.ZipFile("data/raw/archive.zip", "w") as archive:
        for stem, row_count in (("sign_train", 50), ("sign_test", 20)):
            add_digits_to_archive(archive, f"{stem}.csv", row_count)
            add_digits_to_archive(archive, f"{stem}/{stem}.csv", row_count)
        archive.writestr("alphabet.png", "only an illustration")
    set_params({"data.train": train_param})
    assert "50 training and 20 test" in run_cli("prepare")


def test_data_train_selects_by_path_between_files_of_the_same_name():
    Path("data/raw/old").mkdir()
    write_csv("data/raw/old/train.csv", create_digit_rows(0, 40))
    write_csv("data/raw/train.csv", create_digit_rows(0, 50))
    assert "could both be the train file" in run_cli_expecting_error(DataError, "prepare")
    for path, row_count in (("train.csv", 50), ("old/train.csv", 40)):
        set_params({"data.train": path})
        assert f"{row_count} training images" in run_cli("prepare")


def test_a_broken_link_never_causes_a_fallback_to_the_sample(symlink_support):
    shutil.rmtree("data/raw")
    Path("data/raw").symlink_to("nowhere")
    assert f"{Path('data/raw')} is a link" in run_cli_expecting_error(DataError, "fetch")


@pytest.mark.parametrize(
    ("command", "source", "reason"),
    [("fetch", "mnsit", "no such directory"), ("watch", ".", "contains the workspace")],
)
def test_an_invalid_source_directory_is_rejected(command, source, reason):
    set_params({"data.source": source})
    output = run_cli_expecting_error(ConfigError, command, parameter="data.source")
    assert repr(source) in output
    assert reason in output


def test_a_symlink_cycle_is_followed_once(symlink_support):
    write_small_dataset()
    Path("data/raw/cycle").symlink_to(".")
    assert "900 training" in run_stages("watch", "prepare")


def write_manifest(source):
    Path("models").mkdir()
    Path("models/manifest.json").write_text(json.dumps({"data": {"source": source}}))


def write_dvc_lock(trained_source, fetched_source, prepared_source):
    """Write the dvc.lock of a full run, of which `fetch` and `prepare` may have been rerun."""

    def create_entries(source, *paths):
        digest = hashlib.md5(f"{source}\n".encode()).hexdigest()
        return [{"path": path, "md5": digest} for path in paths]

    locked_stages = {
        "fetch": {"outs": create_entries(fetched_source, "derived/source.txt")},
        "prepare": {
            "deps": create_entries(prepared_source, "derived/watched/data.txt"),
            "outs": create_entries(prepared_source, "derived/prepared"),
        },
    }
    if trained_source:
        locked_stages["train"] = {
            "deps": create_entries(trained_source, "derived/prepared"),
            "outs": create_entries(trained_source, "models"),
        }
        predict_deps = create_entries(trained_source, "derived/watched/data.txt", "models")
        locked_stages["predict"] = {"deps": predict_deps}
    content = yaml_io.dump_yaml({"schema": "2.0", "stages": locked_stages})
    Path("dvc.lock").write_bytes(content)


@pytest.mark.parametrize("command", ["watch", "fetch"])
@pytest.mark.parametrize("fixture_name", ["format-1", "format-2"])
def test_models_trained_on_other_data_prevent_the_fallback_to_the_sample(command, fixture_name):
    shutil.copytree(FIXTURE_DIRECTORY / fixture_name / "models", "models")
    output = run_cli_expecting_error(DataError, command, parameter="data.source")
    assert "models/ was trained on data/raw" in output
    assert not Path("derived").exists()


def test_the_sample_can_be_selected_explicitly():
    write_manifest("kaggle:digit-recognizer")
    output = run_cli_expecting_error(DataError, "watch", parameter="data.source")
    assert "data.source to sample" in output
    set_params({"data.source": "sample"})
    assert "bundled MNIST sample" in run_stages("watch", "fetch")


def test_models_trained_on_the_sample_allow_the_fallback():
    write_manifest("sample")
    run_cli("watch")
    assert Path("derived/watched/data.txt").read_text() == "sample\n"


@pytest.mark.parametrize("trained_source", [None, "sample", "data/raw"])
@pytest.mark.parametrize("fetched_source", ["sample", "data/raw"])
@pytest.mark.parametrize("prepared_source", ["sample", "data/raw"])
def test_only_the_trained_source_in_dvc_lock_decides_the_fallback(
    trained_source, fetched_source, prepared_source
):
    write_dvc_lock(trained_source, fetched_source, prepared_source)
    if trained_source == "data/raw":
        assert "dvc.lock" in run_cli_expecting_error(DataError, "watch", parameter="data.source")
    else:
        run_cli("watch")


def test_watch_rejects_a_source_with_data_that_was_not_pulled():
    write_csv("data/raw/train.csv", create_digit_rows(0, 50))
    Path("data/raw/test.csv.dvc").touch()
    output = run_cli_expecting_error(DataError, "watch")
    assert "data/raw/test.csv.dvc" in output
    assert "`dvc pull`" in output


def test_train_requires_a_plan_for_auto_params():
    write_csv("data/raw/train.csv", create_digit_rows(0, 50))
    run_cli("prepare")
    output = run_cli_expecting_error(ArtifactError, "train")
    assert "`pipeline plan`" in output
    assert "`dvc repro`" in output
    assert not Path("reports/plan.yaml").exists()
