"""Plot accuracy against time for the runs of headline.py.

Usage: python benchmarks/plot.py OUT.png DIRECTORY...
"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PUBLISHED_ACCURACY_PERCENT = 99.745
SAMPLING_ERROR_PERCENT = 0.1  # the half-width of the 95% interval on 10,000 test images


def main() -> None:
    """Draw one series for each directory, and one point for the notebook."""
    output_path, *directories = map(Path, sys.argv[1:])
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    baseline_minutes = []
    for directory in directories:
        results = [json.loads(path.read_text()) for path in directory.glob("*/benchmark.json")]
        if not results:
            raise SystemExit(f"{directory} has no */benchmark.json. Run headline.py first.")
        minutes = [result["seconds"] / 60 for result in results]
        accuracies = [100 * result["ensemble_accuracy"] for result in results]
        axes.scatter(minutes, accuracies, alpha=0.7, label=directory.name)
        baseline_minutes += [result["baseline_seconds_extrapolated"] / 60 for result in results]

    axes.scatter(
        np.mean(baseline_minutes),
        PUBLISHED_ACCURACY_PERCENT,
        color="black",
        marker="s",
        label="the notebook: published accuracy, extrapolated time",
    )
    axes.axhline(PUBLISHED_ACCURACY_PERCENT, color="black", linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="minutes, one point per run", ylabel="test accuracy, %")
    axes.set_ylim(
        PUBLISHED_ACCURACY_PERCENT - SAMPLING_ERROR_PERCENT,
        PUBLISHED_ACCURACY_PERCENT + SAMPLING_ERROR_PERCENT,
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(output_path, dpi=110)


if __name__ == "__main__":
    main()
