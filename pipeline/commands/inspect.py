"""`pipeline inspect`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pipeline import console, files
from pipeline.commands.prediction_setup import load_ensemble_and_dataset, open_predictor
from pipeline.ensemble.aggregation import apply_temperature
from pipeline.ensemble.ensemble import Ensemble
from pipeline.ensemble.predictor import EnsemblePrediction, Predictor
from pipeline.ensemble.serialization import load_ensemble
from pipeline.errors import ConfigError, DataError
from pipeline.evaluation import inspection, plots
from pipeline.formatting import format_count
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.overwrite import check_output_path
from pipeline.workspace.paths import Workspace

MAX_PRINTED_ROW_COUNT = 12
TOP_CLASS_COUNT = 3


@dataclass(frozen=True)
class InspectOptions:
    """The command-line options."""

    indices: list[int]
    ids: list[str]
    label: str | None
    use_training_rows: bool
    input_path: Path | None
    member_index: int
    max_image_count: int
    output_path: Path | None


@dataclass(frozen=True)
class PredictionTable:
    """The rows of one file with their calibrated probabilities."""

    file_name: str
    images: np.ndarray
    line_numbers: np.ndarray
    ids: list[str]
    labels: list[str] | None
    classes: list[str]
    probabilities: np.ndarray  # NaN for a training row that no member held out
    prediction: EnsemblePrediction | None  # None for training rows, which are out of fold

    @property
    def prediction_type(self) -> str:
        """Which members the probabilities come from."""
        return "ensemble predictions" if self.prediction else "out-of-fold predictions"

    def format_prediction(self, index: int) -> str:
        """Return a row's predicted class with its probability, or an empty string."""
        probabilities = self.probabilities[index]
        if np.isnan(probabilities[0]):
            return ""
        return f"{self.classes[probabilities.argmax()]} ({probabilities.max():.1%})"

    def format_caption(self, index: int) -> str:
        """Return a row's index and, if it has them, its label and prediction."""
        caption = f"#{index}"
        if self.labels and self.labels[index]:
            caption += f", label {self.labels[index]}"
        if prediction := self.format_prediction(index):
            caption += f"\npredicted {prediction}"
        return caption


def run(workspace: Workspace, options: InspectOptions) -> None:
    """Plot the selected rows as a grid, or a single row with every layer's activations."""
    input_path = options.input_path
    if options.use_training_rows and input_path:
        raise ConfigError("--train and --input cannot be combined.", "--input")
    data_config = workspace.load_params(allow_missing=input_path is not None).data
    output_path = options.output_path or workspace.report_directory / "inspect.png"
    check_output_path(
        workspace, data_config, output_path, ".png", plots.is_rendered_png, [input_path]
    )
    with open_predictor(workspace, None) as predictor:
        with console.show_progress() as on_progress:
            loader = DataLoader(workspace, data_config, on_progress)
            if options.use_training_rows:
                ensemble, table = _load_training_table(loader)
            else:
                ensemble, table = _load_test_table(loader, predictor, input_path)
        if options.member_index >= len(ensemble.members):
            last_index = len(ensemble.members) - 1
            message = f"--member is {options.member_index}, but the last index is {last_index}."
            raise ConfigError(message, "--member")

        selected_indices = _select_rows(table, options)
        plotted_indices = selected_indices[: options.max_image_count]
        _print_rows(table, len(selected_indices), plotted_indices[:MAX_PRINTED_ROW_COUNT])
        if len(selected_indices) == 1:
            [index] = selected_indices
            figure = _inspect_image(ensemble, predictor, options.member_index, table, index)
        else:
            figure = _create_grid(table, plotted_indices, ensemble.schema.max_pixel_value)
    files.write_bytes(output_path, plots.render_figure(figure, "png"))
    console.print_text(
        f"\nWrote {output_path}, with {format_count(len(plotted_indices), 'image')}."
    )


def _load_test_table(
    loader: DataLoader, predictor: Predictor, input_path: Path | None
) -> tuple[Ensemble, PredictionTable]:
    ensemble = load_ensemble(loader.workspace.model_directory)
    if input_path is None:
        loader.check_trained_on(ensemble.schema)
    test_input = loader.load_input(ensemble.schema, input_path, ensemble.params.validation.metric)
    if test_input is None:
        raise DataError("There are no test images. Pass --train or --input.", "--input")
    image_set, indices_by_id = test_input.image_set, test_input.template.row_indices
    prediction = predictor.predict(ensemble.members, image_set.images, test_input.allows_early_exit)
    return ensemble, PredictionTable(
        file_name=image_set.name,
        images=image_set.images,
        line_numbers=image_set.lines,
        ids=sorted(indices_by_id, key=indices_by_id.__getitem__),
        labels=image_set.labels,
        classes=ensemble.schema.classes,
        probabilities=apply_temperature(prediction.mean_probabilities, ensemble.temperature),
        prediction=prediction,
    )


