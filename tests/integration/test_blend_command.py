"""`pipeline blend`, and the archived probabilities that it reads."""

import json
import os
import shutil
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from dulwich import porcelain
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_shell,
    run_stages,
    set_params,
    write_csv,
    write_small_dataset,
)

from pipeline import files
from pipeline.errors import OutputError, SubmissionError
from pipeline.network import runtime
from pipeline.submission import provenance
from pipeline.submission.probabilities import find_entries

BLEND_PATH = Path("submissions/blend.csv")
STAGE_OUTPUT_PATH = Path("submissions/submission.probabilities.npz")
ARCHIVE_DIRECTORY = Path("submissions/.probabilities")


def read_values(path):
    """Return a CSV file's numbers, without the header and the id column."""
    return np.array(read_csv(path)[1:], float)[:, 1:]


def read_archive():
    return {path.name: path.read_bytes() for path in ARCHIVE_DIRECTORY.iterdir()}


def load_entry(csv_path):
    [entry] = find_entries(Path(csv_path), STAGE_OUTPUT_PATH, ARCHIVE_DIRECTORY)
    return entry


def test_blend_averages_probabilities_of_copied_submissions(trained_workspace):
    run_cli("predict", "--probabilities", "a-probabilities.csv")
    run_cli("evaluate")
    shutil.copy(SUBMISSION_PATH, "a.csv")
    oof_accuracy = json.loads(Path("reports/metrics.json").read_text())["oof_accuracy"]
    set_params({"ensemble.seed": 50})
    run_cli("train")
    run_cli("predict", "--output", "b.csv", "--probabilities", "b-probabilities.csv")
    run_cli("predict", "--ensemble", 1)
    run_cli("predict", "--input", "data/raw/train.csv")
    for directory in ("models", ".store"):
        shutil.rmtree(directory)

    output = run_cli("blend", "a.csv", "b.csv")
    for expected_text in ("same 900 out-of-fold", f"{oof_accuracy:.2%}", "noise", "are equal"):
        assert expected_text in output
    probability_sums = read_values("a-probabilities.csv") + read_values("b-probabilities.csv")
    assert read_values(BLEND_PATH)[:, 0].tolist() == probability_sums.argmax(axis=1).tolist()
    assert read_csv(BLEND_PATH) != read_csv("a.csv")
    assert read_csv(BLEND_PATH) != read_csv("b.csv")
    assert "is valid" in run_cli("validate", BLEND_PATH)

    # A blend can be an input, but not of the command that overwrites it.
    input_paths = BLEND_PATH, "submissions/submission-1.csv"
    assert "same 300 out-of-fold" in run_cli("blend", *input_paths, "--output", "second.csv")
    assert "in use" in run_cli_expecting_error(OutputError, "blend", *input_paths)

    output = run_cli_expecting_error(SubmissionError, "blend", "a.csv", "submissions/train-3.csv")
    assert "test images" in output

    write_csv("data/raw/train.csv", create_digit_rows(0, 800))
    run_cli("prepare")
    assert "Cannot score the blend" in run_cli("blend", "a.csv", "b.csv")


def test_single_input_is_rejected(trained_workspace):
    assert "got 1" in run_cli_expecting_error(SubmissionError, "blend", SUBMISSION_PATH)


def test_edited_submission_is_rejected(trained_workspace):
    write_csv("edited.csv", read_csv(SUBMISSION_PATH)[:-1])
    output = run_cli_expecting_error(SubmissionError, "blend", SUBMISSION_PATH, "edited.csv")
    assert "probabilities for edited.csv" in output


def test_blend_cannot_overwrite_stage_record(trained_workspace):
    shutil.copy(SUBMISSION_PATH, "copy.csv")
    same_record_path = SUBMISSION_PATH.with_suffix(".CSV")
    output = run_cli_expecting_error(
        OutputError, "blend", "copy.csv", "copy.csv", "--output", same_record_path
    )
    assert "in use" in output


def test_probability_submissions_are_blended_as_written(trained_workspace):
    sample_rows = [[row_id, *[0.1] * 10] for row_id in range(200)]
    write_csv("data/raw/sample_submission.csv", [["id", *range(10)], *sample_rows])
    run_cli("predict")
    run_cli("predict", "--raw")
    input_paths = SUBMISSION_PATH, "submissions/submission-3-raw.csv"
    calibrated, uncalibrated = map(read_values, input_paths)
    assert np.abs(calibrated - uncalibrated).max() > 0.01

    run_cli("blend", *input_paths)

    np.testing.assert_allclose(read_values(BLEND_PATH), (calibrated + uncalibrated) / 2, atol=1e-6)


@pytest.mark.parametrize("has_labels", [True, False])
def test_archived_probabilities_do_not_depend_on_options_or_earlier_runs(
    trained_workspace, monkeypatch, has_labels
):
    monkeypatch.setattr(runtime, "get_cpu_precision", lambda backend: "bfloat16")
    write_csv("data/raw/test.csv", create_digit_rows(2000, 2060, has_labels))
    shutil.rmtree(ARCHIVE_DIRECTORY)
    STAGE_OUTPUT_PATH.unlink(missing_ok=True)
    run_cli("predict")
    expected = read_archive()
    for options in (["--raw"], ["--ensemble", 3], ["--probabilities", "p.csv"], ["--as-is"], []):
        shutil.rmtree(ARCHIVE_DIRECTORY)
        run_cli("predict", *options)
        assert read_archive() == expected, options
    assert list(expected.values()) == [STAGE_OUTPUT_PATH.read_bytes()]


