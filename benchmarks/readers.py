"""Time `pipeline prepare` on each file format at three sizes, and the estimator on the same rows.

The rows are the bundled sample's, repeated. DIRECTORY is created and removed for each measurement.
"""

import argparse
import io
import shutil
import struct
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import workspaces
from measure import measure_command
from PIL import Image

from pipeline import EnsembleClassifier
from pipeline.config.params import Params
from pipeline.data import mnist

PIXELS, LABELS = mnist.decode_idx(*mnist.read_sample()[:2])
# Minimal training, so that the estimator's overhead dominates the time.
MINIMAL_PARAMS = Params().select_values("model.", "augment.", "train.")
MINIMAL_PARAMS |= {"model.architecture": "784-10", "train.epochs": 0.01}
IDX_IMAGES_MAGIC_NUMBER = 0x803
IDX_LABELS_MAGIC_NUMBER = 0x801
WIDE_CSV_ROW_COUNT = 300


def write_csv(directory: Path, indices: np.ndarray) -> None:
    """Write the sample's rows at `indices` in Digit Recognizer's layout."""
    mnist.write_csv(directory / "train.csv", PIXELS[indices], LABELS[indices])


def write_parquet(directory: Path, indices: np.ndarray) -> None:
    """Write a Parquet file with one column per pixel."""
    table = pd.DataFrame(PIXELS[indices]).add_prefix("pixel").assign(label=LABELS[indices])
    table.to_parquet(directory / "train.parquet")


def write_npz(directory: Path, indices: np.ndarray) -> None:
    """Write an uncompressed .npz file with the arrays `x` and `y`."""
    np.savez(directory / "train.npz", x=PIXELS[indices], y=LABELS[indices])


def write_idx(directory: Path, indices: np.ndarray) -> None:
    """Write an IDX file of images and one of labels."""
    images_header = struct.pack(">4i", IDX_IMAGES_MAGIC_NUMBER, len(indices), 28, 28)
    labels_header = struct.pack(">2i", IDX_LABELS_MAGIC_NUMBER, len(indices))
    (directory / "train-images-idx3-ubyte").write_bytes(images_header + PIXELS[indices].tobytes())
    (directory / "train-labels-idx1-ubyte").write_bytes(labels_header + LABELS[indices].tobytes())


def write_jpegs(directory: Path, indices: np.ndarray) -> None:
    """Write a zip archive with one directory of JPEG files per class."""
    buffers = [io.BytesIO() for _ in PIXELS]
    for pixels, buffer in zip(PIXELS, buffers, strict=True):
        Image.fromarray(pixels.reshape(28, 28)).save(buffer, "jpeg")
    with zipfile.ZipFile(directory / "images.zip", "w") as archive:
        for image_id, index in enumerate(indices):
            archive.writestr(f"train/{LABELS[index]}/{image_id}.jpg", buffers[index].getvalue())


def write_wide_csv(directory: Path, indices: np.ndarray) -> None:
    """Write a CSV file of images that are upscaled to 252x252x3."""
    images = np.kron(PIXELS[indices].reshape(-1, 28, 28, 1), np.ones((9, 9, 3), "uint8"))
    pixel_columns = [f"pixel{index}" for index in range(images[0].size)]
    with open(directory / "train.csv", "w") as file:
        print("label", *pixel_columns, sep=",", file=file)
        for label, image in zip(LABELS[indices], images, strict=True):
            pixel_fields = ",".join(map(str, image.ravel().tolist()))
            print(label, pixel_fields, sep=",", file=file)


def benchmark_prepare(
    write_files: Callable[[Path, np.ndarray], None], directory: Path, indices: np.ndarray
) -> None:
    """Print the time and peak memory of `pipeline prepare` on the output of `write_files`."""
    workspace = workspaces.create_workspace(directory, {})
    write_files(workspace.raw_directory, indices)
    usage = measure_command("pipeline prepare", directory)
    file_format = write_files.__name__.removeprefix("write_")
    print(f"{file_format}: {usage.seconds:.1f} s, {usage.max_rss_gb:.2f} GB", flush=True)
    shutil.rmtree(directory)


def benchmark_estimator(indices: np.ndarray) -> None:
    """Print the times of `fit` and `predict` on a float array and on a DataFrame."""
    pixels = PIXELS[indices]
    inputs = {"floats": pixels / 255, "DataFrame": pd.DataFrame(pixels, dtype=int)}
    for input_type, X in inputs.items():
        start_time = time.perf_counter()
        classifier = EnsembleClassifier(size=1, params=MINIMAL_PARAMS).fit(X, LABELS[indices])
        fit_seconds = time.perf_counter() - start_time
        classifier.predict(X)
        predict_seconds = time.perf_counter() - start_time - fit_seconds
        print(f"{input_type}: fit {fit_seconds:.1f} s, predict {predict_seconds:.1f} s")


def main() -> None:
    """Measure every format and the estimator at each row count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the temporary workspace; it must not exist")
    parser.add_argument(
        "--rows", dest="row_counts", type=int, nargs="+", default=[6000, 60_000, 600_000]
    )
    args = parser.parse_args()

    for row_count in args.row_counts:
        print(f"{row_count:,} rows")
        indices = np.arange(row_count) % len(LABELS)
        for write_files in (write_csv, write_parquet, write_npz, write_idx, write_jpegs):
            benchmark_prepare(write_files, args.directory, indices)
        benchmark_estimator(indices)
    print(f"{WIDE_CSV_ROW_COUNT} rows")
    benchmark_prepare(write_wide_csv, args.directory, np.arange(WIDE_CSV_ROW_COUNT))


if __name__ == "__main__":
    main()
