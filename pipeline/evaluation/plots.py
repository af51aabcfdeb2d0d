"""Rendering charts, figures and images in one style."""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

PNG_SOFTWARE_TAG = "pixel-pipeline"
DPI = 110
# A decorator for functions that create or render a figure. It leaves the user's rcParams unchanged.
use_plot_style = matplotlib.rc_context(
    {
        "text.parse_math": False,  # A class may be named "$x$".
        "text.usetex": False,
        "svg.hashsalt": "pipeline",  # Equal charts give equal bytes.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


@use_plot_style
def create_line_chart(
    series: Mapping[str, tuple[Sequence[Any], Sequence[Any]]],
    x_label: str,
    y_label: str,
    is_percentage: bool = False,
    size_inches: tuple[float, float] = (4.4, 3.1),
) -> Figure:
    """Plot (x, y) values by legend label. A series whose y values are all None is omitted."""
    figure = Figure(figsize=size_inches)
    axes = figure.subplots()
    lines_by_label = {}
    for label, (x, y) in series.items():
        if set(y) != {None}:
            [lines_by_label[label]] = axes.plot(x, np.array(y, float), marker="o", markersize=3)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    if is_percentage:
        axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.5g}%")
    else:
        axes.set_ylim(bottom=0)
    location: Any = "outside right upper" if len(lines_by_label) > 2 else "outside upper left"
    figure.legend(list(lines_by_label.values()), list(lines_by_label), loc=location)
    return figure


@use_plot_style
def create_confusion_heatmap(matrix: np.ndarray) -> Figure:
    """Plot a confusion matrix of shape (class_count, class_count), normalized by true class."""
    fractions = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    figure = Figure(figsize=(4.4, 4.9))
    axes = figure.subplots()
    # A square-root color scale keeps rare errors visible. "none" embeds one pixel per entry.
    image = axes.imshow(
        np.ma.masked_equal(fractions, 0), "Blues", PowerNorm(0.5, 0, 1), interpolation="none"
    )
    axes.set(xlabel="predicted class index", ylabel="true class index")
    axes.spines[:].set_visible(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(nbins=6, integer=True))
    figure.colorbar(
        image,
        location="bottom",
        label="fraction of the true class's rows",
        ticks=[0, 0.05, 0.25, 0.5, 1],
        format=PercentFormatter(1, decimals=0),
        aspect=30,
    )
    return figure


@use_plot_style
def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return the content of a `png` or `svg` file."""
    metadata = {"Date": None} if file_format == "svg" else {"Software": PNG_SOFTWARE_TAG}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=file_format, dpi=DPI, metadata=metadata)
    return buffer.getvalue()


def is_rendered_png(path: Path) -> bool:
    """Return whether `render_figure` produced the file."""
    with suppress(OSError, ValueError), Image.open(path, formats=["PNG"]) as pil_image:
        return pil_image.info.get("Software") == PNG_SOFTWARE_TAG
    return False


def convert_to_rgb(image: np.ndarray, max_pixel_value: int) -> np.ndarray:
    """Convert an image of (height, width, channels) to uint8 RGB with the full range."""
    if image.shape[-1] != 3:
        image = image.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    return (image * (255 / max_pixel_value)).clip(0, 255).round().astype("uint8")


def encode_png(image: np.ndarray, max_pixel_value: int) -> bytes:
    """Return the content of a PNG file of one image."""
    buffer = io.BytesIO()
    Image.fromarray(convert_to_rgb(image, max_pixel_value)).save(buffer, "png")
    return buffer.getvalue()
