"""Time the same members on the local pool and on a Dask cluster of this machine's cores."""

import argparse
import shutil
import tempfile
from pathlib import Path

from distributed import LocalCluster
from measure import measure_command

from pipeline.config import yaml_io
from pipeline.parallel import resources
from pipeline.workspace.paths import Workspace


def time_training(workspace: Workspace, member_count: int, options: str = "") -> float:
    """Return the seconds of `pipeline train` in a copy of `workspace` with an empty cache."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = Workspace(Path(temporary_directory))
        shutil.copytree(workspace.prepared_directory, copy.prepared_directory)
        shutil.copy(workspace.params_file, copy.params_file)
        yaml_io.update_params_file(copy.params_file, {"ensemble.size": member_count})
        measure_command("pipeline plan", copy.root)
        return measure_command(f"pipeline train {options}", copy.root).seconds


def main() -> None:
    """Print both times and the cluster's overhead."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a workspace whose data has been prepared")
    parser.add_argument("member_count", type=int, nargs="?", default=4)
    args = parser.parse_args()

    workspace = Workspace(args.directory)
    local_seconds = time_training(workspace, args.member_count)
    with LocalCluster(
        n_workers=resources.count_cores(), threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        options = f"--scheduler {cluster.scheduler_address}"
        cluster_seconds = time_training(workspace, args.member_count, options)
    overhead = cluster_seconds / local_seconds - 1
    print(f"local {local_seconds:.1f} s, cluster {cluster_seconds:.1f} s, overhead {overhead:.1%}")


if __name__ == "__main__":
    main()
