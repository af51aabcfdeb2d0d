"""A code digest covers every module that a stage or a worker loads at run time."""

import ast
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY_ROOT, run_shell

from pipeline import fingerprint
from pipeline.config import yaml_io
from pipeline.workspace.dependencies import CODE_DEPENDENCIES

# These only dispatch to a command, so no digest covers them.
ENTRY_POINT_FILE_NAMES = ("__init__.py", "__main__.py", "cli.py")
MODULE_LISTING_PROGRAM = """
import sys
from pathlib import Path
try:
    {statement}
finally:
    modules = [module for name, module in sys.modules.items() if name.startswith("pipeline")]
    Path("modules.txt").write_text("\\n".join(module.__file__ for module in modules if module))
"""


def list_loaded_modules(statement, arguments=""):
    """Run `statement` in a new process, and return the paths of the package's loaded modules."""
    Path("list_modules.py").write_text(MODULE_LISTING_PROGRAM.format(statement=statement))
    run_shell(f"python list_modules.py {arguments}")
    paths = map(Path, Path("modules.txt").read_text().splitlines())
    return {path for path in paths if path.name not in ENTRY_POINT_FILE_NAMES}


@pytest.mark.parametrize("stage", ["fetch", "prepare", "plan", "train", "predict", "evaluate"])
def test_a_stage_depends_on_every_module_that_it_loads(trained_workspace, stage):
    loaded_paths = list_loaded_modules("from pipeline import cli; cli.main()", stage)
    assert REPOSITORY_ROOT / "pipeline/config/params.py" in loaded_paths
    assert loaded_paths <= set(fingerprint.list_source_files(f"commands.{stage}"))
    stages = yaml_io.read_yaml(Path("dvc.yaml"))["stages"]
    assert f"derived/watched/{stage}.txt" in stages[stage]["deps"]
    assert stage in CODE_DEPENDENCIES


def test_a_member_fingerprint_covers_every_module_that_a_worker_loads():
    loaded_paths = list_loaded_modules("import pipeline.parallel.worker, pipeline.parallel.tasks")
    covered_paths = set(fingerprint.list_source_files(fingerprint.WORKER_MODULE))
    assert REPOSITORY_ROOT / "pipeline/training/optimizers.py" in loaded_paths
    assert loaded_paths <= covered_paths
    covered_packages = {path.parent.name for path in covered_paths}
    assert covered_packages.isdisjoint({"evaluation", "readers", "commands"})


def test_the_import_pattern_matches_every_import_within_the_package():
    for path in fingerprint.PACKAGE_DIRECTORY.rglob("*.py"):
        source = path.read_text("utf-8")
        internal_import_count = 0
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("pipeline") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and (
                node.level or node.module.startswith("pipeline")
            ):
                internal_import_count += 1
        assert len(fingerprint.IMPORT_PATTERN.findall(source)) == internal_import_count, path


def test_a_code_digest_covers_resource_files_but_not_backup_files(monkeypatch, tmp_path):
    directory = tmp_path / "evaluation"
    shutil.copytree(fingerprint.PACKAGE_DIRECTORY / "evaluation", directory)
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", tmp_path)
    original_digest = fingerprint.compute_code_digest("evaluation.report")
    for suffix in (".py.orig", ".py~", ".bak", ".old.py", ".html.rej"):
        (directory / f"report{suffix}").write_bytes(b"\xff")
    assert fingerprint.compute_code_digest("evaluation.report") == original_digest
    (directory / "report.html").write_text("edited")
    assert fingerprint.compute_code_digest("evaluation.report") != original_digest


def test_the_code_digest_of_an_unknown_module_raises():
    with pytest.raises(ModuleNotFoundError, match=r"pipeline\.commands\.missing"):
        fingerprint.compute_code_digest("commands.missing")
