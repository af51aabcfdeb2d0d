"""Commands do not import the slow libraries that they do not need."""

from support import run_shell


def test_help_does_not_import_numpy_keras_or_pydantic():
    output = run_shell("python -X importtime -m pipeline --help")
    assert "predict" in output
    assert not any(name in output for name in ("numpy", "keras", "pydantic"))


def test_fetch_does_not_import_keras(workspace):
    assert "keras" not in run_shell("python -X importtime -m pipeline fetch")
