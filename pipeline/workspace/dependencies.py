"""derived/watched/: the stage dependencies that DVC cannot hash itself."""

from pipeline import files
from pipeline.config.params import Params
from pipeline.fingerprint import compute_code_digest
from pipeline.workspace import data_source
from pipeline.workspace.paths import Workspace

# The stems of the files in derived/watched/, which dvc.yaml names.
DATA_DEPENDENCY = "data"  # the source's files, following symbolic links
ROW_DEPENDENCY = "rows"  # optional params that select rows; dvc.yaml can name only required ones
CODE_DEPENDENCIES = ("fetch", "prepare", "plan", "train", "predict", "evaluate", "study")


def write_dependency_files(workspace: Workspace, params: Params) -> None:
    """Update derived/watched/. An unchanged file is not rewritten, so DVC need not rehash it."""
    for name in (DATA_DEPENDENCY, ROW_DEPENDENCY, *CODE_DEPENDENCIES):
        path = workspace.watched_directory / f"{name}.txt"
        content = describe_dependency(workspace, params, name).encode()
        if not (path.is_file() and path.read_bytes() == content):
            files.write_bytes(path, content)


def describe_dependency(workspace: Workspace, params: Params, name: str) -> str:
    """Return the current content for derived/watched/NAME.txt."""
    if name == DATA_DEPENDENCY:
        source = data_source.resolve_source(workspace, params.data)
        if data_source.is_fetched_source(source):
            return f"{source}\n"
        return f"{source}\n{data_source.hash_source_files(workspace, source)}\n"
    if name == ROW_DEPENDENCY:
        path = data_source.get_exclude_path(workspace, params.data)
        digest = files.compute_sha256(path.read_bytes()) if path and path.is_file() else None
        return f"excluded: {digest}\npseudo-labels: {bool(params.ensemble.pseudo_labels)}\n"
    return compute_code_digest(f"commands.{name}") + "\n"
