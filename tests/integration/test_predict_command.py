"""`pipeline predict`: the submission's content, the output paths and the sample submission."""

import csv
import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    load_digits,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    set_params,
    write_csv,
)

from pipeline.ensemble import predictor
from pipeline.errors import ArtifactError, ConfigError, DataError, OutputError, SubmissionError
from pipeline.parallel import worker_group

pytestmark = pytest.mark.usefixtures("trained_workspace")
SAMPLE_PATH = Path("data/raw/sample_submission.csv")


def read_predictions(path=SUBMISSION_PATH):
    return [prediction for _, prediction in read_csv(path)[1:]]


def read_probabilities(path):
    return np.array([row[1:] for row in read_csv(path)[1:]], float)


def create_test_rows(ids, id_name="id"):
    """Return the workspace's test images with an id column and without labels."""
    rows = create_digit_rows(900, 1100, has_labels=False)
    return [[row_id, *row] for row_id, row in zip([id_name, *ids], rows, strict=True)]


def write_sample(header, fields, **dialect):
    """Write a sample submission with the ids 0 to 199, and `fields` in every row."""
    rows = [[row_id, *fields] for row_id in range(200)]
    write_csv(SAMPLE_PATH, [header, *rows], **dialect)


def read_stage_outputs():
    paths = Path("submissions").glob("submission.*")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def test_submission_has_kaggle_format_and_is_accurate():
    header, *rows = read_csv(SUBMISSION_PATH)
    assert header == ["ImageId", "Label"]
    assert [row_id for row_id, _ in rows] == [str(number) for number in range(1, 201)]
    _, labels = load_digits()
    predicted_labels = np.array(read_predictions(), int)
    assert np.mean(predicted_labels == labels[900:1100]) > 0.85
    assert "is valid" in run_cli("validate", SUBMISSION_PATH)


def test_record_lists_members_training_set_and_params():
    record = json.loads(Path("submissions/submission.record.json").read_text())
    assert [member["seed"] for member in record["members"]] == [0, 1, 2]
    assert record["train"]["rows"] == 900
    assert record["params"]["train"]["epochs"] == 2


def test_smaller_ensemble_is_predicted_from_cache_into_separate_file(
    isolated_worker_pool, monkeypatch
):
    monkeypatch.setattr(worker_group, "WorkerProcess", None)  # Starting a worker would fail.
    original_content = SUBMISSION_PATH.read_bytes()
    run_cli("predict", "--ensemble", 1)
    assert read_predictions("submissions/submission-1.csv") != read_predictions()
    assert SUBMISSION_PATH.read_bytes() == original_content


def test_more_members_than_trained_are_rejected():
    output = run_cli_expecting_error(
        ConfigError, "predict", "--ensemble", 20, parameter="ensemble.size"
    )
    [line] = output.splitlines()
    for expected_text in ("3 members", "ensemble.size to 20", "dvc repro"):
        assert expected_text in line


def test_model_directory_alone_predicts_input_file(monkeypatch):
    expected_labels = read_predictions()
    shutil.copytree("models", "standalone/models")
    monkeypatch.chdir("standalone")
    monkeypatch.setattr(predictor, "MAX_CHUNK_BYTES", 50_000)
    ids = ["007", "1e3", "=1+1", "a,b", *map(str, range(1000, 1196))]
    write_csv("new.csv", create_test_rows(ids))

    run_cli("predict", "--input", "new.csv", "--probabilities", "probabilities.csv")

    expected_rows = [list(row) for row in zip(ids, expected_labels, strict=True)]
    assert read_csv("submissions/new-3.csv")[1:] == expected_rows
    header, *rows = read_csv("probabilities.csv")
    assert header[1:] == list("0123456789")
    assert rows[2][0] == "'=1+1"
    probabilities = read_probabilities("probabilities.csv")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert probabilities.argmax(axis=1).astype(str).tolist() == expected_labels


def test_predictions_for_training_images_are_reported_as_in_sample():
    assert "in-sample" not in run_cli("predict")
    assert "900 of these 900 images" in run_cli("predict", "--input", "data/raw/train.csv")


def test_sample_submission_determines_header_and_row_order():
    expected_labels = read_predictions()
    write_sample(["id", "label"], [0], lineterminator="\r\n")
    run_cli("predict")
    expected_rows = [[str(row_id), label] for row_id, label in enumerate(expected_labels)]
    assert read_csv(SUBMISSION_PATH) == [["id", "label"], *expected_rows]

    write_csv("data/raw/test.csv", create_test_rows(range(199, -1, -1)))
    run_cli("predict")
    assert read_predictions() == expected_labels[::-1]


def test_sample_submission_that_does_not_match_test_rows_is_rejected():
    write_csv("data/raw/test.csv", create_test_rows(range(1, 201)))
    write_sample(["id", "label"], [0], lineterminator="\r\n")
    output = run_cli_expecting_error(DataError, "prepare")
    for expected_text in ("line 2", "id '0'", "data/raw/test.csv"):
        assert expected_text in output

    write_csv(SAMPLE_PATH, [["id", "label"], [1, 0]])
    output = run_cli_expecting_error(DataError, "predict")
    for expected_text in ("1 row", "data/raw/test.csv", "200"):
        assert expected_text in output


