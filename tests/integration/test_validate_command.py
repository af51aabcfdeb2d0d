"""`pipeline validate` rejects malformed submissions, and accepts whatever `predict` writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    load_digits,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    write_csv,
)

from pipeline.errors import DataError, SubmissionError

pytestmark = pytest.mark.usefixtures("trained_workspace")


def assert_valid(*arguments):
    assert "is valid" in run_cli("validate", *arguments)


def write_test_images(directory):
    """Write digits of twice the training images' size, which `predict` crops and resizes."""
    Path(directory).mkdir()
    images, _ = load_digits()
    for index, pixels in enumerate(images[900:906]):
        pil_image = Image.fromarray(pixels.reshape(28, 28)).resize((56, 56))
        pil_image.save(f"{directory}/{index}.png")


def create_probability_rows(probabilities):
    """Return a submission that has the same 10 `probabilities` in every row."""
    rows = [[row_id, *probabilities] for row_id in range(200)]
    return [["id", *range(10)], *rows]


@pytest.mark.parametrize(
    ("line_number", "row", "expected_texts"),
    [
        (1, ["ImageID", "Label"], ["line 1:", "'ImageId,Label'"]),
        (3, ["2", "7.0"], ["line 3:", "label '7.0'"]),
        (3, ["2", " 7"], ["line 3:", "label ' 7'"]),
        (3, ["1", "7"], ["line 3:", "duplicate id '1'"]),
        (3, ["0", "7"], ["line 3:", "unknown id '0'"]),
        (3, ["2", "7", "x"], ["line 3:", "2 fields"]),
        (3, [], ["200 rows", "199"]),
    ],
)
def test_error_names_location_and_value(line_number, row, expected_texts):
    rows = read_csv(SUBMISSION_PATH)
    rows[line_number - 1] = row
    write_csv("other.csv", rows)
    output = run_cli_expecting_error(SubmissionError, "validate", "other.csv")
    for expected_text in expected_texts:
        assert expected_text in output


def test_rows_in_any_order_are_valid_without_model_directory():
    header, *rows = read_csv(SUBMISSION_PATH)
    shutil.rmtree("models")
    write_csv("other.csv", [header, *reversed(rows)])
    assert_valid("other.csv")
    assert "missing.csv" in run_cli_expecting_error(DataError, "validate", "missing.csv")


@pytest.mark.parametrize("has_file_digest", [True, False], ids=["current", "release-0.3.0"])
@pytest.mark.parametrize(
    "options", [[], ["--as-is"], ["--input", "images"], ["--input", "images", "--as-is"]], ids=str
)
def test_predictions_for_resized_image_files_are_valid_until_images_change(
    options, has_file_digest
):
    Path("data/raw/test.csv").unlink()
    write_test_images("data/raw/test")
    write_test_images("images")
    run_cli("predict", "--output", "output.csv", *options)
    if not has_file_digest:
        record_path = Path("output.record.json")
        record = json.loads(record_path.read_text())
        del record["test"]["file_digest"]
        record_path.write_text(json.dumps(record))
    assert_valid("output.csv")

    shutil.rmtree("models")
    assert_valid("output.csv")
    assert_valid("output.csv", "--input", "images")

    for directory in ("data/raw/test", "images"):
        shutil.copy(f"{directory}/0.png", f"{directory}/1.png")
    run_cli_expecting_error(SubmissionError, "validate", "output.csv", parameter="--input")


def test_submission_stays_valid_after_new_training_data_changes_preprocessing():
    Path("data/raw/test.csv").unlink()
    write_test_images("data/raw/test")
    run_cli("predict")
    header, *rows = create_digit_rows(0, 900)
    dimmed_rows = [[label, *(value // 4 for value in pixels)] for label, *pixels in rows]
    write_csv("data/raw/train.csv", [header, *dimmed_rows])
    assert_valid(SUBMISSION_PATH)


def test_predictions_for_another_pixel_scale_are_valid():
    header, *rows = create_digit_rows(900, 1100, has_labels=False)
    scaled_rows = [[value * 4 for value in row] for row in rows]
    write_csv("data/raw/test.csv", [header, *scaled_rows])
    assert "--as-is" in run_cli_expecting_error(DataError, "predict")
    run_cli("predict", "--as-is", "--output", "output.csv")
    assert_valid("output.csv")


def test_expected_header_comes_from_manifest_as_in_predict():
    header, *rows = create_digit_rows(0, 900)
    write_csv("data/raw/train.csv", [["Character", *header[1:]], *rows])
    run_cli("predict")
    assert_valid(SUBMISSION_PATH)


@pytest.mark.parametrize(
    ("zero", "one"), [("0", "1"), ("0.0", "1.0"), ("-0", "1.000"), ("0e5", "1e0"), (".0", "+1")]
)
def test_probabilities_of_only_0_and_1_are_rejected_in_any_notation(zero, one):
    write_csv("data/raw/sample_submission.csv", create_probability_rows([0.1] * 10))
    rows = create_probability_rows([one, *[zero] * 9])
    write_csv("other.csv", rows)
    assert "only 0 and 1" in run_cli_expecting_error(SubmissionError, "validate", "other.csv")

    rows[-1][1:3] = 0.5, 0.5
    write_csv("other.csv", rows)
    assert_valid("other.csv")


def test_saturated_probabilities_are_valid_after_predict_and_blend(monkeypatch):
    def convert_to_one_hot(probabilities, temperature):
        return np.eye(10)[probabilities.argmax(axis=1)]

    write_csv("data/raw/sample_submission.csv", create_probability_rows([0.1] * 10))
    predicted_labels = [int(label) for _, label in read_csv(SUBMISSION_PATH)[1:]]
    expected = np.eye(10)[predicted_labels]
    monkeypatch.setattr("pipeline.commands.predict.apply_temperature", convert_to_one_hot)

    run_cli("predict")
    run_cli("blend", SUBMISSION_PATH, SUBMISSION_PATH)

    for path in (SUBMISSION_PATH, "submissions/blend.csv"):
        assert_valid(path)
        probabilities = np.array(read_csv(path)[1:], float)[:, 1:]
        np.testing.assert_allclose(probabilities, expected, atol=1e-7)
