"""Run `dvc repro` on several datasets, and compare with a ResNet-18 that trains for the same time.

Each DOWNLOAD is a directory that holds one dataset as it was published. Its workspace is
DIRECTORY/NAME, and its results go to benchmark.json there. The ResNet-18 needs
`pip install huggingface_hub safetensors`, and downloads its weights once.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import workspaces
from measure import measure_command

from pipeline import console, files

RESNET_SCRIPT = Path(__file__).resolve().with_name("resnet.py")


def run_benchmark(
    data_directory: Path, workspace_directory: Path, overrides: dict[str, object], use_flips: bool
) -> dict[str, Any]:
    """Run the pipeline and, if the test set has labels, the ResNet-18. Return their results."""
    overrides = overrides | {"data.source": str(data_directory.resolve())}
    workspace = workspaces.create_workspace(workspace_directory, overrides)
    seconds = measure_command("dvc repro", workspace.root, quiet=False).seconds
    metrics = json.loads((workspace.report_directory / "metrics.json").read_text())
    result = {"name": data_directory.name, "seconds": round(seconds), "metrics": metrics}
    if "test" in metrics:
        command = [sys.executable, RESNET_SCRIPT, str(seconds)]
        if use_flips:
            command.append("--flips")
        result["resnet"] = json.loads(subprocess.check_output(command, cwd=workspace.root))
    files.write_json(workspace.root / "benchmark.json", result)
    return result


def format_result_row(result: dict[str, Any]) -> list[object]:
    """Return one dataset's table row. A missing accuracy is an empty field."""
    metrics = result["metrics"]
    accuracies = [
        metrics["baseline"],
        metrics["oof_accuracy"],
        metrics.get("test", {}).get("ensemble_accuracy"),
        result.get("resnet", {}).get("accuracy"),
    ]
    accuracy_fields = [f"{accuracy:.2%}" if accuracy else "" for accuracy in accuracies]
    return [result["name"], result["seconds"], *accuracy_fields]


def main() -> None:
    """Run every dataset, and print a table of the times and accuracies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the parent of the new workspaces")
    parser.add_argument("data_directories", type=Path, nargs="+", metavar="DOWNLOAD")
    parser.add_argument(
        "--flips",
        nargs="*",
        default=[],
        metavar="NAME",
        help="the datasets on which the ResNet-18 trains with horizontal flips",
    )
    workspaces.add_params_option(parser)
    args = parser.parse_args()

    rows = []
    for data_directory in args.data_directories:
        workspace_directory = args.directory / data_directory.name
        use_flips = data_directory.name in args.flips
        result = run_benchmark(data_directory, workspace_directory, args.params, use_flips)
        rows.append(format_result_row(result))
    console.print_table(["data", "seconds", "baseline", "out of fold", "test", "ResNet-18"], rows)


if __name__ == "__main__":
    main()
