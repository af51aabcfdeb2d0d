"""The package's layers: a module imports only from its own layer and from lower ones."""

import ast
import functools

import pytest

from pipeline.fingerprint import PACKAGE_DIRECTORY

# The packages and top-level modules, from the highest layer to the lowest.
LAYERS = (
    ("__init__", "__main__", "cli"),
    ("commands", "estimator", "estimator_images", "estimator_inputs", "estimator_labels"),
    ("console",),
    ("workspace",),
    ("study",),
    ("evaluation",),
    ("submission",),
    ("planning",),
    ("ensemble",),
    ("parallel",),
    ("training",),
    ("network",),
    ("data",),
    ("config",),
    (
        "cache",
        "errors",
        "files",
        "fingerprint",
        "formatting",
        "jackknife",
        "metrics",
        "npz",
        "progress",
    ),
)
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}


@functools.cache
def list_imports(component):
    """Return (location, imported component) for each internal import, including lazy imports.

    A component is a package or a module directly in `pipeline`. test_fingerprint.py checks that
    all internal imports have the form `from pipeline... import ...`.
    """
    directory = PACKAGE_DIRECTORY / component
    paths = sorted(directory.rglob("*.py")) or [directory.with_suffix(".py")]
    imports = []
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if not isinstance(node, ast.ImportFrom):
                continue
            for alias in node.names:
                package, imported_component, *_ = f"{node.module}.{alias.name}".split(".")
                if package == "pipeline":
                    imports.append((f"{path}:{node.lineno}", imported_component))
    return imports


def test_every_component_has_a_layer():
    module_names = {path.stem for path in PACKAGE_DIRECTORY.glob("*.py")}
    package_names = {path.parent.name for path in PACKAGE_DIRECTORY.glob("*/__init__.py")}
    assert module_names | package_names == set(LAYER_INDICES)


@pytest.mark.parametrize("component", LAYER_INDICES)
def test_no_import_points_to_a_higher_layer(component):
    for location, imported_component in list_imports(component):
        assert LAYER_INDICES[imported_component] >= LAYER_INDICES[component], location


def test_only_the_command_line_and_the_estimator_import_console():
    importers = {
        component
        for component in LAYER_INDICES
        for _, imported_component in list_imports(component)
        if imported_component == "console"
    }
    assert importers == {"cli", "commands", "estimator"}
