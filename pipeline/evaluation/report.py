"""Rendering report.html, a single page that needs no network."""

import base64
import html
import json
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from pipeline.ensemble.aggregation import apply_temperature
from pipeline.evaluation import plots
from pipeline.evaluation.confusion import ConfusionView
from pipeline.evaluation.results import EvaluationResult
from pipeline.evaluation.split_predictions import SplitPredictions
from pipeline.evaluation.summary import list_remarks
from pipeline.formatting import format_count
from pipeline.network.deskew import deskew_images
from pipeline.training import augmentation

TEMPLATE_PATH = Path(__file__).with_suffix(".html")
GALLERY_SIZE = 30
AUGMENTED_IMAGE_COUNT, AUGMENTATIONS_PER_IMAGE = 5, 6
MAX_EXPANDED_CLASS_COUNT = 30  # With more classes, the per-class listings start collapsed.
MAX_COMPACT_CAPTION_LENGTH = 22  # Longer caption lines go beside the image instead of below it.
RANKED_ROW_COUNT = 10  # in the tables of the most frequent confusions and of the lowest recalls
# A line breaks between tokens: words and path components. A token that is wider than its container
# breaks between its segments, which end in an underscore or a hyphen.
TOKEN_BOUNDARY_PATTERN = re.compile(r"(\s+)|(?<=\w/)")
SEGMENT_BOUNDARY_PATTERN = re.compile(r"(?<=[_-])(?=[^\W_])")


@dataclass(frozen=True)
class Thumbnail:
    """An image in a gallery."""

    data_uri: str
    caption_lines: tuple[str, ...]


@dataclass(frozen=True)
class ErrorSection:
    """The error analysis of one split."""

    split: SplitPredictions
    confusion: ConfusionView
    heatmap_uri: str | None  # None if the confusion matrix fits as a table in every viewport
    class_indices_by_recall: list[int]  # increasing; without the classes that have no rows
    gallery: list[Thumbnail]


class HtmlReport(str):
    """The HTML of a report. A notebook shows it in an iframe, which isolates its styles."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox width="100%" height="700" srcdoc="{html.escape(self)}"></iframe>'

    def __repr__(self) -> str:
        """Summarize the page instead of printing it."""
        return f"<HtmlReport of {len(self):,} characters>"


def render_report(result: EvaluationResult) -> HtmlReport:
    """Render the page, with all images and charts inline."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(
        format_percentage=_format_percentage,
        format_integer="{:,}".format,
        format_count=format_count,
        format_param=_format_param,
        split_tokens=_split_tokens,
        get_max_caption_length=_get_max_caption_length,
    )
    train, classes = result.train, result.train.schema.classes
    _, first_indices, class_sizes = np.unique(train.labels, return_index=True, return_counts=True)
    class_examples = [
        _create_thumbnail(result, train.images[index], name, format_count(size, "row"))
        for index, name, size in zip(first_indices, classes, class_sizes, strict=True)
    ]
    content = environment.from_string(TEMPLATE_PATH.read_text("utf-8")).render(
        result=result,
        schema=train.schema,
        classes=classes,
        min_pixel_value=int(train.images.min()),
        remarks=list_remarks(result),
        class_examples=class_examples,
        augmentation_strips=_create_augmentation_strips(result, first_indices),
        charts=_create_charts(result),
        error_sections=[_create_error_section(result, split) for split in result.splits],
        disagreement_gallery=_create_disagreement_gallery(result),
        has_many_classes=len(classes) > MAX_EXPANDED_CLASS_COUNT,
        max_compact_caption_length=MAX_COMPACT_CAPTION_LENGTH,
        ranked_row_count=RANKED_ROW_COUNT,
    )
    return HtmlReport(content)


def _format_percentage(fraction: float | None) -> str:
    return "\N{EN DASH}" if fraction is None or np.isnan(fraction) else f"{fraction:.2%}"


def _format_probability(probability: float) -> str:
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _split_tokens(text: str) -> list[list[str]]:
    """Split `text` into tokens, each a list of segments. Their concatenation is `text`."""
    tokens = TOKEN_BOUNDARY_PATTERN.split(text)
    return [SEGMENT_BOUNDARY_PATTERN.split(token) for token in tokens if token]


def _get_max_caption_length(thumbnails: list[Thumbnail]) -> int:
    lines = (line for thumbnail in thumbnails for line in thumbnail.caption_lines)
    return max(map(len, lines), default=0)


