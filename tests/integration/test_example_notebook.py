"""The notebook in examples/."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
from support import REPOSITORY_ROOT


@pytest.mark.parametrize("relative_path", ["digit-recognizer", "competitions/digit-recognizer"])
def test_the_notebook_finds_its_input_under_either_kaggle_path(relative_path):
    input_directory = Path("input", relative_path)
    input_directory.mkdir(parents=True)
    (input_directory / "train.csv").write_text("label,pixel0\n7,0\n")
    (input_directory / "test.csv").write_text("pixel0\n0\n")
    cells = json.loads((REPOSITORY_ROOT / "examples/competition.ipynb").read_text())["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    [fit_source] = [source for source in sources if ".fit(" in source]
    variables = {}
    with patch("pipeline.EnsembleClassifier.fit"):
        exec(fit_source.replace("/kaggle/input", "input"), variables)
    assert variables["y"].tolist() == [7]


@pytest.mark.slow
def test_the_example_notebook_runs(single_worker):
    import example  # It needs Jupyter, which `make test` does not install.

    cells = json.loads(example.NOTEBOOK_PATH.read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    example.run_notebook(install=False)
