"""The description of the training data, by which all other images are read and checked."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from pipeline.config.schema import MetricName

Shape = tuple[int, int, int]  # height, width, channels
Scale = tuple[float, float]  # the values that become 0 and 255


class ImageFormat(BaseModel, frozen=True):
    """How the content of a file becomes uint8 images. The field names are manifest keys."""

    kind: Literal["table", "array", "pictures"] = "table"  # `pictures` are image files.
    shape: Shape
    channels_first: bool = False
    transpose: bool = False
    scale: Scale | None = None  # None is 0 to 255 or 0 to 1.
    is_unit_scale: bool | None = None  # whether the values ran from 0 to 1; None if unknown
    # The gray level behind transparent pixels; None chooses white or black for each image.
    alpha_background: int | Literal["ignore"] | None = None
    has_encoded_images: bool = False  # whether an `array` held an image file in each row
    label_name: str | None = None
    id_name: str | None = None
    bare_ids: bool = False  # whether the id of an image file omits its extension
    pixel_names: list[str] = []  # in image order; empty without a header
    pixel_columns: list[int] = []  # each pixel's column index, in stored order; empty if unnamed


class Schema(ImageFormat, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The format, the classes and the statistics of a training set."""

    source: str  # sample, mnist, a directory, kaggle:NAME or Python
    file: str
    row_count: Annotated[int, Field(alias="rows")]
    digest: str  # of the pixels and labels, independent of the file format
    classes: list[str]
    label_type: str | None = None  # the NumPy dtype, if the labels came from Python
    label_values: list[Any] | None = None  # each class's exact Python label, encoded as JSON
    feature_count: int | None = None  # the columns of the DataFrame given to `fit`
    feature_names: list[str] | None = None  # their names, if all are strings
    max_pixel_value: Annotated[int, Field(alias="peak")]
    brightness: float  # the median of each image's maximum
    mean_image: list[int]
    metric: MetricName = "accuracy"  # the one that the sample submission suggests
    groups_digest: str | None = None  # None if only identical images share a group
    excluded: list[int] = []  # rows that are scored, but that no member trains on

    def resolve_metric(self, metric: str) -> str:
        """Return the value of `validation.metric`, with `auto` resolved."""
        return self.metric if metric == "auto" else metric

    def is_same_data(self, other: Self) -> bool:
        """Return whether both have the same pixels, labels and classes."""
        return (self.digest, self.classes) == (other.digest, other.classes)
