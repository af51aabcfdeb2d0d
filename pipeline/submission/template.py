"""The header, the ids and the type of prediction that a submission must have."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import ConfigDict, Field

from pipeline.config.schema import DataConfig
from pipeline.data import joins
from pipeline.data.discovery import names
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import SampleSubmission
from pipeline.data.schema import Schema
from pipeline.errors import DataError
from pipeline.formatting import format_count
from pipeline.submission import class_mapping

DEFAULT_ID_NAME, DEFAULT_LABEL_NAME = "ImageId", "Label"  # as in Digit Recognizer


@dataclass(frozen=True)
class Template:
    """The format of a submission. The aliases are the keys in stored probabilities."""

    header: list[str]
    # Each id, in the order of the submission, with the index of its test image.
    row_indices: Annotated[dict[str, int], Field(alias="rows")]
    id_column: int = 0
    # The class of each probability column, or None if a label is submitted.
    probability_class_indices: Annotated[list[int] | None, Field(alias="shares")] = None
    labels: list[str] | None = None  # what is written for each class, unless that is its name

    __pydantic_config__ = ConfigDict(serialize_by_alias=True)


def create_template(
    test: ImageSet,
    sample: SampleSubmission | None,
    schema: Schema,
    config: DataConfig,
    metric_name: str,
) -> Template:
    """Derive the format from the sample submission, or without one from the data's own names.

    Args:
        test: The images to predict.
        sample: The sample submission, if it describes `test`.
        schema: The training schema.
        config: Its `submission_labels` maps the classes to the submitted labels.
        metric_name: `validation.metric`. With auc or log_loss, zeros stand for probabilities.

    Raises:
        DataError: If the sample does not fit the test images, or its meaning is ambiguous.
    """
    labels = class_mapping.resolve_configured_labels(config, schema.classes)
    if sample is None:
        ids = test.annotations.output_ids or [str(index + 1) for index in range(len(test.images))]
        row_indices = {row_id: index for index, row_id in enumerate(ids)}
        return Template(_create_default_header(test, schema), row_indices, labels=labels)

    header, row_indices = [str(column) for column in sample.columns], _join_ids(test, sample)
    if len(sample.prediction_columns) > 1:
        class_indices = class_mapping.match_class_columns(sample, schema.classes, labels)
        return Template(header, row_indices, sample.id_position, class_indices)
    if class_mapping.holds_probabilities(sample, schema.classes, metric_name):
        class_index = class_mapping.find_positive_class(sample, schema.classes, labels)
        return Template(header, row_indices, sample.id_position, [class_index])
    labels = labels or class_mapping.infer_labels(sample, schema.classes)
    labels = None if labels == schema.classes else labels
    return Template(header, row_indices, sample.id_position, labels=labels)


def suggest_metric(sample: SampleSubmission | None, classes: list[str]) -> str:
    """Return the metric that competitions with such a sample submission usually use."""
    if sample and len(sample.prediction_columns) > 1:
        return "log_loss"
    if sample and class_mapping.holds_probabilities(sample, classes, "auto"):
        return "auc"
    return "accuracy"


def _create_default_header(test: ImageSet, schema: Schema) -> list[str]:
    annotations = test.annotations
    id_name = annotations.id_name or (schema.id_name if annotations.ids else None)
    if annotations.output_ids and not annotations.ids:
        id_name = annotations.index_name or None
    label_name = schema.label_name or DEFAULT_LABEL_NAME
    is_column_number = label_name == "V1" or not (
        names.get_column_type(label_name) or label_name[0].isalpha()
    )
    if is_column_number or (id_name is None and label_name.lower() == "label"):
        label_name = DEFAULT_LABEL_NAME
    return [id_name or DEFAULT_ID_NAME, label_name]


def _join_ids(test: ImageSet, sample: SampleSubmission) -> dict[str, int]:
    if len(sample.ids) != len(test.images):
        raise DataError(
            f"{sample.file} has {format_count(len(sample.ids), 'row')}, but {test.name} has "
            f"{len(test.images):,}. One is truncated, or they are from different competitions."
        )
    indices = joins.match_rows(sample.ids, sample.file, test.annotations, test.name)
    row_indices = {}
    for row_id, index, location in zip(sample.ids, indices, sample.locations, strict=True):
        if index is None:
            id_name = test.annotations.id_name
            advice = (
                f" If its column {id_name} is not the id, set data.id_column." if id_name else ""
            )
            message = f"{location}: the id {row_id!r} is not in {test.name}.{advice}"
            raise DataError(message, "data.id_column" if id_name else None)
        row_indices[row_id] = index
    return row_indices
