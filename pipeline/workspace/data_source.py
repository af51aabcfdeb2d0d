"""Resolving `data.source` to a directory. A source that fails is an error, never a fallback."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from pipeline.cache import ResultCache
from pipeline.config.schema import DataConfig
from pipeline.data import listing
from pipeline.data.discovery import names
from pipeline.errors import ConfigError, DataError
from pipeline.fingerprint import compute_fingerprint
from pipeline.workspace import experiment, training_source
from pipeline.workspace.paths import Workspace

RAW_SOURCE = "data/raw"
CACHE_NAMESPACE = "files"
SAMPLE_NOTICE = (
    "This is the bundled MNIST sample, not your data. For real data, put the download in\n"
    "data/raw/, or set data.source to mnist or kaggle:digit-recognizer in params.yaml."
)


def resolve_source(workspace: Workspace, config: DataConfig) -> str:
    """Return `data.source`, with `auto` resolved to `data/raw` or `sample`.

    Raises:
        DataError: If data/raw/ is empty, but a misplaced file, a .dvc file, models/ or
            dvc.lock shows that the user has data.
    """
    if config.source != "auto":
        return config.source
    raw_directory = workspace.raw_directory
    if os.path.islink(raw_directory) and not raw_directory.exists():
        raise DataError(f"{raw_directory} is a link to a directory that does not exist.")
    if _has_files(raw_directory):
        return RAW_SOURCE

    exclude_path = workspace.root / (config.exclude or "")
    for path in sorted({*map(Path, listing.list_paths(raw_directory.parent))} - {exclude_path}):
        if (
            names.get_file_format(listing.get_file(path))
            or path.suffix.lower() in listing.ARCHIVE_SUFFIXES
        ):
            raise DataError(f"Found {path}, but data is read from {RAW_SOURCE}/. Move it there.")
    experiment.check_data_copied(workspace, Path(RAW_SOURCE))
    _check_data_pulled(workspace, Path(RAW_SOURCE), [])
    for candidate in dict.fromkeys([workspace, workspace.main]):
        if evidence := training_source.describe_non_sample_training(candidate):
            raise DataError(
                f"data.source is auto and {RAW_SOURCE}/ is empty, but {evidence}. Put the data in "
                f"{RAW_SOURCE}/, or set data.source to its source. To replace the ensemble with "
                "one trained on the bundled sample, set data.source to sample in params.yaml.",
                "data.source",
            )
    return "sample"


def is_fetched_source(source: str) -> bool:
    """Return whether the `fetch` stage writes the files of `source`."""
    return source in ("sample", "mnist") or source.startswith("kaggle:")


def get_display_path(source: str) -> str:
    """Return the directory of a resolved source, relative to the workspace if it is inside."""
    if is_fetched_source(source):
        return "derived/fetched/" + source.replace(":", "-").replace("/", "-")
    return Path(source).as_posix()


def get_source_directory(workspace: Workspace, source: str) -> Path:
    """Return the directory of a resolved source. It may not exist yet if `fetch` creates it."""
    directory = workspace.root / os.path.expanduser(get_display_path(source))
    if not (is_fetched_source(source) or directory.is_dir()):
        experiment.check_data_copied(workspace, Path(source))
        _check_data_pulled(workspace, Path(source), [])
        raise ConfigError(
            f"data.source is {source!r}, but there is no such directory. Expected auto, "
            "a directory, sample, mnist, kaggle:COMPETITION or kaggle:OWNER/DATASET.",
            "data.source",
        )
    if workspace.root.resolve().is_relative_to(directory.resolve()):
        raise ConfigError(
            f"data.source is {source!r}, which contains the workspace itself. "
            "Put the data in a separate directory, such as data/raw.",
            "data.source",
        )
    return directory


def get_exclude_path(workspace: Workspace, config: DataConfig) -> Path | None:
    """Return the file that `data.exclude` names, if any."""
    if config.exclude is None:
        return None
    path = workspace.root / os.path.expanduser(config.exclude)
    if path.resolve().is_relative_to(workspace.report_directory.resolve()):
        raise ConfigError(
            f"data.exclude is {path}, but the next run overwrites reports/. "
            "Copy the file elsewhere, such as to exclude.csv, and set data.exclude to the copy.",
            "data.exclude",
        )
    return path


def hash_source_files(workspace: Workspace, source: str) -> str:
    """Return a digest of the names and contents of a source's files, following links.

    The .dvc files are skipped, so that `dvc add` reruns no stage.

    Raises:
        DataError: If data is missing. `watch` thus fails before DVC deletes a later stage's outs.
    """
    directory = get_source_directory(workspace, source)
    all_paths = listing.list_paths(directory)
    data_paths = [path for path in all_paths if not path.endswith(".dvc")]
    if not data_paths:
        experiment.check_data_copied(workspace, Path(source))
    dvc_files = [Path(path) for path in all_paths if path.endswith(".dvc")]
    _check_data_pulled(workspace, Path(source), dvc_files)
    if not data_paths:
        message = f"data.source is {source!r}, but that directory has no data files."
        raise DataError(message, "data.source")

    def hash_contents() -> str:
        combined_hash = hashlib.sha256()
        for path in data_paths:
            with open(path, "rb") as file:
                combined_hash.update(hashlib.file_digest(file, "sha256").digest())
            combined_hash.update(os.fsencode(Path(path).relative_to(directory).as_posix()))
        return combined_hash.hexdigest()

    return compute_from_files(workspace, directory, "content digest", hash_contents)


def compute_from_files(
    workspace: Workspace, directory: Path, key: object, compute_text: Callable[[], str]
) -> str:
    """Return `compute_text()`, cached until `key` or any file's metadata in `directory` changes."""
    cache = ResultCache(workspace.cache_directory)
    fingerprint = compute_files_fingerprint(directory, key)
    return cache.get_or_compute_text(CACHE_NAMESPACE, fingerprint, compute_text)


def compute_files_fingerprint(directory: Path, key: object) -> str:
    """Return a fingerprint of `key` and of each file's path, inode, size and timestamps."""
    metadata_hash = hashlib.sha256()
    for path in listing.list_paths(directory):
        with listing.translate_read_errors(path):
            status = os.stat(path)
        relative_path = path[len(str(directory)) :]
        times = status.st_mtime_ns, status.st_ctime_ns
        metadata_hash.update(repr((relative_path, status.st_ino, status.st_size, times)).encode())
    return compute_fingerprint(key, metadata_hash.hexdigest())


def _check_data_pulled(workspace: Workspace, directory: Path, dvc_files: list[Path]) -> None:
    """Raise if the data of one of `dvc_files` is missing, or DVC tracks an empty `directory`."""
    unpulled_files = [path for path in dvc_files if not path.with_suffix("").exists()]
    if not _has_files(workspace.root / directory):
        tracked_paths = [path for path in (directory, *directory.parents) if path.name]
        candidates = [workspace.root / f"{path}.dvc" for path in tracked_paths]
        unpulled_files += filter(Path.is_file, candidates)
    if unpulled_files:
        experiment.check_data_copied(workspace, directory)
        raise DataError(
            f"The data that {unpulled_files[0].as_posix()} tracks is missing. "
            "Run `dvc pull`, or delete that .dvc file if the data is no longer used."
        )


def _has_files(directory: Path) -> bool:
    return any(paths for _, paths in listing.walk_directory(directory))
