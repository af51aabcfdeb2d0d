"""Listing the files in a directory and in its archives, which are read without extracting them."""

import gzip
import io
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from pipeline.errors import DataError

MAX_FILE_COUNT = 1_000_000
MAX_FILE_BYTES = 4 * 2**30  # after decompression
MAX_ARCHIVE_BYTES = 32 * 2**30  # after decompression
MAX_ARCHIVE_DEPTH = 3
MAX_DEFLATE_RATIO = 1032  # gzip cannot compress any input further.
ARCHIVE_SUFFIXES = (".zip", ".npz")
# Hidden files, and the metadata of Office, macOS and Windows.
IGNORED_PATH_PATTERN = re.compile(
    r"(^|/)(\.(?!\.?/)[^/]*|~\$[^/]+|__MACOSX|thumbs\.db|desktop\.ini|[^/]*zone\.identifier)(/|$)",
    re.IGNORECASE,
)
UTF8_FLAG = 0x800  # in the general purpose bits of a zip entry
LFS_POINTER_PREFIX = b"version https://git-lfs"


@dataclass(frozen=True, slots=True, eq=False)
class DataFile:
    """A file on disk or in an archive. It compares by identity, which makes hashing cheap."""

    root: str  # the listed directory, as it is displayed
    path: str  # relative to `root`, through any archives
    size: int
    opener: Callable[[], IO[bytes]]
    is_archived: bool = False

    def __str__(self) -> str:
        """Return the path for messages."""
        return f"{self.root}/{self.path}" if self.root else self.path

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.rpartition("/")[2]

    @property
    def directory(self) -> str:
        """The path without the name. Unless it is empty, it ends with a slash."""
        return self.path[: self.path.rfind("/") + 1]

    @property
    def is_gzip(self) -> bool:
        """Whether `open` decompresses the file."""
        return self.path.lower().endswith(".gz")

    @property
    def suffix(self) -> str:
        """The extension in lower case, ignoring a final .gz."""
        _, dot, extension = self.path.lower().removesuffix(".gz").rpartition(".")
        return "" if not dot or "/" in extension else dot + extension

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content. A read error becomes a DataError."""
        with translate_read_errors(self), self.opener() as stream:
            yield gzip.GzipFile(fileobj=stream) if self.is_gzip else stream  # type: ignore[misc]

    def is_copy_of(self, other: "DataFile") -> bool:
        """Return whether both files have the same bytes."""
        if self.size != other.size:
            return False
        with translate_read_errors(self), self.opener() as stream, other.opener() as other_stream:
            chunks = iter(partial(stream.read, 2**24), b"")
            return all(chunk == other_stream.read(len(chunk)) for chunk in chunks)

    def check_readable(self) -> None:
        """Raise DataError for a Git LFS pointer, or for a file above MAX_FILE_BYTES."""
        with translate_read_errors(self), self.opener() as stream:
            if stream.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
                raise DataError(
                    f"{self} is a Git LFS pointer, not the data. Run `git lfs pull`, "
                    "or download the file itself."
                )
        size = self.size
        if self.is_gzip and size * MAX_DEFLATE_RATIO > MAX_FILE_BYTES:
            with self.open() as stream:  # A gzip file states its size only modulo 4 GiB.
                size = 0
                while size <= MAX_FILE_BYTES and (chunk := stream.read(2**18)):
                    size += len(chunk)
        check_file_size(self, size)


def check_file_size(file: DataFile, byte_count: int) -> None:
    """Raise DataError if the decompressed `byte_count` exceeds MAX_FILE_BYTES."""
    if byte_count > MAX_FILE_BYTES:
        raise DataError(f"{file} exceeds the limit of {MAX_FILE_BYTES / 2**30:g} GiB.")


def select_unique_file(
    candidates: Sequence[DataFile], description: str, remedy: str, parameter: str | None = None
) -> DataFile | None:
    """Return the only candidate. Extracted files precede archived ones, and copies count once."""
    candidates = [file for file in candidates if not file.is_archived] or candidates
    for other in candidates[1:]:
        if not other.is_copy_of(candidates[0]):
            message = f"{candidates[0]} and {other} could both be {description}. {remedy}"
            raise DataError(message, parameter)
    return candidates[0] if candidates else None


def walk_directory(directory: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each directory with its file paths, in sorted order, following links but no cycle."""
    pending: list[tuple[str, frozenset[tuple[int, int]]]] = []
    if directory.is_dir():
        pending.append((str(directory), frozenset()))
    while pending:
        path, ancestor_inodes = pending.pop()
        with translate_read_errors(path):
            status = os.stat(path)
            inode = status.st_dev, status.st_ino
            if status.st_ino and inode in ancestor_inodes:  # Some file systems report only 0.
                continue
            entries = [e for e in os.scandir(path) if not IGNORED_PATH_PATTERN.search(e.name)]
        entries.sort(key=lambda entry: entry.name)
        yield path, [entry.path for entry in entries if not entry.is_dir()]
        inodes = ancestor_inodes | {inode}
        pending += [(entry.path, inodes) for entry in reversed(entries) if entry.is_dir()]