def _format_param(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _create_data_uri(image_subtype: str, content: bytes) -> str:
    return f"data:image/{image_subtype};base64,{base64.b64encode(content).decode()}"


def _create_chart_uri(figure: Figure) -> str:
    return _create_data_uri("svg+xml", plots.render_figure(figure, "svg"))


def _create_thumbnail(result: EvaluationResult, image: np.ndarray, *caption: str) -> Thumbnail:
    png = plots.encode_png(image, result.train.schema.max_pixel_value)
    return Thumbnail(_create_data_uri("png", png), caption)


def _create_augmentation_strips(
    result: EvaluationResult, row_indices: np.ndarray
) -> list[list[Thumbnail]]:
    """Return rows of an image and its augmentations. Strip i uses the config of member i."""
    members, rng, strips = result.ensemble.members, np.random.default_rng(0), []
    for index, image in enumerate(result.train.images[row_indices[:AUGMENTED_IMAGE_COUNT]]):
        config = members[index % len(members)].config
        augment, max_value = config.augment, config.max_pixel_value
        copies = np.array([image] * AUGMENTATIONS_PER_IMAGE)
        if target_std := config.model.straighten:
            copies = deskew_images(copies, target_std, max_value, np, augmentation.resample_images)
        transforms = augmentation.draw_transforms(augment, image.shape, len(copies), rng)
        augmented = augmentation.preview_transforms(copies, transforms, augment, max_value)
        strips.append([_create_thumbnail(result, version) for version in (image, *augmented)])
    return strips


def _create_charts(result: EvaluationResult) -> dict[str, str]:
    """Return the data URI of each chart by name."""

    def get_series(points: list[dict], x_key: str, y_key: str) -> tuple[list, list]:
        return [point[x_key] for point in points], [point[y_key] for point in points]

    curves, sizes, figures = result.learning_curves, result.ensemble_size_curve, {}
    for name in ("loss", "accuracy"):
        series = {
            "training (augmented)": get_series(curves, "epoch", f"train_{name}"),
            "validation": get_series(curves, "epoch", f"held_out_{name}"),
        }
        figures[name] = plots.create_line_chart(series, "epoch", name, name == "accuracy")
    if sizes:
        series = {
            "changed by adding the last member": get_series(sizes, "members", "answers_changed"),
            "different from the full ensemble": get_series(
                sizes, "members", "answers_unlike_all_members"
            ),
        }
        figures["changes"] = plots.create_line_chart(series, "members", "test predictions")
    if split := result.test_split:
        member_counts, error_counts = get_series(sizes, "members", "errors")
        accuracies = [1 - error_count / len(split.labels) for error_count in error_counts]
        series = {"test rows": (member_counts, accuracies)}
        figures["size"] = plots.create_line_chart(series, "members", "accuracy", is_percentage=True)
    return {name: _create_chart_uri(figure) for name, figure in figures.items()}


def _create_error_section(result: EvaluationResult, split: SplitPredictions) -> ErrorSection:
    confusion = ConfusionView(split.confusion_matrix, result.train.schema.classes)
    heatmap_uri = None
    if not confusion.fits_narrow_viewport:
        heatmap_uri = _create_chart_uri(plots.create_confusion_heatmap(confusion.matrix))
    _, recalls, _ = split.per_class_scores.T
    class_indices = sorted(np.unique(split.labels).tolist(), key=lambda index: recalls[index])
    gallery = _create_error_gallery(result, split)
    return ErrorSection(split, confusion, heatmap_uri, class_indices, gallery)


def _create_error_gallery(result: EvaluationResult, split: SplitPredictions) -> list[Thumbnail]:
    """Return the misclassified rows, by increasing probability of their label."""
    rows = result.test if result.test and split is result.test_split else result.train
    classes, thumbnails = result.train.schema.classes, []
    for index in split.error_indices[:GALLERY_SIZE]:
        row_index, probabilities = split.row_indices[index], split.probabilities[index]
        label, predicted_label = split.labels[index], split.predicted_labels[index]
        caption = (
            f"label {classes[label]} ({_format_probability(probabilities[label])})",
            f"predicted {classes[predicted_label]} "
            f"({_format_probability(probabilities[predicted_label])})",
            rows.format_location(row_index),
        )
        thumbnails.append(_create_thumbnail(result, rows.images[row_index], *caption))
    return thumbnails


def _create_disagreement_gallery(result: EvaluationResult) -> list[Thumbnail]:
    """Return test rows by increasing vote agreement, and then by calibrated confidence."""
    test, prediction = result.test, result.test_prediction
    if test is None or prediction is None:
        return []
    votes = prediction.count_votes()
    majority_counts, vote_counts = votes.max(axis=1), votes.sum(axis=1)
    # Temperature scaling can reorder the rows' confidences, so sort by the values in the captions.
    calibrated = apply_temperature(prediction.mean_probabilities, result.ensemble.temperature)
    row_indices = np.lexsort((calibrated.max(axis=1), majority_counts / vote_counts))
    classes, thumbnails = result.train.schema.classes, []
    for row_index in row_indices[:GALLERY_SIZE]:
        probabilities = calibrated[row_index]
        top_classes = np.argsort(-probabilities, kind="stable")[:2]
        agreement = f"agreement {majority_counts[row_index]}/{vote_counts[row_index]}"
        caption = (
            *([agreement] if prediction.member_count > 1 else []),
            *(
                f"{classes[index]} ({_format_probability(probabilities[index])})"
                for index in top_classes
            ),
            f"id {test.ids[row_index]}" if test.ids else test.format_location(row_index),
        )
        thumbnails.append(_create_thumbnail(result, test.images[row_index], *caption))
    return thumbnails
