"""`pipeline inspect`: selecting rows, and what it prints and plots."""

import pytest
from PIL import Image
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    load_digits,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_shell,
    write_csv,
)

from pipeline.errors import ConfigError

pytestmark = pytest.mark.usefixtures("trained_workspace")


def read_figure_height():
    with Image.open("reports/inspect.png") as pil_image:
        return pil_image.height


def test_label_selects_grid_and_id_selects_single_image():
    test_labels = load_digits()[1][900:1100].tolist()
    output = run_cli("inspect", "--label", 7)
    assert f"{test_labels.count(7)} rows of data/raw/test.csv" in output
    grid_height = read_figure_height()

    output = run_cli("inspect", "--id", 5, "--member", 2)
    first_table_row = output.splitlines()[4]
    index, row_id, line_number, label, predicted_label, *_ = first_table_row.split()
    assert (index, row_id, line_number) == ("4", "5", "6")
    assert label == str(test_labels[4])
    assert [row_id, predicted_label] == read_csv(SUBMISSION_PATH)[5]
    for row_name in ("ensemble  ", "member 0", "member 2"):
        assert row_name in output
    assert read_figure_height() > grid_height


def test_training_rows_have_out_of_fold_predictions():
    assert "out-of-fold" in run_cli("inspect", "--train", "-i", 1, "-i", 2)


@pytest.mark.parametrize(
    ("option", "value", "expected_text"),
    [("--index", 200, "199"), ("--id", "x", "'x'"), ("--label", "x", "'x'"), ("--member", 3, "2")],
)
def test_selection_that_does_not_exist_is_rejected(option, value, expected_text):
    output = run_cli_expecting_error(ConfigError, "inspect", option, value, parameter=option)
    assert expected_text in output


def test_non_ascii_labels_are_escaped_on_ascii_terminal(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    header, *rows = create_digit_rows(0, 2)
    relabeled_rows = [["caf\xe9", *pixels] for _, *pixels in rows]
    write_csv("new.csv", [header, *relabeled_rows])
    assert "caf\\xe9" in run_shell("python -m pipeline inspect --input new.csv")
