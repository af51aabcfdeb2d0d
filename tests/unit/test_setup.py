"""The Makefile's virtual environment, and the links in the documentation."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support import REPOSITORY_ROOT, run_shell

# Like a Python without ensurepip, it creates the virtual environment and then fails.
FAKE_PYTHON_SCRIPT = f"""#!/bin/sh
case "$*" in
"-m venv .venv") {sys.executable} -m venv --without-pip .venv; exit 1 ;;
"-m pip --version") exit $PIP_EXIT_CODE ;;
"-m pip --python .venv/bin/python install"*) touch .venv/bin/pip ;;
*) exec {sys.executable} "$@" ;;
esac
"""
MAKE_COMMAND = "make .venv/bin/pip PYTHON=./python"
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")  # the path and the anchor


@pytest.fixture
def python_without_ensurepip():
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    shutil.copy(REPOSITORY_ROOT / "Makefile", ".")
    Path("python").write_text(FAKE_PYTHON_SCRIPT)
    Path("python").chmod(0o755)


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_a_venv_without_pip_is_removed(python_without_ensurepip):
    output = run_shell(f"PIP_EXIT_CODE=1 {MAKE_COMMAND}", expect_error=True)
    assert "python3-venv" in output
    assert not Path(".venv").exists()


def test_the_system_pip_replaces_a_missing_ensurepip(python_without_ensurepip):
    run_shell(f"PIP_EXIT_CODE=0 {MAKE_COMMAND}")
    assert Path(".venv/bin/python").exists()
    assert Path(".venv/bin/pip").exists()


def test_every_relative_link_in_the_docs_resolves():
    for page in [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]:
        for relative_path, anchor in RELATIVE_LINK_PATTERN.findall(page.read_text("utf-8")):
            linked_path = page.parent / relative_path if relative_path else page
            assert linked_path.exists(), (page.name, relative_path)
            assert not anchor or anchor in list_anchors(linked_path), (page.name, anchor)