@pytest.mark.parametrize(
    "csv_options",
    [
        {},
        {"index_label": False, "quoting": csv.QUOTE_NONNUMERIC},
        {"index_label": "Unnamed: 0"},
        {"index": False, "sep": ";", "encoding": "utf-8-sig"},
    ],
)
def test_sample_submission_ids_do_not_depend_on_csv_dialect(csv_options):
    sample = pd.DataFrame({"id": np.arange(500.0, 700), "label": 0})
    sample.to_csv(SAMPLE_PATH, **csv_options)
    run_cli("predict")
    first_column = [row[0] for row in read_csv(SUBMISSION_PATH)]
    assert first_column == ["id", *map(str, range(500, 700))]


@pytest.mark.parametrize("prefix", ["", "Class_", "c"])
def test_class_columns_in_any_order_get_calibrated_probabilities(prefix):
    class_order = [3, 1, 4, 5, 9, 2, 6, 8, 7, 0]
    header = ["id", *(f"{prefix}{class_index}" for class_index in class_order)]
    write_sample(header, [0.1] * 10)

    run_cli("predict", "--probabilities", "probabilities.csv")

    assert read_csv(SUBMISSION_PATH)[0] == header
    calibrated = read_probabilities("probabilities.csv")
    np.testing.assert_array_equal(read_probabilities(SUBMISSION_PATH), calibrated[:, class_order])
    assert "is valid" in run_cli("validate", SUBMISSION_PATH)
    for field, expected_text in (("1.5", "'1.5'"), ("nan", "'nan'"), ("1", "sum to")):
        rows = read_csv(SUBMISSION_PATH)
        rows[3][1:3] = field, field
        write_csv("other.csv", rows)
        output = run_cli_expecting_error(SubmissionError, "validate", "other.csv")
        assert "line 4" in output
        assert expected_text in output


@pytest.mark.parametrize(
    ("classes", "column_name"),
    [("01", "has_loop"), (("plain", "loop"), "is_loop"), (("no", "yes"), "p")],
)
def test_single_probability_column_gets_positive_class(classes, column_name):
    header, *rows = create_digit_rows(0, 900)
    binary_rows = [[classes[label == 0], *pixels] for label, *pixels in rows]
    write_csv("data/raw/train.csv", [header, *binary_rows])
    write_csv("data/raw/test.csv", create_test_rows(range(200)))
    write_sample(["id", column_name], [0.5])
    set_params({"ensemble.size": 1})

    run_stages("prepare", "train", "predict")

    probabilities = np.array(read_predictions(), float)
    _, labels = load_digits()
    is_positive = labels[900:1100] == 0
    assert np.mean((probabilities > 0.5) == is_positive) > 0.95
    assert len(set(probabilities)) > 100
    rounded_rows = enumerate(probabilities.round().astype(int))
    write_csv("rounded.csv", [["id", column_name], *rounded_rows])
    assert "only 0 and 1" in run_cli_expecting_error(SubmissionError, "validate", "rounded.csv")


@pytest.mark.parametrize(
    ("header", "fields", "expected_text"),
    [(["id", "p"], [0.5], "are 10 classes"), (["id", "oak", "elm"], [0, 0], "elm, oak")],
)
def test_sample_submission_that_does_not_match_classes_is_rejected_before_training(
    header, fields, expected_text
):
    write_sample(header, fields)
    assert expected_text in run_cli_expecting_error(DataError, "prepare")


def test_header_has_input_column_names_without_sample_submission():
    header, *rows = create_digit_rows(0, 900)
    write_csv("data/raw/train.csv", [["Character", *header[1:]], *rows])
    write_csv("data/raw/test.csv", create_test_rows(range(200), id_name="row_id"))
    run_stages("prepare", "train", "predict")
    assert read_csv(SUBMISSION_PATH)[0] == ["row_id", "Character"]


@pytest.mark.parametrize(
    "options",
    [
        ["--output", "data/raw/train.csv"],
        ["--probabilities", "data/raw/train.csv"],
        ["--output", "params.yaml"],
        ["--input", "user.csv", "--output", "user.csv"],
        ["--output", "user.csv", "--probabilities", "user.csv"],
        ["--output", "user.csv"],
        ["--output", "outside/train.csv"],
        ["--output", "data/user.csv"],
        ["--probabilities", "submissions/submission.csv"],
        ["--ensemble", "1", "--probabilities", "submissions/submission.csv"],
    ],
)
def test_output_never_overwrites_input(symlink_support, options):
    write_csv("user.csv", create_digit_rows(0, 5))
    write_csv("data/user.csv", create_digit_rows(0, 5))
    Path("outside").mkdir()
    Path("data/raw/train.csv").rename("outside/train.csv")
    Path("data/raw/train.csv").symlink_to("../../outside/train.csv")
    output_path = Path(options[-1])
    original_content = output_path.read_bytes()
    run_cli_expecting_error(OutputError, "predict", *options)
    assert output_path.read_bytes() == original_content


