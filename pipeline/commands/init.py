"""`pipeline init`."""

import os
from pathlib import Path

from pipeline import console, files
from pipeline.config import presets, yaml_io
from pipeline.workspace import gitignore
from pipeline.workspace.paths import TEMPLATE_DIRECTORY, Workspace

# pyproject.toml lists the same files for the wheel.
TEMPLATE_PATTERNS = (
    "dvc.yaml",
    "studies/*.yaml",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvc/plots/*.json",
    "data/raw/.gitkeep",
    "submissions/.gitkeep",
)


def run(directory: Path) -> None:
    """Create a workspace with a git repository in `directory`. Existing files are kept."""
    workspace = Workspace(directory)
    contents = {
        directory / path.relative_to(TEMPLATE_DIRECTORY): path.read_bytes()
        for pattern in TEMPLATE_PATTERNS
        for path in TEMPLATE_DIRECTORY.glob(pattern)
    }
    contents[workspace.params_file] = yaml_io.render_params_file(presets.load_preset("default"))
    for path, content in contents.items():
        if path.name == ".gitkeep" and path.parent.exists():
            continue  # The directory may be a link to the user's data.
        if os.path.lexists(path):
            console.print_text(f"Kept {path} unchanged.")
        else:
            files.write_bytes(path, content)
    if not (directory / ".git").exists():
        from dulwich.repo import Repo  # DVC's git library; many Windows machines have no git

        Repo.init(str(directory)).close()
    gitignore.check_data_rules(directory)
    console.print_text(f"The workspace is ready. Put the download in {workspace.raw_directory}.")
    console.print_text(f"Then change to {directory}, and run `dvc repro`.")
    console.print_text(
        'Experiments (`dvc exp run`) need a git commit: `git add .`, then `git commit -m "Init"`.'
    )
