"""The commands of docs/tutorial.md, on a small download in Digit Recognizer's layout."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from support import REPOSITORY_ROOT, create_digit_rows, read_csv, write_csv

TIMEOUT_SECONDS = 900


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("git") and shutil.which("bash")), reason="needs git and bash")
def test_tutorial_commands_write_two_submissions_and_push_them(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path(".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    sample_rows = [["ImageId", "Label"], *([number, 0] for number in range(1, 101))]
    Path("Downloads").mkdir()
    with zipfile.ZipFile("Downloads/digit-recognizer.zip", "w") as archive:
        archive.write(write_csv("train.csv", create_digit_rows(0, 300)))
        archive.write(write_csv("test.csv", create_digit_rows(300, 400, has_labels=False)))
        archive.write(write_csv("sample_submission.csv", sample_rows))
    # The `console` blocks install the package or upload to Kaggle.
    tutorial = (REPOSITORY_ROOT / "docs/tutorial.md").read_text("utf-8")
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", tutorial))

    result = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"Experiment.*oof_log_loss", result.stdout)
    assert len(list(Path("digits/models").glob("*.keras"))) == 10
    for name in ("first", "submission", "blend"):
        assert len(read_csv(f"digits/submissions/{name}.csv")) == len(sample_rows)
    pushed_contents = {p.read_bytes() for p in Path("dvc-storage").rglob("*") if p.is_file()}
    assert Path("Downloads/digit-recognizer.zip").read_bytes() in pushed_contents
    assert Path("digits/submissions/submission.csv").read_bytes() in pushed_contents
