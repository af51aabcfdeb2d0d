"""reports/plan.yaml: each planned value with its reason, and a fingerprint of the plan's inputs."""

from contextlib import suppress

from pipeline import files
from pipeline.config import yaml_io
from pipeline.config.params import MEMBER_PREFIXES, Params, Plan, PlannedValue
from pipeline.data.schema import Schema
from pipeline.errors import ArtifactError
from pipeline.fingerprint import compute_code_digest, compute_fingerprint
from pipeline.formatting import format_list
from pipeline.workspace.paths import Workspace

HEADER = b"# The resolved values of `auto`. `pipeline use planned` writes them into params.yaml.\n"


def write_plan(workspace: Workspace, plan: Plan, params: Params, schema: Schema) -> None:
    """Write the plan that was created for `params` and the training set of `schema`."""
    content = {
        "choices": {name: planned.model_dump() for name, planned in plan.items()},
        "made_from": _compute_plan_fingerprint(params, schema),
    }
    files.write_bytes(workspace.plan_file, HEADER + yaml_io.dump_yaml(content))


def read_plan(workspace: Workspace, params: Params, schema: Schema) -> Plan:
    """Return the plan for `params`, which is empty if no param is `auto`.

    Raises:
        ArtifactError: If the file is missing, corrupted, or for other params, data or code.
    """
    if not params.unresolved_names:
        return {}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        content = yaml_io.read_yaml(workspace.plan_file)
        if content["made_from"] == _compute_plan_fingerprint(params, schema):
            return {name: PlannedValue(**item) for name, item in content["choices"].items()}
    raise ArtifactError(
        f"{workspace.plan_file} has no plan for the current params and data, and these params are "
        f"auto: {format_list(params.unresolved_names)}. `pipeline plan` creates it."
    )


def _compute_plan_fingerprint(params: Params, schema: Schema) -> str:
    return compute_fingerprint(
        params.select_values(*MEMBER_PREFIXES, "validation."),
        schema.digest,
        schema.groups_digest,
        schema.metric,
        schema.excluded,
        compute_code_digest("planning.plan"),
    )
