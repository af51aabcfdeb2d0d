"""Writing small downloads to data/raw, and loading them."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pipeline.config.schema import DataConfig
from pipeline.data.dataset import Dataset
from pipeline.data.image_set import ImageSet
from pipeline.errors import DataError
from pipeline.workspace.data_loader import DataLoader, PredictionInput
from pipeline.workspace.paths import Workspace

RAW_DIRECTORY = Path("data/raw")
CLASS_NAMES = ("ant", "bee", "fly")
TRAIN_INDICES, VAL_INDICES, TEST_INDICES = range(12), range(12, 18), range(18, 24)
SPLIT_INDICES = {"train": TRAIN_INDICES, "val": VAL_INDICES, "test": TEST_INDICES}


@dataclass(frozen=True)
class Download:
    """The loaded splits of a download, and the files that were ignored."""

    train: ImageSet
    dataset: Dataset
    test: PredictionInput | None
    ignored_paths: set[str]

    @property
    def train_labels(self):
        """The label of each training image, by its index."""
        return get_labels_by_index(self.train)

    @property
    def test_labels(self):
        """The label of each test image, or None, by its index."""
        return get_labels_by_index(self.test.image_set) if self.test else {}

    @property
    def submission_indices(self):
        """The index of the image that each id of the submission refers to."""
        indices = decode_indices(self.test.image_set)
        return {row_id: indices[row] for row_id, row in self.test.template.row_indices.items()}


def create_pixels(index):
    """Return an 8x8 image whose first pixel is `index`."""
    pixels = np.random.default_rng(index).integers(0, 256, (8, 8), "uint8")
    pixels[0, :3] = index, 0, 255
    return pixels


def decode_indices(image_set):
    return image_set.images[:, 0, 0, 0].tolist()


def get_labels_by_index(image_set):
    indices = decode_indices(image_set)
    assert len(set(indices)) == len(indices)
    return dict(zip(indices, image_set.labels or [None] * len(indices), strict=True))


def get_class_name(index):
    return CLASS_NAMES[index % 3]


def create_labels(*index_ranges, class_names=CLASS_NAMES):
    return {i: class_names[i % len(class_names)] for indices in index_ranges for i in indices}


def save_to_bytes(save, *arguments, **options):
    save(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def encode_image(image, image_format="png", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    return save_to_bytes(image.save, image_format, **options)


def create_images(pattern, indices, class_names=CLASS_NAMES):
    """Return PNG content by path, whatever the extension.

    `pattern` may use `index`, `label`, `row` (from 0 in `indices`) and `number` (within a class).
    """
    return {
        pattern.format(
            index=index,
            label=class_names[index % len(class_names)],
            row=row,
            number=row // len(class_names),
        ): encode_image(create_pixels(index))
        for row, index in enumerate(indices)
    }


def create_csv(header, row_pattern, indices, class_names=CLASS_NAMES):
    """Return a table with a row for each index. `row_pattern` is as in `create_images`."""
    rows = [
        row_pattern.format(
            index=index,
            label=class_names[index % len(class_names)],
            row=row,
            number=row // len(class_names),
        )
        for row, index in enumerate(indices)
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def create_parquet(indices, labels):
    images = [{"bytes": encode_image(create_pixels(i)), "path": f"{i}.png"} for i in indices]
    return pd.DataFrame({"image": images, "label": labels}).to_parquet()


def create_zip(contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in contents.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def write_files(contents):
    """Write each content to its path below RAW_DIRECTORY. None deletes the file."""
    for relative_path, content in contents.items():
        path = RAW_DIRECTORY / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def load_download(contents=None, **params):
    write_files(contents or {})
    loader = DataLoader(Workspace(Path()), DataConfig(**params))
    train = loader.load_training_split()
    dataset = loader.load_training_set(train)
    ignored_paths = {file.path for files in loader.layout.ignored_files.values() for file in files}
    return Download(train, dataset, loader.load_input(dataset.schema), ignored_paths)


def assert_rejected(contents, *expected_texts, parameter=None, **params):
    """Assert a DataError about `parameter` that has each location or value, and return it."""
    with pytest.raises(DataError) as error:
        load_download(contents, **params)
    for text in (*expected_texts, parameter or ""):
        assert text in str(error.value)
    assert error.value.parameter == parameter
    return error.value
