"""Converting full MNIST, or the bundled sample, from IDX files to CSV."""

import gzip
import hashlib
import io
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline import files
from pipeline.errors import DataError

SAMPLE_DIRECTORY = Path(__file__).with_name("sample")
MIRRORS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
)
# Of the decompressed bytes, which are the same on every mirror.
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
MAX_BYTES = 50_000_000  # just above the largest file
TIMEOUT_SECONDS = 30  # without any response


def download_files(mirror: str | None) -> list[bytes]:
    """Return the verified IDX files from `mirror` or the public ones, in the order of SHA256."""
    return [_download_file(name, (mirror,) if mirror else MIRRORS) for name in SHA256]


def read_sample() -> list[bytes]:
    """Return the IDX files of the bundled sample, in the order of SHA256."""
    return [gzip.decompress((SAMPLE_DIRECTORY / f"{name}.gz").read_bytes()) for name in SHA256]


def write_splits(output_directory: Path, idx_files: list[bytes]) -> None:
    """Write train.csv and test.csv."""
    write_csv(output_directory / "train.csv", *decode_idx(*idx_files[:2]))
    write_csv(output_directory / "test.csv", *decode_idx(*idx_files[2:]))


def decode_idx(images: bytes, labels: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels (row_count, 784) and the labels of two IDX files."""
    pixels = np.frombuffer(images, "uint8", offset=16).reshape(-1, 784)
    return pixels, np.frombuffer(labels, "uint8", offset=8)


def write_csv(path: Path, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Write rows in Digit Recognizer's layout."""
    header = ["label", *(f"pixel{index}" for index in range(pixels.shape[1]))]
    options = pyarrow.csv.WriteOptions(include_header=False)  # pyarrow would quote the names.
    with files.replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        pyarrow.csv.write_csv(pa.table([labels, *pixels.T.copy()], header), file, options)


def _download_file(name: str, mirrors: tuple[str, ...]) -> bytes:
    failures = []
    for mirror in mirrors:
        location = f"{mirror.rstrip('/')}/{name}.gz"
        try:
            with (
                urlopen(location, timeout=TIMEOUT_SECONDS)
                if "://" in location
                else Path(location).expanduser().open("rb") as file
            ):
                content = gzip.GzipFile(fileobj=io.BytesIO(file.read(MAX_BYTES))).read(MAX_BYTES)
        except (OSError, EOFError, ValueError, zlib.error, HTTPException) as error:
            failures.append(f"  {location}: {getattr(error, 'strerror', None) or error}")
            continue
        if hashlib.sha256(content).hexdigest() == SHA256[name]:
            return content
        failures.append(f"  {location}: wrong checksum")
    advice = "Set data.mirror to a URL or a directory that has MNIST's four .gz files."
    raise DataError("\n".join(["Cannot download MNIST:", *failures, advice]), "data.mirror")
