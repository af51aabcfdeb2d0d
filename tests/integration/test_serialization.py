"""Loading a `models/` directory whose files are missing, corrupted or from a newer release."""

import json
from pathlib import Path

import pytest
from support import run_cli_expecting_error

from pipeline.errors import ArtifactError, ConfigError

pytestmark = pytest.mark.usefixtures("trained_workspace")
MANIFEST_PATH = Path("models/manifest.json")
MODEL_PATH = Path("models/member-01.keras")


def test_corrupted_model_file_is_rejected():
    MODEL_PATH.write_bytes(MODEL_PATH.read_bytes() + b"x")
    assert f"{MODEL_PATH} is corrupted" in run_cli_expecting_error(ArtifactError, "predict")


def test_missing_model_file_is_rejected():
    MODEL_PATH.unlink()
    assert f"{MODEL_PATH} is missing" in run_cli_expecting_error(ArtifactError, "predict")


def test_manifest_of_a_newer_format_is_rejected():
    MANIFEST_PATH.write_text(json.dumps({"format": 3}))
    assert "format 3" in run_cli_expecting_error(ConfigError, "predict")


def test_corrupted_manifest_is_rejected():
    MANIFEST_PATH.write_text("{")
    assert f"{MANIFEST_PATH} is corrupted" in run_cli_expecting_error(ArtifactError, "predict")
