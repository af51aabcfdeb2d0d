"""The images of one split with their annotations: the result of reading any format."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from pipeline.data.layout import Annotations
from pipeline.data.schema import ImageFormat, Shape
from pipeline.errors import DataError
from pipeline.files import compute_sha256
from pipeline.formatting import format_shape

MAX_IMAGE_VALUES = 2**20
MAX_TOTAL_VALUES = 4 * 2**30  # in all the images of a split
Metadata = tuple[str, ImageFormat, Annotations]


@dataclass(frozen=True)
class ImageSet:
    """Images, their format, and their labels, ids and groups."""

    name: str  # of the file or the directory
    images: np.ndarray  # uint8, (row_count, height, width, channels)
    lines: np.ndarray  # each row's line in a text file; in other formats its number, from 1
    image_format: ImageFormat
    annotations: Annotations

    @property
    def labels(self) -> list[str] | None:
        """The label of each row, as text."""
        return self.annotations.labels

    @property
    def ids(self) -> list[str] | None:
        """The id of each row, as text."""
        return self.annotations.ids

    @cached_property
    def image_hashes(self) -> np.ndarray:
        """A 64-bit hash of each image."""
        hashes = (hashlib.sha256(image).digest()[:8] for image in self.images)
        return np.frombuffer(b"".join(hashes), "<u8")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of all the images."""
        return compute_sha256(self.image_hashes.tobytes())

    def format_location(self, index: int) -> str:
        """Describe where a row is in its file or directory, such as `line 7`."""
        row_id = self.ids[index] if self.ids else ""
        return format_location(self.image_format, self.lines[index], row_id)

    def select_rows(self, indices: Sequence[int]) -> Self:
        """Return the rows at `indices`."""
        images, lines = self.images[list(indices)], self.lines[list(indices)]
        annotations = self.annotations.select_rows(indices)
        return replace(self, images=images, lines=lines, annotations=annotations)

    def to_arrays(self) -> list[np.ndarray]:
        """Serialize for the cache."""
        metadata = TypeAdapter(Metadata).dump_json((self.name, self.image_format, self.annotations))
        return [np.frombuffer(metadata, "uint8"), self.images, self.lines]

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray]) -> Self:
        """Restore the result of `to_arrays`."""
        metadata, images, lines = arrays
        name, image_format, annotations = TypeAdapter(Metadata).validate_json(metadata.tobytes())
        return cls(name, images, lines, image_format, annotations)


def format_location(image_format: ImageFormat, line: int, row_id: str) -> str:
    """Describe where a row is in its file or directory, such as `line 7`."""
    if image_format.kind == "pictures" and row_id:
        return row_id
    return f"line {line}" if image_format.kind == "table" else f"row {line}"


def check_size_limits(name: object, row_count: int, shape: Shape) -> None:
    """Raise DataError if one image, or all of them together, would be too large."""
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise DataError(
            f"{name}: images of {format_shape(shape)} exceed the limit of {MAX_IMAGE_VALUES:,} "
            "values each. Downscale them."
        )
    if row_count * math.prod(shape) > MAX_TOTAL_VALUES:
        raise DataError(
            f"{name}: {row_count:,} images of {format_shape(shape)} exceed the limit of "
            f"{MAX_TOTAL_VALUES / 2**30:g} GiB of pixels. Use fewer or smaller images."
        )
