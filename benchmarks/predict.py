"""Compare `pipeline predict` with plain Keras on new rows. Both times include startup.

The rows are sampled from the workspace's test file, so that no member has trained on them.
"""

import argparse
import contextlib
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import measure_command

from pipeline.data import mnist
from pipeline.ensemble.serialization import load_ensemble
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.paths import Workspace

PLAIN_KERAS_SCRIPT = Path(__file__).resolve().with_name("plain_predict.py")
PLAIN_KERAS_SETTINGS = {  # the batch size and the environment variables
    "with default settings": (32, {}),
    "with oneDNN and batches of 128": (128, {"TF_ENABLE_ONEDNN_OPTS": "1"}),
}


def write_random_rows(path: Path, images: np.ndarray, row_count: int) -> None:
    """Write an unseeded sample of `images`, so that its predictions are not cached."""
    indices = np.random.default_rng().integers(len(images), size=row_count)
    pixels = images[indices].reshape(row_count, -1)
    mnist.write_csv(path, pixels, np.zeros(row_count, int))


def time_plain_keras(
    input_path: Path, output_path: Path, batch_size: int, variables: dict[str, str]
) -> tuple[float, float]:
    """Run plain_predict.py with the environment `variables`. Return its busy and idle seconds."""
    command = [sys.executable, PLAIN_KERAS_SCRIPT, input_path, output_path, str(batch_size)]
    start_time = time.perf_counter()
    idle_seconds = float(subprocess.check_output(command, env=os.environ | variables))
    return time.perf_counter() - start_time - idle_seconds, idle_seconds


def compare_prediction_times(row_count: int, temporary_directory: Path) -> None:
    """Print the times of the current workspace's ensemble on `row_count` rows."""
    workspace = Workspace(Path())
    ensemble = load_ensemble(workspace.model_directory)
    ensemble_size = len(ensemble.members)
    loader = DataLoader(workspace, workspace.load_params().data)
    test_images = loader.load_required_input(ensemble.schema, None).image_set.images
    input_path = temporary_directory / "input.csv"
    pipeline_output_path = temporary_directory / "pipeline.csv"
    keras_output_path = temporary_directory / "keras.csv"
    probabilities_path = temporary_directory / "probabilities.csv"

    def time_pipeline(member_count: int, options: str = "") -> float:
        path_options = f"--input {input_path} --output {pipeline_output_path}"
        command = f"pipeline predict --ensemble {member_count} {path_options} {options}"
        return measure_command(command).seconds

    write_random_rows(input_path, test_images, row_count)
    full_seconds = time_pipeline(ensemble_size, f"--probabilities {probabilities_path}")
    write_random_rows(input_path, test_images, row_count)
    early_exit_seconds = time_pipeline(ensemble_size)
    slowdown = full_seconds / early_exit_seconds
    print(f"{row_count:,} rows, {ensemble_size} members: {early_exit_seconds:.1f} s")
    print(f"with --probabilities, so without early exit: {full_seconds:.1f} s, or {slowdown:.2f}x")

    for description, (batch_size, variables) in PLAIN_KERAS_SETTINGS.items():
        keras_seconds, idle_seconds = time_plain_keras(
            input_path, keras_output_path, batch_size, variables
        )
        is_identical = filecmp.cmp(pipeline_output_path, keras_output_path, shallow=False)
        print(f"plain Keras, {description}: {keras_seconds:.1f} s, and {idle_seconds:.0f} s idle")
        print(f"  ratio: {keras_seconds / early_exit_seconds:.2f}x; same file: {is_identical}")
    if ensemble_size > 1:
        max_seconds = max(time_pipeline(member_count) for member_count in range(1, ensemble_size))
        print(f"any smaller --ensemble: at most {max_seconds:.2f} s")


def main() -> None:
    """Print the prediction times, and the time of a `dvc repro` that has no stage to rerun."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a workspace that headline.py created")
    parser.add_argument("--rows", dest="row_count", type=int, default=28_000)
    args = parser.parse_args()

    with contextlib.chdir(args.directory), tempfile.TemporaryDirectory() as temporary_directory:
        compare_prediction_times(args.row_count, Path(temporary_directory))
        print(f"dvc repro without changes: {measure_command('dvc repro').seconds:.2f} s")


if __name__ == "__main__":
    main()
