"""Detection of git ignore rules that hide .dvc files from DVC, and so from `dvc push`."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.ignore import IgnoreFilterManager
from dulwich.repo import Repo

from pipeline.errors import ConfigError

# The same lines as in the .gitignore that `pipeline init` copies. At the end of a workspace's
# .gitignore they override its earlier lines, parent directories, info/exclude and the global file.
DATA_RULES = (
    "!/data/",
    "/data/**",
    "!/data/**/",
    "!/data/**/*.dvc",
    "!/data/**/.gitignore",
    "!/data/**/.gitkeep",
)
NO_SCM_PATTERN = re.compile(rb"^\s*no_scm\s*=\s*true", re.IGNORECASE | re.MULTILINE)

logger = logging.getLogger(__name__)


def check_data_rules(root: Path) -> None:
    """Raise if DVC skips a .dvc file under data/. Log a warning if it would skip a new one."""
    root = root.resolve()
    if _is_scm_disabled(root):
        return
    try:
        repository = Repo.discover(str(root))
    except NotGitRepository:
        return
    with repository:
        matcher = IgnoreFilterManager.from_repo(repository)  # The matcher that DVC uses.
    prefix = root.relative_to(repository.path)

    for dvc_file in _find_dvc_files(root):
        if _is_skipped(matcher, prefix / dvc_file):
            fix = _describe_fix(root, dvc_file, separator="\n")
            raise ConfigError(
                f"DVC skips {dvc_file.as_posix()} because of a git ignore rule, so `dvc push` "
                f"omits its data. {fix}"
            )
    example_file = Path("data/raw/train.csv.dvc")
    if not (root / "data/raw.dvc").exists() and _is_skipped(matcher, prefix / example_file):
        logger.warning(
            "Notice: a git ignore rule would make `dvc push` omit files that you `dvc add` in "
            f"data/raw/. {_describe_fix(root, example_file, separator='  ')}"
        )


def _is_scm_disabled(root: Path) -> bool:
    config_files = (root / ".dvc").glob("config*")
    return any(NO_SCM_PATTERN.search(path.read_bytes()) for path in config_files)


def _find_dvc_files(root: Path) -> Iterator[Path]:
    """Yield paths relative to `root`. Like DVC, skip linked and DVC-tracked directories."""
    if (root / "data").is_symlink() or (root / "data.dvc").exists():
        return
    for directory, subdirectories, file_names in os.walk(root / "data"):
        dvc_names = {name for name in file_names if name.endswith(".dvc")}
        subdirectories[:] = sorted(
            name for name in subdirectories if f"{name}.dvc" not in dvc_names
        )
        yield from (Path(directory, name).relative_to(root) for name in sorted(dvc_names))


def _is_skipped(matcher: IgnoreFilterManager, path: Path) -> bool:
    """DVC tests each parent directory with a trailing slash, which `/data/*` matches."""
    directories = [f"{parent.as_posix()}/" for parent in path.parents[:-1]]
    return any(map(matcher.is_ignored, [*directories, path.as_posix()]))


def _describe_fix(root: Path, dvc_file: Path, separator: str) -> str:
    # A .gitignore in a subdirectory takes precedence over the workspace's.
    for directory in dvc_file.parents[:-1]:
        nested_matcher = IgnoreFilterManager(str(root / directory), [], False)
        if _is_skipped(nested_matcher, dvc_file.relative_to(directory)):
            return f"Remove the rule that matches it from {directory.as_posix()}/.gitignore."
    instruction = "Replace any /data lines in .gitignore with these lines, at the end of the file:"
    return separator.join([instruction, *DATA_RULES])