def _load_training_table(loader: DataLoader) -> tuple[Ensemble, PredictionTable]:
    ensemble, dataset = load_ensemble_and_dataset(loader)
    classes = dataset.schema.classes
    return ensemble, PredictionTable(
        file_name=dataset.schema.file,
        images=dataset.images,
        line_numbers=dataset.lines,
        ids=dataset.ids.tolist() or [""] * len(dataset.labels),
        labels=[classes[label] for label in dataset.labels.tolist()],
        classes=classes,
        probabilities=ensemble.compute_oof_probabilities(),
        prediction=None,
    )


def _select_rows(table: PredictionTable, options: InspectOptions) -> list[int]:
    row_count, file_name = len(table.images), table.file_name
    for index in options.indices:
        if index >= row_count:
            message = f"--index is {index}, but the last index of {file_name} is {row_count - 1}."
            raise ConfigError(message, "--index")
    for row_id in options.ids:
        if not row_id or row_id not in table.ids:
            raise ConfigError(f"--id is {row_id!r}, but {file_name} has no such id.", "--id")
    indices = [*options.indices, *map(table.ids.index, options.ids)] or list(range(row_count))
    if options.label is None:
        return indices
    # Unlabeled rows are selected by their predicted class.
    labels = table.labels or [table.classes[index] for index in table.probabilities.argmax(axis=1)]
    indices = [index for index in indices if labels[index] == options.label]
    if not indices:
        message = f"--label is {options.label!r}, but no selected row of {file_name} has it."
        raise ConfigError(message, "--label")
    return indices


def _print_rows(table: PredictionTable, selected_count: int, indices: list[int]) -> None:
    selection = f"{format_count(selected_count, 'row')} of {table.file_name}"
    console.print_text(f"{selection}, with {table.prediction_type}.\n")
    rows = [
        [
            index,
            table.ids[index],
            table.line_numbers[index],
            table.labels[index] if table.labels else "",
            table.format_prediction(index),
        ]
        for index in indices
    ]
    console.print_table(["index", "id", "line", "label", "prediction"], rows)


def _create_grid(table: PredictionTable, indices: list[int], max_pixel_value: int) -> Figure:
    images = [plots.convert_to_rgb(table.images[index], max_pixel_value) for index in indices]
    captions = [table.format_caption(index) for index in indices]
    title = f"{table.file_name}, with {table.prediction_type}"
    return inspection.create_image_grid(images, captions, title)


def _inspect_image(
    ensemble: Ensemble, predictor: Predictor, member_index: int, table: PredictionTable, index: int
) -> Figure:
    """Print every member's probabilities for one row, and plot them with the activations."""
    image, outputs = np.array(table.images[index]), None
    if table.prediction:
        outputs = table.prediction.get_member_probabilities([index])
    else:
        console.print_text("\nMost members were trained on this row, so these are in-sample:")
    if outputs is None:
        outputs = np.array(predictor.predict_members(ensemble.members, image[None]))
    member_outputs = outputs[:, 0]
    all_outputs = np.array([member_outputs.mean(axis=0), *member_outputs])
    names = ["ensemble", *(f"member {number}" for number in range(len(member_outputs)))]
    calibrated = apply_temperature(all_outputs, ensemble.temperature)
    probabilities = dict(zip(names, calibrated, strict=True))

    top_classes = np.argsort(-probabilities["ensemble"])[:TOP_CLASS_COUNT]
    header = ["probability of", *(table.classes[class_index] for class_index in top_classes)]
    rows = [
        [name, *(f"{probability:.1%}" for probability in values[top_classes])]
        for name, values in probabilities.items()
    ]
    console.print_text()
    console.print_table(header, rows)
    activations, first_kernel = predictor.compute_activations(ensemble.members[member_index], image)
    return inspection.create_activation_figure(
        plots.convert_to_rgb(image, ensemble.schema.max_pixel_value),
        f"{table.file_name}\n{table.format_caption(index)}",
        probabilities,
        table.classes,
        member_index,
        activations,
        first_kernel,
    )
