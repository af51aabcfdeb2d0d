"""Measure the time and memory of every local command in a new workspace with two members."""

import argparse
from pathlib import Path

import workspaces
from measure import measure_command

# Both variants use the cached members, so the study trains nothing.
STUDY_YAML = "repeats: 2\nvariants: {a: {}, b: {}}\n"
COMMANDS = (
    "pipeline --help",
    "pipeline models",
    "pipeline watch",
    "pipeline fetch",
    "pipeline prepare",
    "pipeline plan",
    "pipeline train",
    "pipeline predict",
    "pipeline evaluate",
    "pipeline predict --ensemble 1",
    "pipeline blend submissions/submission.csv submissions/submission-1.csv",
    "pipeline export",
    "pipeline validate submissions/submission.csv",
    "pipeline inspect --label 7",
    "pipeline inspect -i 0",
    "pipeline study same",
    "dvc commit --force dvc.yaml",
    "dvc repro",
    "pipeline use quick",
)


def main() -> None:
    """Print each command's wall time and peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the workspace to create")
    workspaces.add_workspace_options(parser)
    args = parser.parse_args()

    overrides = {"ensemble.size": 2} | args.params
    workspace = workspaces.create_mnist_workspace(args.directory, args.data, args.mirror, overrides)
    (workspace.study_directory / "same.yaml").write_text(STUDY_YAML)
    for command in COMMANDS:
        usage = measure_command(command, workspace.root)
        print(f"{usage.seconds:7.2f} s {usage.max_rss_gb:5.2f} GB  {command}", flush=True)


if __name__ == "__main__":
    main()
