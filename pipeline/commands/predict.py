"""The `predict` stage, and `pipeline predict` with options."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline import console, files
from pipeline.commands.prediction_setup import open_predictor
from pipeline.config.schema import DataConfig
from pipeline.data.discovery import names
from pipeline.ensemble.aggregation import apply_temperature
from pipeline.ensemble.ensemble import Ensemble, Member, compute_oof_average
from pipeline.ensemble.serialization import load_ensemble
from pipeline.errors import ConfigError, DataError
from pipeline.formatting import format_count
from pipeline.submission import csv_io, provenance
from pipeline.submission.probabilities import SubmissionProbabilities, archive_stage_output
from pipeline.submission.provenance import InputRecord
from pipeline.submission.template import Template
from pipeline.workspace import overwrite
from pipeline.workspace.data_loader import (
    INPUT_OPTION_SOURCE,
    NO_TEST_IMAGES_MESSAGE,
    DataLoader,
    PredictionInput,
)
from pipeline.workspace.paths import Workspace
from pipeline.workspace.stage_guard import guard_stage

TOP_CLASS_COUNT = 3  # printed for a single image


@dataclass(frozen=True)
class PredictOptions:
    """The command-line options. The defaults are those of the stage."""

    member_count: int | None = None  # --ensemble
    input_path: Path | None = None
    output_path: Path | None = None
    probabilities_path: Path | None = None
    is_uncalibrated: bool = False  # --raw
    skip_input_checks: bool = False  # --as-is

    @property
    def can_change_submission(self) -> bool:
        """Whether the submission can differ from the stage's."""
        return bool(
            self.member_count or self.input_path or self.is_uncalibrated or self.skip_input_checks
        )

    @property
    def is_single_image(self) -> bool:
        """Whether the input is one image file, whose prediction is printed."""
        return bool(self.input_path and self.input_path.suffix.lower() in names.IMAGE_SUFFIXES)


def run(workspace: Workspace, options: PredictOptions, worker_count: int | None) -> None:
    """Average the members' outputs, and write a submission with its record and probabilities."""
    with guard_stage(workspace, allow_missing_params=options.input_path is not None) as params:
        ensemble = load_ensemble(workspace.model_directory)
        members, classes = _select_members(ensemble, options.member_count), ensemble.schema.classes
        prediction_input = _load_input(workspace, params.data, ensemble, options)
        if prediction_input is None:
            _write_empty_outputs(workspace, params.data, options)
            return
        images, template = prediction_input.image_set.images, prediction_input.template
        output_path = options.output_path
        if not (output_path or options.is_single_image):
            output_path = _choose_output_path(workspace, options, len(members))
        _check_output_paths(workspace, params.data, options, output_path)

        with open_predictor(workspace, worker_count) as predictor:
            # `early_exit` depends on no option, so a submission always has the same probabilities.
            early_exit = prediction_input.allows_early_exit
            submitted_mean = predictor.predict(members, images, early_exit).mean_probabilities
            requested_mean = submitted_mean
            if options.probabilities_path and early_exit:
                requested_mean = predictor.predict(members, images).mean_probabilities
        temperature = 1 if options.is_uncalibrated else ensemble.temperature
        probabilities = apply_temperature(requested_mean, temperature)

        test = _create_input_record(workspace, prediction_input, options.input_path, ensemble)
        if output_path:
            # --raw does not change a CSV of labels, so it must not change what `blend` reads.
            if not template.probability_class_indices:
                temperature = ensemble.temperature
            entry = _write_submission(
                output_path, template, ensemble, members, test, submitted_mean, temperature
            )
            if _is_stage_output(workspace, options, output_path):
                archive_stage_output(workspace.probabilities_file, workspace.archive_directory)
                entry.save(workspace.probabilities_file)
            entry.add_to_archive(workspace.archive_directory)
        if path := options.probabilities_path:
            csv_io.write_probabilities(path, template, classes, probabilities)
            record = provenance.create_ensemble_record(
                path, "probabilities", ensemble, members, test
            )
            provenance.write_record(path, record)

    file_name = prediction_input.image_set.name
    origin = f"by {format_count(len(members), 'member')} trained on {ensemble.schema.source}"
    if options.is_single_image:
        first, *others = _format_top_classes(classes, probabilities[0])
        console.print_text(f"{file_name} is {first}, {origin}. Runners-up: {', '.join(others)}.")
    if output_path:
        row_count = format_count(len(images), "row")
        console.print_text(f"Wrote {output_path}: {row_count} of {file_name}, {origin}.")
    _print_notes(test, template, classes)


def _select_members(ensemble: Ensemble, member_count: int | None) -> list[Member]:
    if member_count and member_count > len(ensemble.members):
        raise ConfigError(
            f"--ensemble is {member_count}, but models/ holds "
            f"{format_count(len(ensemble.members), 'member')}. "
            f"Set ensemble.size to {member_count} in params.yaml and run `dvc repro`.",
            "ensemble.size",
        )
    return ensemble.members[:member_count]


def _load_input(
    workspace: Workspace, data_config: DataConfig, ensemble: Ensemble, options: PredictOptions
) -> PredictionInput | None:
    with console.show_progress() as on_progress:
        loader = DataLoader(workspace, data_config, on_progress)
        if options.input_path is None:
            loader.check_trained_on(ensemble.schema)
        if options.skip_input_checks:
            loader = loader.copy_with_input_checks(False)
        return loader.load_input(
            ensemble.schema, options.input_path, ensemble.params.validation.metric
        )


