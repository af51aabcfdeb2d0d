"""Fingerprints: digests of everything that determines a result, including the source code.

docs/design.md ("What is stale") describes where they are used.
"""

import functools
import re
from pathlib import Path

from pipeline.files import compute_sha256

PACKAGE_DIRECTORY = Path(__file__).parent
SOURCE_SUFFIXES = (".py", ".html", ".yaml")  # a module, and the resource files of the same stem
# The only form in which the package imports itself. Parsing the files would be ten times slower.
IMPORT_PATTERN = re.compile(r"^ *from pipeline([\w.]*) import (\([^)]*\)|.+)", re.MULTILINE)
WORKER_MODULE = "parallel.worker_process"


def compute_fingerprint(*inputs: object) -> str:
    """Return a digest of `inputs`, each of which must have a complete, deterministic `repr`."""
    return compute_sha256(repr(inputs).encode())


def compute_code_digest(module: str) -> str:
    """Return a digest of the current content of `list_source_files(module)`."""
    sources = [path.read_text("utf-8") for path in list_source_files(module)]
    return compute_sha256("\0".join(sources).encode())


def list_source_files(module: str) -> list[Path]:
    """List a module, its transitive imports within the package, and their resource files.

    Args:
        module: A dotted name relative to the package, such as `commands.train`.

    Raises:
        ModuleNotFoundError: If the package has no such module.
    """
    if not _get_module_path(module).is_file():
        raise ModuleNotFoundError(f"There is no module pipeline.{module}.")
    module_paths: set[Path] = set()
    pending_names = [module]
    while pending_names:
        path = _get_module_path(pending_names.pop())
        if path not in module_paths and path.is_file():
            module_paths.add(path)
            pending_names += _find_imported_names(path.read_text("utf-8"))
    candidates = (path.with_suffix(suffix) for path in module_paths for suffix in SOURCE_SUFFIXES)
    return sorted(path for path in candidates if path.is_file())


def _get_module_path(module: str) -> Path:
    return PACKAGE_DIRECTORY.joinpath(*module.split(".")).with_suffix(".py")


@functools.cache
def _find_imported_names(source: str) -> list[str]:
    """Return each name that may be a module: `from pipeline.a import b` gives `a` and `a.b`."""
    names = []
    for package, import_list in IMPORT_PATTERN.findall(source):
        if package:
            names.append(package)
        names += [f"{package}.{name}" for name in re.findall(r"\w+", import_list)]
    return names
