"""The `plan` stage."""

from pipeline import console
from pipeline.commands.training_setup import open_workspace_trainer
from pipeline.data.dataset import Dataset
from pipeline.planning.plan import create_plan
from pipeline.workspace.paths import Workspace
from pipeline.workspace.plan_file import write_plan
from pipeline.workspace.stage_guard import guard_stage


def run(workspace: Workspace, worker_count: int | None, scheduler_address: str | None) -> None:
    """Resolve every `auto` param, and write reports/plan.yaml."""
    with guard_stage(workspace) as params:
        dataset = Dataset.load(workspace.prepared_directory)
        if not params.unresolved_names:
            write_plan(workspace, {}, params, dataset.schema)
            console.print_text("No param is auto, so there is nothing to plan.")
            return
        with open_workspace_trainer(
            workspace, dataset, params.backend, worker_count, scheduler_address
        ) as trainer:
            console.print_text("Planning: training a small probe network.")
            plan = create_plan(params, trainer)
        write_plan(workspace, plan, params, dataset.schema)
    console.print_table(["param", "planned"], ([name, item.value] for name, item in plan.items()))
    console.print_text(f"The reasons are in {workspace.plan_file}.")
