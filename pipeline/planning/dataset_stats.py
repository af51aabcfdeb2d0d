"""The properties of a training set that the planning rules use."""

from dataclasses import dataclass

import numpy as np

from pipeline.config.schema import ValidationConfig
from pipeline.data.dataset import Dataset
from pipeline.data.schema import Shape

DIGIT_SIZE_RANGE = range(24, 33)  # in pixels; the digit architecture was designed for 28
BLACK_BORDER_THRESHOLD = 0.5  # the fraction of border pixels that are black
BLACK_LEVEL = 1 / 50  # as a fraction of the maximum pixel value
BORDER_SAMPLE_SIZE = 2000  # images


@dataclass(frozen=True)
class DatasetStats:
    """The size and the appearance of a training set."""

    train_row_count: int  # of one member
    input_shape: Shape
    class_count: int
    black_border_fraction: float
    metric_name: str = "accuracy"

    @property
    def has_black_border(self) -> bool:
        """Whether the images look like drawings on a black background."""
        return self.black_border_fraction > BLACK_BORDER_THRESHOLD

    @property
    def is_digit_sized(self) -> bool:
        """Whether the images are grayscale and about as large as MNIST's."""
        height, width, channel_count = self.input_shape
        return channel_count == 1 and height in DIGIT_SIZE_RANGE and width in DIGIT_SIZE_RANGE

    @property
    def is_deskew_candidate(self) -> bool:
        """Whether the images are of the only type on which deskewing is known to help."""
        return self.is_digit_sized and self.has_black_border


def compute_dataset_stats(dataset: Dataset, validation: ValidationConfig) -> DatasetStats:
    """Measure `dataset`, counting only the rows that one member trains on."""
    schema = dataset.schema
    row_count = schema.row_count - len(schema.excluded)
    validation_row_count = row_count // validation.folds if validation.folds else 0
    images = dataset.images[:: max(1, schema.row_count // BORDER_SAMPLE_SIZE)]
    border = np.concatenate([images[:, [0, -1]].ravel(), images[:, :, [0, -1]].ravel()])
    return DatasetStats(
        train_row_count=row_count - validation_row_count,
        input_shape=schema.shape,
        class_count=len(schema.classes),
        black_border_fraction=float(np.mean(border <= schema.max_pixel_value * BLACK_LEVEL)),
        metric_name=schema.resolve_metric(validation.metric),
    )
