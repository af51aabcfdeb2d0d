"""Runs the example notebook on a slice of the sample, in the working directory.

As a script it also runs the notebook's install cell, so it must not import `pipeline`.
"""

import gzip
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd

REPOSITORY_ROOT = Path(__file__).parents[1]
NOTEBOOK_PATH = REPOSITORY_ROOT / "examples/competition.ipynb"
# The kernel or the user may have imported these before the install cell runs.
PRELOAD_CELL = "import matplotlib.pyplot, pandas, psutil, pyarrow, sklearn.linear_model"
IMAGE_HEADER_BYTES, LABEL_HEADER_BYTES = 16, 8  # of IDX files
TRAIN_ROW_COUNT, TEST_ROW_COUNT = 300, 100


def run_notebook(install):
    """Execute the notebook and check its outputs. With `install`, its %pip cell runs too."""
    input_root = Path("input").resolve()
    input_directory = input_root / "competitions/digit-recognizer"
    test_labels = _write_competition_files(input_directory)
    notebook = _load_notebook(input_root, install)
    nbclient.execute(notebook)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    html_outputs = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert any("out-of-fold training rows" in html for html in html_outputs)
    for path in ("submission.csv", "workspace/submissions/submission.csv"):
        assert Path(path).exists(), [cell.get("outputs") for cell in notebook.cells[-3:]]
        accuracy = np.mean(pd.read_csv(path)["Label"] == test_labels)
        assert accuracy > 0.7, path
    assert len(list(input_directory.iterdir())) == 3


def _load_notebook(input_root, install):
    """Return the notebook with local paths and a small ensemble."""
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if install or "%pip" not in cell.source]
    replacements = {
        "/kaggle/input/pixel-pipeline": REPOSITORY_ROOT.as_posix(),
        "/kaggle/input": input_root.as_posix(),
        "EnsembleClassifier()": "EnsembleClassifier(size=1, params={'train.budget': 8})",
    }
    for cell in notebook.cells:
        for old, new in replacements.items():
            cell.source = cell.source.replace(old, new)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(PRELOAD_CELL))
    return notebook


def _read_sample_file(name, header_bytes):
    content = gzip.decompress((REPOSITORY_ROOT / "pipeline/data/sample" / name).read_bytes())
    return np.frombuffer(content, "uint8", offset=header_bytes)


def _write_competition_files(directory):
    """Write Digit Recognizer's three files, read-only, and return the test labels."""
    pixels = _read_sample_file("train-images-idx3-ubyte.gz", IMAGE_HEADER_BYTES).reshape(-1, 784)
    labels = _read_sample_file("train-labels-idx1-ubyte.gz", LABEL_HEADER_BYTES)
    row_count = TRAIN_ROW_COUNT + TEST_ROW_COUNT
    frame = pd.DataFrame(pixels[:row_count]).add_prefix("pixel")
    frame.insert(0, "label", labels[:row_count])
    tables = {
        "train.csv": frame[:TRAIN_ROW_COUNT],
        "test.csv": frame[TRAIN_ROW_COUNT:].drop(columns="label"),
        "sample_submission.csv": pd.DataFrame(
            {"ImageId": range(1, TEST_ROW_COUNT + 1), "Label": 0}
        ),
    }
    directory.mkdir(parents=True)
    for name, table in tables.items():
        table.to_csv(directory / name, index=False)
        (directory / name).chmod(0o444)
    return labels[TRAIN_ROW_COUNT:row_count]


if __name__ == "__main__":
    run_notebook(install=True)
    print("The notebook ran.")
