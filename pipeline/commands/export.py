"""`pipeline export`."""

from contextlib import closing
from pathlib import Path

from pipeline import console
from pipeline.ensemble.export import CLASS_NAMES_FILE_NAME, export_ensemble, is_exported_ensemble
from pipeline.ensemble.serialization import load_ensemble
from pipeline.formatting import format_count
from pipeline.parallel.local_pool import LocalPool
from pipeline.workspace.overwrite import check_output_path
from pipeline.workspace.paths import Workspace


def run(workspace: Workspace, output_path: Path | None) -> None:
    """Write the ensemble in models/ as one .keras file."""
    output_path = output_path or workspace.submission_directory / "ensemble.keras"
    ensemble = load_ensemble(workspace.model_directory)
    data_config = workspace.load_params(allow_missing=True).data
    check_output_path(workspace, data_config, output_path, ".keras", is_exported_ensemble)
    with closing(LocalPool(1)) as pool:
        export_ensemble(ensemble, output_path, pool)
    console.print_text(
        f"Wrote {output_path}: {format_count(len(ensemble.members), 'member')} in one Keras model. "
        f"Its class names are in {CLASS_NAMES_FILE_NAME}, inside the file."
    )
