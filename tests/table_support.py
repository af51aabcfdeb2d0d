"""Small tables of 8x8 digits, and functions that read them as `prepare` does."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import load_digits

from pipeline.config.schema import DataConfig
from pipeline.data import listing, loading, validation
from pipeline.data.dataset import Dataset
from pipeline.data.discovery import download
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import DataLayout, PixelSource
from pipeline.errors import DataError
from pipeline.submission.template import Template, create_template

ROW_COUNT = 60
DIGITS = load_digits()[0][:ROW_COUNT].reshape(-1, 28, 28)
LABELS = load_digits()[1][:ROW_COUNT].astype(int)
PIXELS = DIGITS[:, 2:26, 2:26].reshape(-1, 8, 3, 8, 3).max(axis=(2, 4)).reshape(-1, 64)
PIXELS[:, [0, 1, 2, -3, -2, -1]] = 0  # The corners are background, as in MNIST.
PIXEL_NAMES = [f"pixel{index}" for index in range(64)]
CSV_PATH = Path("digits.csv")
RAW_DIRECTORY = Path("data/raw")


@dataclass(frozen=True)
class Download:
    """The result of `read_download`."""

    train: ImageSet
    dataset: Dataset
    test: ImageSet | None
    template: Template | None


def create_frame(pixels=PIXELS, **leading_columns):
    """Return `leading_columns`, followed by one column per pixel."""
    frame = pd.DataFrame(pixels.reshape(len(pixels), -1)).add_prefix("pixel")
    return frame.assign(**leading_columns)[[*leading_columns, *frame.columns]]


def create_labeled_frame(pixels=PIXELS, labels=LABELS):
    return create_frame(pixels, label=labels)


def format_csv(frame=None, **options):
    frame = create_labeled_frame() if frame is None else frame
    return frame.to_csv(**{"index": False} | options)


def write_files(contents):
    """Write each text, array, dict of arrays or DataFrame to its path in RAW_DIRECTORY."""
    for name, content in contents.items():
        path = RAW_DIRECTORY / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif isinstance(content, dict):
            np.savez(path, **content)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif path.suffix == ".parquet":
            content.to_parquet(path)
        elif path.suffix == ".jsonl":
            content.to_json(path, orient="records", lines=True)
        else:
            content.to_csv(path, index=False)


def read_download(contents=None, metric_name="auto", **params):
    """Write `contents`, and read RAW_DIRECTORY with the `data.*` values in `params`."""
    write_files(contents or {})
    config = DataConfig(**params)
    layout = download.discover_layout(listing.list_files(RAW_DIRECTORY), "data/raw/", config)
    train = loading.load_training_split(layout, config)
    dataset = validation.create_dataset(train, "test", skip_checks=config.as_is)
    test = layout.test and loading.load_test_split(layout.test, config, dataset.schema)
    sample = layout.sample_submission
    template = test and create_template(test, sample, dataset.schema, config, metric_name)
    return Download(train, dataset, test, template)


def read_training_file(path, **params):
    layout = DataLayout([download.discover_input(Path(path))], None, None, {})
    return loading.load_training_split(layout, DataConfig(**params))


def read_training_csv(content, **params):
    """Return the Dataset of a CSV file with `content`."""
    CSV_PATH.write_bytes(content.encode() if isinstance(content, str) else content)
    train = read_training_file(CSV_PATH, **params)
    return validation.create_dataset(train, "test", skip_checks=params.get("as_is", False))


def read_test_csv(content, schema, **params):
    """Return the ImageSet of a CSV file with `content`."""
    CSV_PATH.write_bytes(content.encode())
    source = PixelSource([listing.get_file(CSV_PATH)])
    return loading.load_test_split(source, DataConfig(**params), schema)


def list_labels(dataset):
    return [dataset.schema.classes[index] for index in dataset.labels]


def assert_pixels_equal(images, expected_pixels):
    np.testing.assert_array_equal(
        images.reshape(len(images), -1), expected_pixels.reshape(len(expected_pixels), -1)
    )


@contextlib.contextmanager
def expect_data_error(*fragments, parameter=None):
    """Expect a DataError about `parameter` that names each location or value in `fragments`."""
    with pytest.raises(DataError) as error:
        yield
    message = str(error.value)
    assert error.value.parameter == parameter, message
    for fragment in (*fragments, parameter or ""):
        assert fragment in message
