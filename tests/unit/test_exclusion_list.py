"""Reading the file that `data.exclude` names, in the forms that users save it."""

import json
from pathlib import Path

import pytest
from support import create_digit_rows, run_cli, run_cli_expecting_error, set_params, write_csv

from pipeline.errors import DataError

EXCLUSION_PATH = Path("exclude.csv")


@pytest.fixture(autouse=True)
def training_set(workspace):
    """Write 40 rows with the labels x and y and the ids img0, img1, …; id 7 starts with `=`."""
    header, *images = create_digit_rows(0, 40, has_labels=False)
    rows = []
    for index, pixels in enumerate(images):
        row_id = "=img7" if index == 7 else f"img{index}"
        rows.append([row_id, "xy"[index % 2], *pixels])
    write_csv("data/raw/train.csv", [["id", "label", *header], *rows])
    set_params({"data.exclude": str(EXCLUSION_PATH)})


@pytest.mark.parametrize(
    ("content", "expected_indices"),
    [
        (b"id\nimg3\n=img7\n", [3, 7]),
        (b"\xef\xbb\xbfline;index;id;label\r\n9;7;'=img7;y\r\n", [7]),
        (b"index\n0\n5.0\n5\n", [0, 5]),
        (b"Line\n2\n", [0]),
        (b"line,index,id,label\n", []),
    ],
)
def test_rows_are_selected_by_id_index_or_line(content, expected_indices):
    EXCLUSION_PATH.write_bytes(content)
    run_cli("prepare")
    schema = json.loads(Path("derived/prepared/schema.json").read_text())
    assert schema["excluded"] == expected_indices


@pytest.mark.parametrize(
    ("content", "location", "expected_text"),
    [
        (b"3\n7\n", "line 1:", "header"),
        (b"id\nimg99\n", "line 2:", "no such row"),
        (b"index,label\n0,y\n", "line 2:", "'y'"),
    ],
)
def test_invalid_list_is_rejected(content, location, expected_text):
    EXCLUSION_PATH.write_bytes(content)
    output = run_cli_expecting_error(DataError, "prepare")
    assert location in output
    assert expected_text in output


def test_missing_list_is_rejected():
    output = run_cli_expecting_error(DataError, "prepare")
    assert "data.exclude" in output
    assert str(EXCLUSION_PATH) in output
