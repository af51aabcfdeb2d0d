"""`pipeline --version`."""

from importlib import metadata
from unittest.mock import patch

from support import run_cli


def test_version_prints_the_installed_version_outside_a_workspace():
    assert run_cli("--version") == f"pipeline {metadata.version('pixel-pipeline')}\n"


def test_version_reports_a_checkout_that_is_not_installed():
    with patch.object(metadata, "version", side_effect=metadata.PackageNotFoundError):
        assert "not installed" in run_cli("--version")
