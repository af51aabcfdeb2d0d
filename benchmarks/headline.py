"""Compare a full `dvc repro` with the plain-Keras baseline on the same machine.

Each seed gets a new workspace, DIRECTORY/seed-N, and its results go to benchmark.json there.
If the backend detects a GPU, both train on it. The baseline is timed with and without oneDNN, and
the faster run is used. With `--data split`, the errors are compared with those of reference.py.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import reference
import workspaces
from measure import measure_command

from pipeline import files
from pipeline.config import presets
from pipeline.data.dataset import Dataset

BASELINE_SCRIPT = Path(__file__).resolve().with_name("baseline.py")
NOTEBOOK_PASS_COUNT = 15 * 30 * 0.9  # members * epochs * fraction of the rows used for training


def measure_baseline_throughput(directory: Path, backend: str, use_onednn: bool) -> float:
    """Return the images per second of baseline.py in the workspace `directory`."""
    variables = {"KERAS_BACKEND": backend, "TF_ENABLE_ONEDNN_OPTS": str(int(use_onednn))}
    command = [sys.executable, BASELINE_SCRIPT]
    return json.loads(subprocess.check_output(command, cwd=directory, env=os.environ | variables))


def run_benchmark(directory: Path, args: argparse.Namespace, seed: int) -> dict[str, Any]:
    """Run the pipeline and the baseline in a new workspace, and return their results."""
    overrides = presets.get_preset_overrides(args.preset)
    overrides |= {"ensemble.seed": seed, "train.backend": args.backend}
    overrides |= args.params
    workspace = workspaces.create_mnist_workspace(directory, args.data, args.mirror, overrides)
    usage = measure_command("dvc repro", directory, quiet=False)

    plain_throughput = measure_baseline_throughput(directory, args.backend, use_onednn=False)
    onednn_throughput = measure_baseline_throughput(directory, args.backend, use_onednn=True)
    row_count = Dataset.load(workspace.prepared_directory).schema.row_count
    baseline_seconds = NOTEBOOK_PASS_COUNT * row_count / max(plain_throughput, onednn_throughput)

    metrics = json.loads((workspace.report_directory / "metrics.json").read_text())
    comparison = reference.compare_with_reference(workspace) if args.data == "split" else {}
    return {
        "preset": args.preset,
        **metrics["test"],
        **comparison,
        "oof_accuracy": metrics["oof_accuracy"],
        "seconds": round(usage.seconds, 1),
        "peak_gb": round(usage.max_rss_gb, 2),
        "baseline_images_a_second": {
            "plain": round(plain_throughput),
            "oneDNN": round(onednn_throughput),
        },
        "baseline_seconds_extrapolated": round(baseline_seconds),
        "ratio": round(baseline_seconds / usage.seconds, 1),
    }


def main() -> None:
    """Print each seed's results, and the mean accuracy and speedup."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the parent of the new workspaces")
    parser.add_argument("--preset", default="default", choices=presets.list_presets())
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 100, 200])
    parser.add_argument("--backend", default="tensorflow")
    workspaces.add_workspace_options(parser)
    args = parser.parse_args()

    results = []
    for seed in args.seeds:
        directory = args.directory / f"seed-{seed}"
        result = run_benchmark(directory, args, seed)
        files.write_json(directory / "benchmark.json", result)
        print(f"seed {seed}: {result}", flush=True)
        results.append(result)
    mean_accuracy = statistics.mean(result["ensemble_accuracy"] for result in results)
    mean_speedup = statistics.mean(result["ratio"] for result in results)
    print(f"mean of {len(results)}: {mean_accuracy:.3%} at {mean_speedup:.1f}x")


if __name__ == "__main__":
    main()
