"""Upgrading the manifests and the ensembles that earlier releases stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.config.params import Params
from pipeline.ensemble.ensemble import Ensemble, Member

# Release 0.1.0 had no such keys, and trained with these values.
FORMAT_1_IMPLICIT_PARAMS = {
    "train.focus": 0,
    "train.freeze_layers": 0,
    "augment.interpolation": "bilinear",
}


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed manifest.json of format 1 or 2 with all the keys of the current release."""
    if manifest["format"] == 1:
        manifest = _migrate_format_1(manifest)
    members = [{"pseudo_labels": 0} | member for member in manifest["members"]]
    return {"data_params": {}} | manifest | {"members": members}


def restore_validation_indices(ensemble: Ensemble, labels: np.ndarray) -> Ensemble:
    """Recompute the split that format 1 did not store from the training `labels`.

    That format assigned the shuffled rows of each class to the folds in round-robin order.
    """
    config = ensemble.params.validation

    def restore_member(member: Member) -> Member:
        if member.validation_indices is not None or member.fold is None:
            return member
        shuffled = np.random.default_rng(config.seed).permutation(len(labels))
        sorted_by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        indices = np.sort(sorted_by_class[member.fold :: config.folds])
        return replace(member, validation_indices=indices)

    return replace(ensemble, members=[restore_member(member) for member in ensemble.members])


def _migrate_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Derive each member's config from the params, and number its history entries."""
    params = Params().apply_overrides(FORMAT_1_IMPLICIT_PARAMS, "format 1")
    params = params.apply_overrides(manifest["params"], "the manifest")
    schema = manifest["data"]
    members = []
    for index, member in enumerate(manifest["members"]):
        model, augment, train = params.get_member_sections(index)
        config = {
            "model": model,
            "shape": schema["shape"],
            "classes": len(schema["classes"]),
            "peak": schema["peak"],
            "augment": augment,
            "train": train,
        }
        history = [entry | {"epoch": epoch} for epoch, entry in enumerate(member["history"], 1)]
        runtime = member["runtime"] | {"code": ""}
        added = {"recipe": config, "left_out_file": None, "runtime": runtime, "history": history}
        members.append(member | added)
    sections = {name: params.get_section(name) for name in manifest["params"]}
    return manifest | {"format": 2, "params": sections, "plan": {}, "members": members}
