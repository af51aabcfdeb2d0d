"""`pipeline use`."""

from pipeline import console
from pipeline.config import presets, yaml_io
from pipeline.workspace.paths import Workspace


def run(workspace: Workspace, preset_name: str) -> None:
    """Write a preset's values into params.yaml, or with `planned`, those of the current plan."""
    if preset_name == "planned":
        values = _read_planned_values(workspace)
    else:
        values = presets.get_preset_overrides(preset_name)
    workspace.check_params_file()
    console.print_text(yaml_io.update_params_file(workspace.params_file, values))


def _read_planned_values(workspace: Workspace) -> dict[str, object]:
    from pipeline.data.dataset import Dataset  # Applying a preset needs no NumPy.
    from pipeline.workspace.plan_file import read_plan

    params = workspace.load_params()
    if not params.unresolved_names:
        return {}
    plan = read_plan(workspace, params, Dataset.load(workspace.prepared_directory).schema)
    return {name: planned.value for name, planned in plan.items()}