def test_identical_csv_files_are_resolved_by_record_or_content_not_by_mtime(trained_workspace):
    entry = load_entry(SUBMISSION_PATH)
    smaller_record = entry.record.model_copy(update={"members": entry.record.members[:1]})
    other_probabilities = np.roll(entry.test_probabilities, 1, axis=1)
    other_entry = replace(entry, record=smaller_record, test_probabilities=other_probabilities)
    other_entry.add_to_archive(ARCHIVE_DIRECTORY)
    shutil.copy(SUBMISSION_PATH, "copy.csv")
    archived_paths = sorted(ARCHIVE_DIRECTORY.iterdir())
    for timestamp, path in enumerate(archived_paths * 2, start=2_000_000_000):
        os.utime(path, (timestamp, timestamp))
        output = run_cli("blend", "copy.csv", SUBMISSION_PATH)
        for expected_text in ("identical", "with 3 members", "copy.record.json"):
            assert expected_text in output
        assert read_csv(BLEND_PATH) == read_csv(SUBMISSION_PATH)

    provenance.write_record(Path("copy.csv"), smaller_record)
    assert "identical" not in run_cli("blend", "copy.csv", SUBMISSION_PATH)
    assert load_entry("copy.csv").record == smaller_record


def test_entries_and_records_of_release_0_3_0_can_be_blended(trained_workspace):
    entry = load_entry(SUBMISSION_PATH)
    legacy_record = entry.record.model_dump()
    del legacy_record["test"]["file_digest"]
    files.write_json(provenance.get_record_path(SUBMISSION_PATH), legacy_record)
    legacy_template = asdict(entry.template)
    legacy_template["shares"] = legacy_template.pop("probability_class_indices")
    legacy_template["rows"] = legacy_template.pop("row_indices")
    del legacy_template["labels"]
    metadata = json.dumps([legacy_record, legacy_template, entry.metric_name]).encode()
    STAGE_OUTPUT_PATH.unlink()
    shutil.rmtree(ARCHIVE_DIRECTORY)
    ARCHIVE_DIRECTORY.mkdir()
    np.savez(
        ARCHIVE_DIRECTORY / f"{entry.record.sha256[:16]}-{'0' * 16}.npz",
        np.frombuffer(metadata, "uint8"),
        entry.test_probabilities,
        entry.oof_indices,
        entry.oof_probabilities,
    )
    shutil.copy(SUBMISSION_PATH, "copy.csv")
    assert "same 900 out-of-fold" in run_cli("blend", "copy.csv", SUBMISSION_PATH)


@pytest.mark.parametrize("command", ["watch", "predict"])
def test_stage_output_is_archived_before_it_is_replaced(trained_workspace, command):
    shutil.rmtree(ARCHIVE_DIRECTORY)
    shutil.copy(SUBMISSION_PATH, "first.csv")
    run_cli("blend", "first.csv", SUBMISSION_PATH)
    shutil.rmtree(ARCHIVE_DIRECTORY)
    expected = STAGE_OUTPUT_PATH.read_bytes()
    write_csv("data/raw/test.csv", create_digit_rows(900, 950))
    run_cli(command)
    assert expected in read_archive().values()


def test_stage_output_has_no_timestamp(trained_workspace, monkeypatch):
    expected = STAGE_OUTPUT_PATH.read_bytes()
    STAGE_OUTPUT_PATH.unlink()
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    run_cli("predict")
    assert STAGE_OUTPUT_PATH.read_bytes() == expected


def test_stage_output_is_empty_without_test_images(trained_workspace):
    Path("data/raw/test.csv").unlink()
    run_stages("predict", "watch")
    assert STAGE_OUTPUT_PATH.read_bytes() == b""


@pytest.mark.slow
def test_pulled_submission_can_be_blended(workspace, single_worker, tmp_path_factory, monkeypatch):
    write_small_dataset({"ensemble.size": 1})
    run_shell("dvc repro predict")
    remote_directory = tmp_path_factory.mktemp("remote")
    run_shell(f"dvc remote add -d storage {remote_directory} && dvc push")
    porcelain.add(".")
    porcelain.commit(".", b"first")
    clone_directory = tmp_path_factory.mktemp("clone")
    porcelain.clone(str(Path.cwd()), clone_directory).close()
    shutil.copytree("data/raw", clone_directory / "data/raw", dirs_exist_ok=True)

    monkeypatch.chdir(clone_directory)
    run_shell("dvc pull predict")
    shutil.copy(SUBMISSION_PATH, "submissions/first.csv")
    set_params({"ensemble.seed": 50})
    run_shell("dvc repro predict")
    assert read_csv("submissions/first.csv") != read_csv(SUBMISSION_PATH)
    assert "same 300 out-of-fold" in run_cli("blend", "submissions/first.csv", SUBMISSION_PATH)
