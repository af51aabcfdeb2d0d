"""The `watch` stage, which runs first in every `dvc repro`."""

from pipeline.submission.probabilities import archive_stage_output
from pipeline.workspace import dependencies, dvc_process, gitignore
from pipeline.workspace.paths import Workspace


def run(workspace: Workspace) -> None:
    """Archive the submission's probabilities, check the git ignore rules, and hash the deps."""
    dvc_process.exit_with_dvc(workspace.root)
    params = workspace.load_params()
    # DVC deletes this out before it reruns `predict`, and after `dvc pull` it is the only copy.
    archive_stage_output(workspace.probabilities_file, workspace.archive_directory)
    gitignore.check_data_rules(workspace.root)
    dependencies.write_dependency_files(workspace, params)
