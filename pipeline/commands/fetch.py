"""The `fetch` stage."""

from pipeline import console, files
from pipeline.workspace import data_source
from pipeline.workspace.paths import Workspace
from pipeline.workspace.stage_guard import guard_stage

# DVC requires the out derived/fetched to exist, and logs a warning in every run if it is empty.
PLACEHOLDER_FILE_NAME = "README.txt"
PLACEHOLDER_CONTENT = b"data.source is a local directory, so nothing was fetched.\n"


def run(workspace: Workspace) -> None:
    """Download or unpack the data to derived/fetched/, unless the source is a local directory."""
    with guard_stage(workspace) as params:
        source = data_source.resolve_source(workspace, params.data)
        output_directory = data_source.get_source_directory(workspace, source)
        if source.startswith("kaggle:"):
            from pipeline.submission import kaggle

            kaggle.download_archive(source.removeprefix("kaggle:"), output_directory)
        elif data_source.is_fetched_source(source):
            from pipeline.data import mnist

            idx_files = (
                mnist.read_sample()
                if source == "sample"
                else mnist.download_files(params.data.mirror)
            )
            mnist.write_splits(output_directory, idx_files)
        else:
            placeholder_path = workspace.fetched_directory / PLACEHOLDER_FILE_NAME
            files.write_bytes(placeholder_path, PLACEHOLDER_CONTENT)
        files.write_bytes(workspace.source_file, f"{source}\n".encode())
    console.print_text(f"Data source: {source}")
    if source == "sample":
        console.print_text(data_source.SAMPLE_NOTICE)
