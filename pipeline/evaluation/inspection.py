"""The figures of `pipeline inspect`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.evaluation.plots import use_plot_style
from pipeline.formatting import escape_text, format_shape

FIGURE_WIDTH_INCHES = 10
GRID_COLUMN_COUNT = 8
GRID_ROW_HEIGHT_INCHES = 1.45  # an image of 1 inch, and its caption
MAX_TILE_COUNT = 128
VECTOR_ROW_LENGTH = 128
MAX_CLASS_COUNT = 15
MAX_CLASS_NAME_LENGTH = 12
MIN_LABELED_PROBABILITY = 0.005
SEPARATOR_COLOR = "#9aa3ad"
INPUT_LAYER_NAME = "scale"  # Its output has the shape of an image.


@use_plot_style
def create_image_grid(images: Sequence[np.ndarray], captions: Sequence[str], title: str) -> Figure:
    """Plot RGB images with their captions."""
    row_count = math.ceil(len(images) / GRID_COLUMN_COUNT)
    height = GRID_ROW_HEIGHT_INCHES * row_count + 0.5
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, height))
    figure.set_layout_engine("none")  # Automatic layout takes seconds for a hundred images.
    figure.text(0.01, 1 - 0.25 / height, escape_text(title))
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, GRID_COLUMN_COUNT)
        bottom = (GRID_ROW_HEIGHT_INCHES * (row_count - 1 - row) + 0.05) / height
        rectangle = column / GRID_COLUMN_COUNT, bottom, 1 / GRID_COLUMN_COUNT, 1 / height
        _plot_image(figure.add_axes(rectangle), image, caption, font_size=8)
    return figure


@use_plot_style
def create_activation_figure(
    image: np.ndarray,
    title: str,
    probabilities: Mapping[str, np.ndarray],
    classes: Sequence[str],
    member_index: int,
    activations: Mapping[str, np.ndarray],
    first_kernel: np.ndarray,
) -> Figure:
    """Plot one image, its predicted probabilities, and one member's kernel and activations.

    Args:
        image: RGB pixels.
        title: The image's caption.
        probabilities: Vectors of shape (class_count,) by name; the first is the ensemble's.
        classes: The class names.
        member_index: The member that `activations` and `first_kernel` belong to.
        activations: Each layer's output, by layer name.
        first_kernel: The weights of the first convolution or dense layer.
    """
    if first_kernel.ndim == 2:  # A dense layer's weights for one unit form an image too.
        input_shape = activations[INPUT_LAYER_NAME].shape
        if math.prod(input_shape) != len(first_kernel):
            input_shape = (1, -1, 1)
        first_kernel = first_kernel.reshape(*input_shape, first_kernel.shape[1])
    kernel_title = f"member {member_index}: weights of the first layer"
    mosaics = {kernel_title: _create_mosaic(first_kernel.mean(axis=2))}
    for name, values in activations.items():
        mosaics[f"{name}: {format_shape(values.shape)}"] = _create_mosaic(values)

    top_height = max(2.6, 0.2 * len(probabilities) + 0.8)
    mosaic_heights = [
        0.3 + min(1.6, FIGURE_WIDTH_INCHES * mosaic.shape[0] / mosaic.shape[1])
        for mosaic in mosaics.values()
    ]
    heights = [top_height, sum(mosaic_heights)]
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, sum(heights)))
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    image_axes, probability_axes = top.subplots(1, 2, width_ratios=[1, 2.5])
    _plot_image(image_axes, image, title, font_size=9)
    _plot_probabilities(probability_axes, probabilities, classes)
    height_ratios = [height - 0.25 for height in mosaic_heights]
    mosaic_axes = bottom.subplots(len(mosaics), height_ratios=height_ratios)
    for axes, (name, mosaic) in zip(mosaic_axes, mosaics.items(), strict=True):
        _plot_mosaic(axes, mosaic, name)
    bottom.supxlabel("red is positive and blue negative; each panel has its own scale", size=9)
    return figure


def _plot_image(axes: Axes, image: np.ndarray, title: str, font_size: int) -> None:
    axes.imshow(image, interpolation="nearest")
    axes.set_title(escape_text(title), size=font_size, pad=3)
    axes.set_axis_off()


def _plot_probabilities(
    axes: Axes, probabilities: Mapping[str, np.ndarray], classes: Sequence[str]
) -> None:
    matrix = np.array(list(probabilities.values()))
    class_indices = np.sort(np.argsort(-matrix[0])[:MAX_CLASS_COUNT])
    matrix = matrix[:, class_indices]
    class_labels = [escape_text(classes[index])[:MAX_CLASS_NAME_LENGTH] for index in class_indices]
    axes.imshow(matrix, "Blues", vmin=0, vmax=1.6, aspect="auto")  # light enough for black text
    axes.set_xticks(range(len(class_labels)), class_labels, size=8)
    axes.set_yticks(range(len(probabilities)), list(probabilities), size=8)
    axes.set_title("probability of each class, in %", size=9)
    for (row, column), probability in np.ndenumerate(matrix):
        if probability >= MIN_LABELED_PROBABILITY:
            axes.text(column, row, f"{100 * probability:.0f}", ha="center", va="center", size=8)


def _plot_mosaic(axes: Axes, mosaic: np.ndarray, title: str) -> None:
    color_limit = np.nanmax(np.abs(mosaic)) or 1
    axes.imshow(mosaic, "RdBu_r", vmin=-color_limit, vmax=color_limit, interpolation="nearest")
    axes.set_title(title, size=9, loc="left", pad=3)
    axes.set(anchor="W", facecolor=SEPARATOR_COLOR, xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=SEPARATOR_COLOR)


def _create_mosaic(values: np.ndarray) -> np.ndarray:
    """Tile feature maps of (height, width, count), or wrap a vector, with NaN in the gaps."""
    if values.ndim == 1:
        row_length = min(VECTOR_ROW_LENGTH, len(values))
        padded = np.pad(values, (0, -len(values) % row_length), constant_values=np.nan)
        return padded.reshape(-1, row_length)
    tiles = values[..., :MAX_TILE_COUNT]
    height, width, tile_count = tiles.shape
    column_count = min(tile_count, 16 if width > 12 or tile_count <= 32 else 32)
    padding = [(0, 1), (0, 1), (0, -tile_count % column_count)]
    padded = np.pad(tiles, padding, constant_values=np.nan)
    grid = padded.reshape(height + 1, width + 1, -1, column_count).transpose(2, 0, 3, 1)
    return grid.reshape(-1, column_count * (width + 1))[:-1, :-1]
