"""The results of discovery, which the readers follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from pipeline.data import fields
from pipeline.data.listing import DataFile
from pipeline.data.schema import Shape
from pipeline.data.table import Column
from pipeline.errors import DataError

Split = Literal["train", "val", "test"]
ROW_FIELDS = ("locations", "labels", "ids", "saved_index", "groups", "splits")


@dataclass(frozen=True)
class Annotations:
    """Everything about some rows except their pixels. Each list has one item per row."""

    locations: list[str]  # of each row's label, such as `train.csv, line 7`
    labels: list[str] | None = None
    ids: list[str] | None = None
    saved_index: list[str] | None = None  # of pandas or R: either ids or mere row numbers
    groups: list[str] | None = None  # An empty string is no group.
    splits: list[str] | None = None  # the values of a `split` or `Usage` column
    label_name: str | None = None
    id_name: str | None = None
    index_name: str | None = None
    group_name: str | None = None  # the column, or a description of the paths
    has_label_column: bool = False  # False if the labels come from paths, or there are none
    notes: tuple[str, ...] = ()  # the decisions, for the user

    @property
    def output_ids(self) -> list[str] | None:
        """The ids for a submission: the id column, or else an index that is not just a count."""
        if self.ids or not self.saved_index or fields.is_row_numbering(self.saved_index):
            return self.ids
        return self.saved_index

    def select_rows(self, indices: Sequence[int]) -> Self:
        """Return the annotations of the rows at `indices`."""
        lists = {name: getattr(self, name) for name in ROW_FIELDS}
        selected: dict[str, Any] = {
            name: items and [items[index] for index in indices] for name, items in lists.items()
        }
        return replace(self, **selected)

    def add_notes(self, *notes: str) -> Self:
        """Return a copy with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def create_error(self, index: int, reason: str, parameter: str | None = None) -> DataError:
        """Create an error about the row at `index`."""
        return DataError(f"{self.locations[index]}: {reason}", parameter)


@dataclass(frozen=True)
class TrainingLabels:
    """What the columns of a validation or test table are recognized by."""

    classes: Collection[str]
    label_name: str | None
    id_name: str | None
    group_name: str | None = None


@dataclass(frozen=True)
class PixelColumns:
    """Which columns of a table hold pixels."""

    header: list[str]  # empty if there is none
    pixel_indices: list[int]  # in the order in which the training file stores the pixels
    other_indices: list[int]
    shape: Shape  # The pixels may still show that another shape of this size is the right one.
    is_single_column: bool = False  # whether one field holds all of a row's pixels

    def get_pixel_name(self, pixel_index: int) -> str:
        """Name a pixel for an error message."""
        if self.is_single_column:
            return f"pixel {pixel_index + 1}"
        column_index = self.pixel_indices[pixel_index]
        return self.header[column_index] if self.header else f"column {column_index + 1}"


@dataclass(frozen=True)
class PixelSource:
    """Images in the rows of a table or an array."""

    files: list[DataFile]  # one file, or its shards in order
    label_files: list[DataFile] = field(default_factory=list)
    id_files: list[DataFile] = field(default_factory=list)  # arrays, like `group_files`
    group_files: list[DataFile] = field(default_factory=list)
    split_filter: Split | None = None  # selects rows by the table's split column
    sample_id_name: str | None = None  # the sample submission's name for the id column


@dataclass(frozen=True)
class ImageSource:
    """Image files, with the ids and labels that a table or their paths give them."""

    name: str
    files: list[DataFile]
    annotations: Annotations
    table_files: list[DataFile] = field(default_factory=list)
    # Without a table, each file's directories below its split's, which may name its class.
    subdirectories: list[list[str]] = field(default_factory=list)
    is_single_input: bool = False  # one file passed to `predict`, which may be a drawing


Source = PixelSource | ImageSource


@dataclass(frozen=True)
class SampleSubmission:
    """The parsed sample submission, without a saved index."""

    file: DataFile
    columns: list[Column]
    id_position: int  # among `columns`
    ids: list[str]
    locations: list[str]

    @property
    def prediction_columns(self) -> list[Column]:
        """All columns except the id."""
        return self.columns[: self.id_position] + self.columns[self.id_position + 1 :]

    @property
    def prediction_names(self) -> list[str]:
        """The names of `prediction_columns`."""
        return [str(column) for column in self.prediction_columns]


@dataclass(frozen=True)
class DataLayout:
    """The role of every file of a download."""

    train: Sequence[Source]  # the training split, and then any validation splits
    test: Source | None
    sample_submission: SampleSubmission | None
    ignored_files: dict[str, list[DataFile]]  # by the reason


def list_source_files(source: Source) -> list[DataFile]:
    """List the files that `source` reads, including those of its annotations."""
    if isinstance(source, ImageSource):
        return [*source.files, *source.table_files]
    return [*source.files, *source.label_files, *source.id_files, *source.group_files]
