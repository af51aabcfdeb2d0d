"""Whether a workspace's ensemble was trained on the bundled sample or on other data."""

import hashlib
import json

from pipeline.workspace import lockfile
from pipeline.workspace.paths import Workspace

# With the sample as the source, derived/watched/data.txt and derived/source.txt both hold this.
SAMPLE_MD5 = hashlib.md5(b"sample\n", usedforsecurity=False).hexdigest()


def describe_non_sample_training(workspace: Workspace) -> str | None:
    """Return the evidence that the ensemble was trained on other data than the sample, if any."""
    manifest_source = _read_manifest_source(workspace)
    if manifest_source not in (None, "sample"):
        return f"models/ was trained on {manifest_source}"

    stages = lockfile.read_stages(workspace)
    if "train" not in stages:
        return None
    source_md5 = _find_training_source_md5(stages)
    if source_md5 is None and manifest_source is None:
        source_md5 = lockfile.get_hashes(stages, "fetch", "outs").get("derived/source.txt")
    if source_md5 in (None, SAMPLE_MD5):
        return None
    return "dvc.lock records an ensemble that was trained on other data than the sample"


def _read_manifest_source(workspace: Workspace) -> str | None:
    """Parse the JSON directly, so that `fetch` does not depend on the training code."""
    manifest_path = workspace.model_directory / "manifest.json"
    try:
        manifest = json.loads(manifest_path.read_bytes())
        return manifest["data"]["source"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _find_training_source_md5(stages: lockfile.LockedStages) -> str | None:
    """Return the hash of the data digest in a stage entry from the same run as that of `train`.

    After a partial run, the entries of dvc.lock can describe different sources.
    """
    train_deps = lockfile.get_hashes(stages, "train", "deps")
    train_outs = lockfile.get_hashes(stages, "train", "outs")
    prepare_outs = lockfile.get_hashes(stages, "prepare", "outs")
    predict_deps = lockfile.get_hashes(stages, "predict", "deps")
    if prepare_outs.get("derived/prepared") == train_deps.get("derived/prepared"):
        return lockfile.get_hashes(stages, "prepare", "deps").get("derived/watched/data.txt")
    if predict_deps.get("models") == train_outs.get("models"):
        return predict_deps.get("derived/watched/data.txt")
    return None
