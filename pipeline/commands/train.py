"""The `train` stage."""

import os

from pipeline import console
from pipeline.commands.training_setup import open_workspace_trainer
from pipeline.data.dataset import Dataset
from pipeline.ensemble.serialization import MANIFEST_FILE_NAME, save_ensemble
from pipeline.workspace import lockfile
from pipeline.workspace.paths import Workspace
from pipeline.workspace.plan_file import read_plan
from pipeline.workspace.stage_guard import guard_stage


def run(workspace: Workspace, worker_count: int | None, scheduler_address: str | None) -> None:
    """Train the members that are not cached, and save the ensemble to models/."""
    try:
        with guard_stage(workspace) as params:
            dataset = Dataset.load(workspace.prepared_directory)
            console.print_text(f"Data source: {dataset.schema.source}")
            plan = read_plan(workspace, params, dataset.schema)
            with open_workspace_trainer(
                workspace, dataset, params.backend, worker_count, scheduler_address
            ) as trainer:
                ensemble = trainer.train_ensemble(params, plan)
            save_ensemble(ensemble, workspace.model_directory)
    except BaseException:
        if _has_dvc_deleted_models(workspace):
            console.print_error("Training stopped. `dvc checkout` restores the previous models/.")
        raise


def _has_dvc_deleted_models(workspace: Workspace) -> bool:
    if "DVC_STAGE" not in os.environ or (workspace.model_directory / MANIFEST_FILE_NAME).exists():
        return False
    return "models" in lockfile.get_hashes(lockfile.read_stages(workspace), "train", "outs")
