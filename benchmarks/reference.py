"""The reference predictions: the `notebook` preset's members on the test rows of `--data split`.

As a script, it trains the members that notebook-answers.npz lacks, and saves the file after each
round of workers. Training takes hours, and can thus be split over several runs and machines.
"""

import argparse
from pathlib import Path

import numpy as np
import workspaces
from scipy.stats import binomtest

from pipeline import console, files
from pipeline.commands.training_setup import open_workspace_trainer
from pipeline.config import presets
from pipeline.data.image_set import ImageSet
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.paths import Workspace

REFERENCE_PATH = Path(__file__).resolve().with_name("notebook-answers.npz")
PROBABILITY_SCALE = 2**16 - 1  # Probabilities are quantized to uint16, which compresses well.


def load_reference(test_set: ImageSet) -> list[np.ndarray]:
    """Return each stored member's quantized probabilities, of shape (row_count, 10)."""
    if not REFERENCE_PATH.exists():
        return []
    with np.load(REFERENCE_PATH) as archive:
        if archive["images"] != files.compute_sha256(test_set.images.tobytes()):
            raise SystemExit(f"{REFERENCE_PATH} is for other images than those in {test_set.file}.")
        return list(archive["answers"])


def save_reference(member_probabilities: list[np.ndarray], test_set: ImageSet) -> None:
    """Store the quantized probabilities with a digest of the test images."""
    image_digest = files.compute_sha256(test_set.images.tobytes())
    with files.replace_atomically(REFERENCE_PATH) as temporary_path:
        np.savez_compressed(temporary_path, answers=member_probabilities, images=image_digest)


def find_errors(member_probabilities: list[np.ndarray], test_set: ImageSet) -> np.ndarray:
    """Return a mask of the rows that the average of the members misclassifies."""
    predicted_labels = np.sum(member_probabilities, axis=0).argmax(axis=1)
    return predicted_labels != np.array(test_set.labels, int)


def compare_with_reference(workspace: Workspace) -> dict[str, float]:
    """Return the error counts of the submission and the reference, and McNemar's exact p-value."""
    loader = DataLoader(workspace, workspace.load_params().data)
    test_set = loader.load_required_input(loader.load_schema(), None).image_set
    predicted_labels = np.loadtxt(
        workspace.submission_file, int, delimiter=",", skiprows=1, usecols=1
    )
    member_probabilities = load_reference(test_set)

    is_error = predicted_labels != np.array(test_set.labels, int)
    is_reference_error = find_errors(member_probabilities, test_set)
    submission_only_count = int(np.sum(is_error & ~is_reference_error))
    discordant_count = int(np.sum(is_error != is_reference_error))
    p_value = binomtest(submission_only_count, max(1, discordant_count)).pvalue
    return {
        "errors": int(np.sum(is_error)),
        "reference_errors": int(np.sum(is_reference_error)),
        "reference_members": len(member_probabilities),
        "shared_errors": int(np.sum(is_error & is_reference_error)),
        "p_value": round(float(p_value), 3),
    }


def extend_reference(workspace: Workspace, member_count: int | None) -> None:
    """Train the missing members up to `member_count` or ensemble.size, and print the errors."""
    params = workspace.load_params()
    loader = DataLoader(workspace, params.data)
    dataset = loader.load_training_set()
    test_set = loader.load_required_input(dataset.schema, None).image_set
    member_probabilities = load_reference(test_set)
    job_count = member_count or params.ensemble.size
    jobs = create_member_jobs(dataset, params, job_count, "member", params.config_cycle_length)
    with open_workspace_trainer(
        workspace, dataset, params.backend, worker_count=None, scheduler_address=None
    ) as trainer:
        while pending_jobs := jobs[len(member_probabilities) :]:
            members = trainer.train_members(pending_jobs[: trainer.pool.worker_count])
            for probabilities in trainer.predictor.predict_members(members, test_set.images):
                quantized = np.rint(probabilities * PROBABILITY_SCALE).astype("uint16")
                member_probabilities.append(quantized)
            save_reference(member_probabilities, test_set)

    rows = []
    for ensemble_size, probabilities in enumerate(member_probabilities, start=1):
        member_error_count = find_errors([probabilities], test_set).sum()
        ensemble_error_count = find_errors(member_probabilities[:ensemble_size], test_set).sum()
        rows.append([ensemble_size, member_error_count, ensemble_error_count])
    console.print_table(["members", "errors of the last member", "errors of the ensemble"], rows)


def main() -> None:
    """Create the workspace unless it exists, and extend the reference."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new workspace, or one from an earlier run")
    parser.add_argument("--size", type=int, help="stop at this number of members")
    workspaces.add_mirror_option(parser)
    args = parser.parse_args()

    if not args.directory.exists():
        overrides = presets.get_preset_overrides("notebook")
        overrides["train.precision"] = "auto"  # bfloat16 saves hours.
        workspaces.create_mnist_workspace(args.directory, "split", args.mirror, overrides)
    with console.print_log_messages():
        extend_reference(Workspace(args.directory), args.size)


if __name__ == "__main__":
    main()