def _write_submission(
    path: Path,
    template: Template,
    ensemble: Ensemble,
    members: Sequence[Member],
    test: InputRecord,
    mean_probabilities: np.ndarray,
    temperature: float,
) -> SubmissionProbabilities:
    """Write the CSV and its record, and return what `blend` needs."""
    probabilities = apply_temperature(mean_probabilities, temperature)
    csv_io.write_submission(path, template, ensemble.schema.classes, probabilities)
    record = provenance.create_ensemble_record(path, "submission", ensemble, members, test)
    provenance.write_record(path, record)
    oof_indices, oof_average = compute_oof_average(members)
    oof_probabilities = apply_temperature(oof_average, temperature)
    return SubmissionProbabilities(
        record, template, ensemble.metric.name, probabilities, oof_indices, oof_probabilities
    )


def _create_input_record(
    workspace: Workspace, prediction_input: PredictionInput, path: Path | None, ensemble: Ensemble
) -> InputRecord:
    image_set = prediction_input.image_set
    is_test_set = prediction_input.source != INPUT_OPTION_SOURCE
    return InputRecord(
        file=image_set.name if is_test_set or path is None else _get_recorded_path(workspace, path),
        source=prediction_input.source,
        row_count=len(image_set.images),
        digest=image_set.digest,
        training_image_count=int(ensemble.is_training_image(image_set.image_hashes).sum()),
        file_digest=prediction_input.hash_files(),
    )


def _format_top_classes(classes: list[str], probabilities: np.ndarray) -> list[str]:
    top_indices = np.argsort(-probabilities)[:TOP_CLASS_COUNT]
    return [f"{classes[index]} ({probabilities[index]:.1%})" for index in top_indices]


def _print_notes(test: InputRecord, template: Template, classes: list[str]) -> None:
    if test.training_image_count:
        console.print_text(
            f"{test.training_image_count:,} of these {test.row_count:,} images are training "
            "images, so their predictions are in-sample and optimistic. "
            "reports/out-of-fold.csv has out-of-fold predictions."
        )
    if class_indices := template.probability_class_indices:
        subject = repr(classes[class_indices[0]]) if len(class_indices) == 1 else "each class"
        console.print_text(f"The submission holds the probability of {subject}.")


def _choose_output_path(workspace: Workspace, options: PredictOptions, member_count: int) -> Path:
    """Give a run with options its own file name, since `dvc repro` would revert submission.csv."""
    if not options.can_change_submission:
        return workspace.submission_file
    if options.input_path:
        recorded_path = _get_recorded_path(workspace, options.input_path)
        input_stem = Path(os.path.abspath(options.input_path).removesuffix(".gz")).stem
        stem = f"{input_stem}-{member_count}"
    else:
        recorded_path = None
        stem = f"{workspace.submission_file.stem}-{member_count}"
        stem += "-raw" if options.is_uncalibrated else ""
        stem += "-as-is" if options.skip_input_checks else ""

    def is_available(path: Path) -> bool:
        """Return False if `path` holds the predictions for another --input."""
        record = provenance.read_record(provenance.get_record_path(path))
        if record is None or record.test.source != INPUT_OPTION_SOURCE:
            return True
        return record.test.file == recorded_path

    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    candidates = (workspace.submission_directory / f"{stem}{suffix}.csv" for suffix in suffixes)
    return next(filter(is_available, candidates))


def _get_recorded_path(workspace: Workspace, path: Path) -> str:
    """Return `path` relative to the workspace if it is inside it, and otherwise absolute."""
    path, root = Path(os.path.abspath(path)), Path(os.path.abspath(workspace.root))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _is_stage_output(workspace: Workspace, options: PredictOptions, path: Path) -> bool:
    is_stage_path = overwrite.is_same_path(path, workspace.submission_file)
    return is_stage_path and not options.can_change_submission


def _check_output_paths(
    workspace: Workspace, data_config: DataConfig, options: PredictOptions, output_path: Path | None
) -> None:
    reserved_paths = [options.input_path, *overwrite.list_predict_outputs(workspace)]
    if output_path:
        is_stage_output = _is_stage_output(workspace, options, output_path)
        overwrite.check_csv_output_path(
            workspace,
            data_config,
            output_path,
            "submission",
            [] if is_stage_output else reserved_paths,
        )
        reserved_paths += [output_path, provenance.get_record_path(output_path)]
    if options.probabilities_path:
        overwrite.check_csv_output_path(
            workspace, data_config, options.probabilities_path, "probabilities", reserved_paths
        )


def _write_empty_outputs(
    workspace: Workspace, data_config: DataConfig, options: PredictOptions
) -> None:
    """Without test images, write empty files, because DVC fails a stage with missing outs."""
    if options != PredictOptions():
        raise DataError(f"{NO_TEST_IMAGES_MESSAGE} Pass images with --input.", "--input")
    _check_output_paths(workspace, data_config, options, workspace.submission_file)
    archive_stage_output(workspace.probabilities_file, workspace.archive_directory)
    for path in overwrite.list_predict_outputs(workspace):
        files.write_bytes(path, b"")
    console.print_text(NO_TEST_IMAGES_MESSAGE)