def test_only_unmodified_output_of_same_type_is_overwritten():
    def assert_not_overwritten(file_name, *arguments):
        assert f"overwrite {file_name}" in run_cli_expecting_error(OutputError, *arguments)

    for _ in range(2):
        run_cli("predict", "--output", "a.csv", "--probabilities", "probabilities.csv")
        run_cli("inspect", "--output", "a.png")
    assert_not_overwritten("probabilities.csv", "predict", "--output", "probabilities.csv")
    assert_not_overwritten("a.csv", "predict", "--probabilities", "a.csv")

    write_csv("a.csv", [*read_csv("a.csv"), ["user", "edit"]])
    assert_not_overwritten("a.csv", "predict", "--output", "a.csv")

    Path("b.record.json").write_text("not a record")
    assert_not_overwritten("b.record.json", "predict", "--output", "b.csv")

    Image.new("L", (8, 8)).save("a.png")
    assert_not_overwritten("a.png", "inspect", "--output", "a.png")


def test_write_error_names_submission_path_and_keeps_previous_file(monkeypatch):
    def raise_disk_full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    original_outputs = read_stage_outputs()
    monkeypatch.setattr(csv, "writer", raise_disk_full)
    assert str(SUBMISSION_PATH) in run_cli_expecting_error(OutputError, "predict")
    assert read_stage_outputs() == original_outputs


def test_each_input_gets_distinct_output_name():
    Path("other").mkdir()
    cases = [
        ("b.v1.csv", "b.v1-3", 2),
        ("b.v2.csv", "b.v2-3", 3),
        ("other/b.v1.csv", "b.v1-3-2", 4),
    ]
    for input_path, _, row_count in cases * 2:
        write_csv(input_path, create_digit_rows(0, row_count))
        run_cli("predict", "--input", input_path)
    for _, output_stem, row_count in cases:
        assert len(read_predictions(f"submissions/{output_stem}.csv")) == row_count


@pytest.mark.parametrize(
    ("options", "expected_name"),
    [
        (["--raw"], "submission-3-raw.csv"),
        (["--as-is"], "submission-3-as-is.csv"),
        (["--ensemble", 2, "--raw", "--as-is"], "submission-2-raw-as-is.csv"),
        (["--input", "data/raw/test.csv", "--as-is"], "test-3.csv"),
    ],
)
def test_options_that_can_change_content_never_overwrite_stage_outputs(options, expected_name):
    original_outputs = read_stage_outputs()
    run_cli("predict", *options)
    assert "is valid" in run_cli("validate", f"submissions/{expected_name}")

    same_record_path = SUBMISSION_PATH.with_suffix(".CSV")
    for output_option in (
        ["--output", SUBMISSION_PATH],
        ["--output", SUBMISSION_PATH.resolve()],
        ["--output", same_record_path],
        ["--probabilities", same_record_path],
    ):
        assert "in use" in run_cli_expecting_error(OutputError, "predict", *options, *output_option)
    assert read_stage_outputs() == original_outputs


@pytest.mark.parametrize(
    ("class_names", "train_start", "validation_error_text"),
    [("abcdefghij", 0, "line 2"), ("0123456789", 2000, "--input")],
    ids=["other-classes", "other-images"],
)
def test_ensemble_trained_on_other_data_is_rejected(
    class_names, train_start, validation_error_text
):
    original_content = SUBMISSION_PATH.read_bytes()
    for split, start, row_count in (("train", train_start, 900), ("test", 3000, 200)):
        header, *rows = create_digit_rows(start, start + row_count)
        renamed_rows = [[class_names[label], *pixels] for label, *pixels in rows]
        write_csv(f"data/raw/{split}.csv", [header, *renamed_rows])

    for command in (["predict"], ["evaluate"], ["inspect"], ["inspect", "--train"]):
        assert "digest" in run_cli_expecting_error(ArtifactError, *command)
    output = run_cli_expecting_error(SubmissionError, "validate", SUBMISSION_PATH)
    assert validation_error_text in output
    assert "is valid" not in output
    assert SUBMISSION_PATH.read_bytes() == original_content

    write_csv("new.csv", create_digit_rows(0, 5))
    assert "trained on data/raw" in run_cli("predict", "--input", "new.csv")


def test_commands_run_from_subdirectory_without_writable_cache(monkeypatch):
    expected_labels = read_predictions()
    shutil.rmtree(".store")
    Path(".store").write_text("As on a read-only disk, nothing can be written below this path.")
    monkeypatch.chdir("studies")
    run_cli("predict", "--output", "output.csv")
    assert read_predictions("output.csv") == expected_labels
    assert "is valid" in run_cli("validate", "output.csv")
