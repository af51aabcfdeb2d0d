"""Creating the benchmarks' workspaces, and the command-line options that configure them."""

import argparse
import json
from pathlib import Path

import numpy as np

from pipeline.commands import init
from pipeline.config import yaml_io
from pipeline.data import mnist
from pipeline.workspace.paths import Workspace

DATASET_DESCRIPTIONS = {
    "mnist": "full MNIST, which the `fetch` stage downloads",
    "sample": "the bundled sample",
    "split": "MNIST's 70,000 images, shuffled and split 42,000 to 28,000 as in Digit Recognizer",
    "tenfold": "each MNIST row ten times, only for timing",
}
SPLIT_TRAIN_ROW_COUNT = 42_000


def add_workspace_options(parser: argparse.ArgumentParser) -> None:
    """Add --data, --mirror and --params."""
    help_text = "; ".join(f"{name}: {text}" for name, text in DATASET_DESCRIPTIONS.items())
    parser.add_argument("--data", default="mnist", choices=DATASET_DESCRIPTIONS, help=help_text)
    add_mirror_option(parser)
    add_params_option(parser)


def add_params_option(parser: argparse.ArgumentParser) -> None:
    """Add --params, a JSON object of param overrides."""
    help_text = 'param overrides as JSON, such as {"ensemble.size": 2}'
    parser.add_argument("--params", type=json.loads, default={}, help=help_text)


def add_mirror_option(parser: argparse.ArgumentParser) -> None:
    """Add --mirror. A directory is made absolute, because the stages run in the workspace."""
    parser.add_argument(
        "--mirror",
        type=lambda location: location if "://" in location else str(Path(location).resolve()),
        help="URL or directory of the MNIST files",
    )


def create_workspace(directory: Path, overrides: dict[str, object]) -> Workspace:
    """Create a workspace without data, and write `overrides` into its params.yaml."""
    if directory.exists():
        raise SystemExit(
            f"{directory} exists. Choose a new directory, so that no member is cached."
        )
    init.run(directory)
    workspace = Workspace(directory)
    yaml_io.update_params_file(workspace.params_file, overrides)
    return workspace


def create_mnist_workspace(
    directory: Path, dataset_name: str, mirror: str | None, overrides: dict[str, object]
) -> Workspace:
    """Create a workspace whose data is `dataset_name`, a key of DATASET_DESCRIPTIONS."""
    if dataset_name == "mnist":
        source_params = {"data.source": "mnist", "data.mirror": mirror}
        return create_workspace(directory, overrides | source_params)
    workspace = create_workspace(directory, overrides)
    if dataset_name != "sample":
        tables = _create_tables(dataset_name, mirror)
        for file_name, table in zip(("train.csv", "test.csv"), tables, strict=True):
            mnist.write_csv(workspace.raw_directory / file_name, table[:, 1:], table[:, 0])
    return workspace


def _create_tables(dataset_name: str, mirror: str | None) -> list[np.ndarray]:
    """Return the training and the test table of `split` or `tenfold`, with the label first."""
    idx_files = mnist.download_files(mirror)
    splits = mnist.decode_idx(*idx_files[:2]), mnist.decode_idx(*idx_files[2:])
    tables = [np.column_stack([labels, pixels]) for pixels, labels in splits]
    if dataset_name == "split":
        shuffled_rows = np.random.default_rng(0).permutation(np.concatenate(tables))
        return np.split(shuffled_rows, [SPLIT_TRAIN_ROW_COUNT])
    return [np.tile(table, (10, 1)) for table in tables]
