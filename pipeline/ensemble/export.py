"""Exporting an ensemble as one .keras file that also holds its class names."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

from pipeline import files
from pipeline.data import geometry
from pipeline.ensemble.ensemble import Ensemble
from pipeline.ensemble.predictor import create_model_payload, select_backend
from pipeline.network.export_config import ExportConfig
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.protocol import Task

CLASS_NAMES_FILE_NAME = "classes.json"  # Keras ignores unknown files in its archive.


def export_ensemble(
    ensemble: Ensemble, path: Path, pool: LocalPool, class_order: list[int] | None = None
) -> None:
    """Write one Keras model that gives the ensemble's calibrated probabilities.

    Args:
        ensemble: The ensemble to export.
        path: The .keras file. An existing file is replaced only if it is an earlier export.
        pool: Runs Keras.
        class_order: The ensemble's class index for each output; by default its own order.
    """
    files.check_overwrite(path, ".keras", is_exported_ensemble)
    schema, members = ensemble.schema, ensemble.members
    config = ExportConfig(
        model_specs=[member.config.model_spec for member in members],
        augment_configs=[member.config.augment for member in members],
        input_axes=geometry.get_stored_axes(schema),
        input_range=schema.scale,
        temperature=ensemble.temperature,
        class_order=class_order or list(range(len(schema.classes))),
    )
    arguments = (config, *map(create_model_payload, members))
    content = pool.run_task(Task(select_backend(members[0]), "export", arguments))
    class_names = [schema.classes[index] for index in config.class_order]
    with files.replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        with zipfile.ZipFile(temporary_path, "a") as archive:
            archive.writestr(CLASS_NAMES_FILE_NAME, json.dumps(class_names))


def is_exported_ensemble(path: Path) -> bool:
    """Return whether `export_ensemble` wrote the file."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return CLASS_NAMES_FILE_NAME in archive.namelist()
    return False
