"""The `prepare` stage."""

from pipeline import console
from pipeline.config.params import Params
from pipeline.data import validation
from pipeline.data.dataset import Dataset
from pipeline.data.exclusion import read_excluded_indices
from pipeline.data.groups import assign_groups
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import DataLayout
from pipeline.data.schema import Schema
from pipeline.errors import ConfigError
from pipeline.formatting import format_count, format_list, format_shape
from pipeline.submission.template import Template, suggest_metric
from pipeline.workspace import data_source
from pipeline.workspace.data_loader import NO_TEST_IMAGES_MESSAGE, DataLoader, PredictionInput
from pipeline.workspace.paths import Workspace
from pipeline.workspace.stage_guard import guard_stage

MAX_LISTED_CLASS_COUNT = 12


def run(workspace: Workspace) -> None:
    """Read and check the data, print its layout, and save the training set."""
    with guard_stage(workspace) as params:
        with console.show_progress() as on_progress:
            loader = DataLoader(workspace, params.data, on_progress)
            train = loader.load_training_split()
            dataset = loader.load_training_set(train)
            # The test images are read so that an error in them appears before training. They are
            # not a stage output, so new test images retrain nothing.
            schema = loader.load_schema(dataset)
            test_input = loader.load_input(schema, metric_name=params.validation.metric)
        if test_input:
            validation.check_not_swapped(test_input.image_set, schema, params.data)
            metric = suggest_metric(loader.layout.sample_submission, schema.classes)
            dataset = dataset.update_schema(metric=metric)
        _print_layout(loader.layout, dataset.schema, train, test_input)
        dataset = assign_groups(dataset, train.annotations.groups)
        dataset = _apply_row_params(dataset, test_input, workspace, params)
        dataset.save(workspace.prepared_directory)
    if not test_input:
        console.print_text(NO_TEST_IMAGES_MESSAGE)


def _apply_row_params(
    dataset: Dataset, test_input: PredictionInput | None, workspace: Workspace, params: Params
) -> Dataset:
    """Apply `data.exclude` and `ensemble.pseudo_labels`."""
    if exclude_path := data_source.get_exclude_path(workspace, params.data):
        dataset = dataset.update_schema(excluded=read_excluded_indices(exclude_path, dataset))
        excluded_rows = format_count(len(dataset.schema.excluded), "row")
        console.print_text(f"Scored, but not trained on: {excluded_rows} in {exclude_path}.")
    if threshold := params.ensemble.pseudo_labels:
        if not test_input:
            raise ConfigError(
                f"ensemble.pseudo_labels is {threshold}, but there are no test images. "
                "Set it to null.",
                "ensemble.pseudo_labels",
            )
        dataset = dataset.add_unlabeled_images(test_input.image_set)
    return dataset


def _print_layout(
    layout: DataLayout, schema: Schema, train: ImageSet, test_input: PredictionInput | None
) -> None:
    counts, locations = f"{schema.row_count:,} training", schema.file
    notes = list(train.annotations.notes)
    if test_input:
        test = test_input.image_set
        counts += f" and {len(test.images):,} test"
        locations += f" and {test.name}"
        notes += [*test.annotations.notes, *_describe_template(test_input.template, schema)]
        if test.labels and validation.encode_test_labels(test, schema) is None:
            notes.append(f"Not used: the constant label {test.labels[0]!r} of {test.name}.")
    if schema.scale:
        low, high = schema.scale
        notes.append(f"Pixel values from {low:g} to {high:g} are rescaled to 0 to 255.")
    for reason, files in layout.ignored_files.items():
        file_count = format_count(len(files), "file")
        # A name that is not UTF-8 has surrogates, which cannot be printed.
        paths = format_list(files, 3).encode(errors="backslashreplace").decode()
        notes.append(f"Not used: {file_count} ({reason}): {paths}.")
    if train.annotations.groups:
        notes.append(
            f"Groups: {train.annotations.group_name}. To override that, set data.group_column."
        )

    shape, class_count = format_shape(schema.shape), len(schema.classes)
    console.print_text(f"{counts} images of {shape}, in {class_count} classes.")
    console.print_text(f"Classes: {format_list(schema.classes, MAX_LISTED_CLASS_COUNT)}.")
    console.print_text(f"Read from {locations}.")
    for note in dict.fromkeys(notes):
        console.print_text(note)


def _describe_template(template: Template, schema: Schema) -> list[str]:
    class_indices = template.probability_class_indices or []
    if len(class_indices) == 1:
        prediction = f"the probability of {schema.classes[class_indices[0]]!r}"
    elif template.labels:
        pairs = zip(template.labels, schema.classes, strict=True)
        prediction = format_list(f"{label} for {class_name!r}" for label, class_name in pairs)
    else:
        return []
    return [f"The submission holds {prediction}. To override that, set data.submission_labels."]
