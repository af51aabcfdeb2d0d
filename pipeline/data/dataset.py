"""The training set as arrays. Once it is saved, all workers memory-map the same files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from pipeline import files
from pipeline.data.image_set import ImageSet, format_location
from pipeline.data.schema import Schema
from pipeline.errors import ArtifactError

SCHEMA_FILE_NAME = "schema.json"
ARRAY_FIELDS = ("images", "labels", "lines", "image_hashes", "ids", "unlabeled_images", "groups")
MEMORY_MAPPED_FIELDS = ("images", "unlabeled_images")


@dataclass(frozen=True)
class Dataset:
    """The training images, their labels, and their description."""

    schema: Schema
    images: np.ndarray  # uint8, (row_count, height, width, channels)
    labels: np.ndarray  # indices into `schema.classes`
    lines: np.ndarray  # each row's line number in the training file
    image_hashes: np.ndarray
    ids: np.ndarray  # strings; empty if the file has none
    unlabeled_images: np.ndarray  # empty unless `ensemble.pseudo_labels` is set
    groups: np.ndarray  # uint64; rows with equal values share a fold

    def list_ids(self) -> list[str]:
        """Return the file's ids or, as in a submission, the row numbers from 1."""
        return self.ids.tolist() or [str(index + 1) for index in range(self.schema.row_count)]

    def add_unlabeled_images(self, test: ImageSet) -> Self:
        """Return a copy that holds the test images that are not duplicates of training images."""
        is_new = ~np.isin(test.image_hashes, self.image_hashes)
        return replace(self, unlabeled_images=test.images[is_new])

    def update_schema(self, **fields: object) -> Self:
        """Return a copy with some fields of the schema replaced."""
        return replace(self, schema=self.schema.model_copy(update=fields))

    def format_location(self, index: int) -> str:
        """Describe where a row is in the training data, such as `line 7`."""
        row_id = self.ids[index] if len(self.ids) else ""
        return format_location(self.schema, self.lines[index], row_id)

    def save(self, directory: Path) -> None:
        """Write one .npy file per array, and the schema."""
        for name in ARRAY_FIELDS:
            with files.replace_atomically(directory / f"{name}.npy") as path:
                np.save(path, getattr(self, name))
        files.write_bytes(directory / SCHEMA_FILE_NAME, self.schema.model_dump_json().encode())

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote. Raises ArtifactError if it is missing or corrupted."""
        try:
            schema = Schema.model_validate_json((directory / SCHEMA_FILE_NAME).read_bytes())
            arrays = {
                name: np.load(
                    directory / f"{name}.npy", "r" if name in MEMORY_MAPPED_FIELDS else None
                )
                for name in ARRAY_FIELDS
            }
        except (OSError, ValueError, EOFError):
            raise ArtifactError(f"The dataset in {directory} is missing or corrupted.") from None
        return cls(schema, **arrays)