def list_paths(directory: Path) -> list[str]:
    """List the paths of the files under `directory`, without opening archives."""
    all_paths: list[str] = []
    for _, paths in walk_directory(directory):
        all_paths += paths
        _check_file_count(directory, len(all_paths))
    return all_paths


def get_file(path: Path) -> DataFile:
    """Describe one file on disk."""
    root = path.parent.as_posix() if path.parent.parts else ""
    return _create_disk_file(root, path.name, str(path))


def list_files(path: Path, display_path: str | None = None) -> list[DataFile]:
    """List every file of a directory or an archive. Any other file is listed itself."""
    if path.is_dir():
        root, prefix_length = display_path or path.as_posix(), len(os.path.join(path, ""))
        disk_files = [
            _create_disk_file(root, disk_path[prefix_length:].replace(os.sep, "/"), disk_path)
            for disk_path in list_paths(path)
        ]
    else:
        disk_files = [get_file(path)]
    files: list[DataFile] = []
    for file in disk_files:
        files += _expand_archive(file, MAX_ARCHIVE_DEPTH)
        _check_file_count(path, len(files))
    return files


@contextmanager
def translate_read_errors(file: object) -> Iterator[None]:
    """Turn the errors of reading `file` into a DataError."""
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile):
        message = f"{file}: the archive is truncated or corrupted. Download it again."
        raise DataError(message) from None
    except (OSError, RuntimeError) as error:  # zipfile raises RuntimeError for a password.
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {file}: {reason}.") from None


def _create_disk_file(root: str, path: str, disk_path: str) -> DataFile:
    try:
        return DataFile(root, path, os.path.getsize(disk_path), lambda: open(disk_path, "rb"))
    except OSError as error:
        raise DataError(f"Cannot read {disk_path}: {error.strerror}.") from None


def _expand_archive(file: DataFile, max_depth: int) -> list[DataFile]:
    if not (max_depth and file.path.lower().endswith(ARCHIVE_SUFFIXES)):
        return [file]
    archive = _open_archive(file)
    entries = [
        entry
        for entry in archive.infolist()
        if not (entry.is_dir() or IGNORED_PATH_PATTERN.search(entry.filename))
    ]
    _check_file_count(file, len(entries))
    if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise DataError(f"{file} exceeds the limit of {MAX_ARCHIVE_BYTES / 2**30:g} GiB.")
    common_prefix = posixpath.commonprefix([entry.filename for entry in entries])
    common_directory = common_prefix[: common_prefix.rfind("/") + 1]
    members = []
    for entry in entries:
        path = file.path + "/" + _decode_entry_name(entry, common_directory).replace("\\", "/")
        member = DataFile(file.root, path, entry.file_size, partial(archive.open, entry), True)
        members += _expand_archive(member, max_depth - 1)
    return members


def _open_archive(file: DataFile) -> zipfile.ZipFile:
    if file.is_archived or file.size < 1024:  # A large archive on disk is not an LFS pointer.
        file.check_readable()
    with translate_read_errors(file):
        # Each seek in a nested archive would decompress it again.
        stream = io.BytesIO(file.opener().read()) if file.is_archived else file.opener()
        return zipfile.ZipFile(stream)


def _decode_entry_name(entry: zipfile.ZipInfo, common_directory: str) -> str:
    """Decode a name as UTF-8, which macOS and Info-ZIP write without the flag that says so.

    Bytes in another encoding become surrogates, as they do on disk. `common_directory` is part of
    no label or id, so it keeps the default encoding of the format, CP437, if it is not UTF-8.
    """
    name = entry.filename
    # A name that differs from `orig_filename` comes from the Unicode Path extra field.
    is_decoded = entry.flag_bits & UTF8_FLAG or name != entry.orig_filename.replace(os.sep, "/")
    if name.isascii() or is_decoded:
        return name
    with suppress(UnicodeDecodeError):
        return name.encode("cp437").decode()
    relative_name = name.removeprefix(common_directory)
    return common_directory + relative_name.encode("cp437").decode(errors="surrogateescape")


def _check_file_count(location: object, file_count: int) -> None:
    if file_count > MAX_FILE_COUNT:
        raise DataError(f"{location} exceeds the limit of {MAX_FILE_COUNT:,} files.")
