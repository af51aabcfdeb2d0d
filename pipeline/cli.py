"""Argument parsing. Each command imports its module lazily, so that `--help` is fast."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pipeline import console
from pipeline.errors import ArtifactError, PipelineError

if TYPE_CHECKING:
    from pipeline.workspace.paths import Workspace

GC_THRESHOLD = 100_000  # With the default, collection takes a sixth of the time of large imports.
DISTRIBUTION_NAME = "pixel-pipeline"
ARTIFACT_ADVICE = "Run `dvc repro` to bring the workspace up to date."

app = typer.Typer(
    help="CNN ensembles for small-image competitions. `dvc repro` runs the stages in order.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

WorkerCount = Annotated[
    int | None,
    Option(
        "--workers",
        min=1,
        metavar="N",
        envvar="PIPELINE_WORKERS",
        help="Number of worker processes; by default one per usable core.",
    ),
]
SchedulerAddress = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        envvar="PIPELINE_SCHEDULER",
        help="Train on the Dask cluster with this scheduler, such as `tcp://HOST:8786`.",
    ),
]
InputPath = Annotated[
    Path | None,
    Option("--input", metavar="PATH", help="A file or directory to use instead of the test set."),
]


def _print_version(is_requested: bool) -> None:
    if not is_requested:
        return
    from importlib import metadata

    try:
        version = metadata.version(DISTRIBUTION_NAME)
    except metadata.PackageNotFoundError:
        version = f"(unknown version: {DISTRIBUTION_NAME} is not installed)"
    console.print_text(f"pipeline {version}")
    raise typer.Exit


@app.callback()
def parse_global_options(
    show_version: Annotated[
        bool,
        Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that precede the command. Their callbacks handle them."""


@app.command()
def watch() -> None:
    """Stage 0: hash the linked data and the installed code, which DVC cannot see."""
    from pipeline.commands import watch

    watch.run(_find_workspace())


@app.command()
def fetch() -> None:
    """Stage 1: find or download the data that `data.source` names."""
    from pipeline.commands import fetch

    fetch.run(_find_workspace())


@app.command()
def prepare() -> None:
    """Stage 2: check the data, and save the training set as arrays in derived/prepared/."""
    from pipeline.commands import prepare

    prepare.run(_find_workspace())


@app.command()
def plan(worker_count: WorkerCount = None, scheduler_address: SchedulerAddress = None) -> None:
    """Stage 3: choose a value for every param that is `auto`.

    Trains a small probe network, and writes each value and its reason to reports/plan.yaml.
    """
    from pipeline.commands import plan

    plan.run(_find_workspace(), worker_count, scheduler_address)


@app.command()
def train(worker_count: WorkerCount = None, scheduler_address: SchedulerAddress = None) -> None:
    """Stage 4: train the members that are not cached, and save the ensemble to models/.

    Finished members are cached in .store/, so an interrupted run resumes. While a member trains,
    `loss` is the mean over its latest batches, and `val_accuracy` is measured on at most 128 of
    its validation rows. The line that reports its end uses all of them.
    """
    from pipeline.commands import train

    train.run(_find_workspace(), worker_count, scheduler_address)


@app.command()
def predict(
    member_count: Annotated[
        int | None,
        Option("--ensemble", min=1, metavar="N", help="Use the first N members; by default all."),
    ] = None,
    input_path: InputPath = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--output",
            metavar="CSV",
            help="The submission to write; by default a file in submissions/.",
        ),
    ] = None,
    probabilities_path: Annotated[
        Path | None,
        Option(
            "--probabilities",
            metavar="CSV",
            help="Also write the class probabilities to this file.",
        ),
    ] = None,
    is_uncalibrated: Annotated[
        bool, Option("--raw", help="Write uncalibrated probabilities: the mean softmax outputs.")
    ] = False,
    skip_input_checks: Annotated[
        bool, Option("--as-is", help="Accept images that look inverted, transposed or rescaled.")
    ] = False,
    worker_count: WorkerCount = None,
) -> None:
    """Stage 5: average the members' outputs, and write a submission or classify one image."""
    from pipeline.commands import predict

    options = predict.PredictOptions(
        member_count=member_count,
        input_path=input_path,
        output_path=output_path,
        probabilities_path=probabilities_path,
        is_uncalibrated=is_uncalibrated,
        skip_input_checks=skip_input_checks,
    )
    predict.run(_find_workspace(), options, worker_count)


@app.command()
def evaluate(worker_count: WorkerCount = None) -> None:
    """Stage 6: write the metrics, the plots and the HTML report to reports/."""
    from pipeline.commands import evaluate

    evaluate.run(_find_workspace(), worker_count)


@app.command()
def validate(
    csv_path: Annotated[Path, Argument(metavar="CSV", help="The submission to check.")],
    input_path: InputPath = None,
) -> None:
    """Check a submission's header, row count, ids and predictions."""
    from pipeline.commands import validate

    validate.run(_find_workspace(), csv_path, input_path)


@app.command()
def submit(
    csv_path: Annotated[
        Path | None,
        Argument(
            metavar="[CSV]", help="The submission to upload; by default submissions/submission.csv."
        ),
    ] = None,
    message: Annotated[
        str | None,
        Option("--message", "-m", metavar="TEXT", help="The submission's description on Kaggle."),
    ] = None,
    competition: Annotated[
        str | None,
        Option(
            "--competition",
            "-c",
            metavar="NAME",
            help="The name in the competition's URL. Required unless the data identifies it.",
        ),
    ] = None,
    show_history: Annotated[
        bool, Option("--history", help="List earlier submissions and scores instead of uploading.")
    ] = False,
) -> None:
    """Validate a submission, upload it to Kaggle, and wait for its score."""
    from pipeline.commands import submit

    if show_history:
        submit.print_history(_find_workspace(), competition)
    else:
        submit.run(_find_workspace(), csv_path, message, competition)


@app.command()
def blend(
    csv_paths: Annotated[
        list[Path], Argument(metavar="CSV CSV...", help="Two or more files for the same test set.")
    ],
    output_path: Annotated[
        Path | None, Option("--output", metavar="CSV", help="By default submissions/blend.csv.")
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="W,W...", help="One weight per file. By default equal, or fitted."),
    ] = None,
) -> None:
    """Average earlier submissions, or any CSV files of ids and class probabilities."""
    from pipeline.commands import blend

    blend.run(_find_workspace(), csv_paths, output_path, weights)


@app.command()
def export(
    output_path: Annotated[
        Path | None,
        Option(
            "--output",
            metavar="FILE.keras",
            help="The model file to write; by default submissions/ensemble.keras.",
        ),
    ] = None,
) -> None:
    """Write the whole ensemble as one Keras model, which loads without this package."""
    from pipeline.commands import export

    export.run(_find_workspace(), output_path)


@app.command("use")
def use_preset(
    preset_name: Annotated[
        str, Argument(metavar="PRESET", help="A preset that `pipeline models` lists, or `planned`.")
    ],
) -> None:
    """Write a preset's values into params.yaml, or with `planned`, the plan's values."""
    from pipeline.commands import use

    use.run(_find_workspace(), preset_name)


@app.command()
def models(
    name: Annotated[
        str | None,
        Argument(
            metavar="[PRESET-OR-ARCHITECTURE]",
            help="A preset, or an architecture such as `32C5-P2-10`. Omit it to list the presets.",
        ),
    ] = None,
) -> None:
    """List the presets, or print the layers of a preset or an architecture."""
    from pipeline.commands import models

    if name is None:
        models.print_presets()
    else:
        models.print_layers(_find_workspace(), name)


@app.command()
def study(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]",
            help="A study's name, or the path of its YAML file. Omit it to list the studies.",
        ),
    ] = None,
    repeat_count: Annotated[
        int | None,
        Option(
            "--repeats",
            min=1,
            metavar="N",
            help="Runs per variant; by default the study's `repeats`, or else "
            "the fewest that can show a significant difference.",
        ),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, metavar="N", help="Override the study's `train.epochs`.")
    ] = None,
    should_adopt: Annotated[
        bool,
        Option("--adopt", help="Write the recommended variant to params.yaml, unless it is worse."),
    ] = False,
    worker_count: WorkerCount = None,
    scheduler_address: SchedulerAddress = None,
) -> None:
    """Compare variants of the params on validation rows, and recommend one.

    Needs the `prepare` stage's output. Writes the tables and a plot to reports/studies/NAME/.
    """
    from pipeline.commands import study

    if name is None:
        study.print_studies(_find_workspace())
    else:
        options = study.StudyOptions(name, repeat_count, epochs, should_adopt)
        study.run(_find_workspace(), options, worker_count, scheduler_address)


@app.command()
def inspect(
    indices: Annotated[
        list[int] | None,
        Option(
            "--index",
            "-i",
            min=0,
            metavar="N",
            help="Select the row with this zero-based index. Repeatable.",
        ),
    ] = None,
    ids: Annotated[
        list[str] | None,
        Option("--id", metavar="ID", help="Select the row with this id. Repeatable."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="Select the rows of this class.")
    ] = None,
    use_training_rows: Annotated[
        bool, Option("--train", help="Inspect training rows instead of test rows.")
    ] = False,
    input_path: InputPath = None,
    member_index: Annotated[
        int,
        Option(
            "--member",
            min=0,
            metavar="N",
            help="Index of the member whose activations are plotted.",
        ),
    ] = 0,
    max_image_count: Annotated[
        int,
        Option(
            "--limit", min=1, max=400, metavar="N", help="Maximum number of images in the grid."
        ),
    ] = 48,
    output_path: Annotated[
        Path | None,
        Option(
            "--output", metavar="PNG", help="The plot to write; by default reports/inspect.png."
        ),
    ] = None,
) -> None:
    """Plot rows as a grid, or one image with its probabilities and every layer's activations."""
    from pipeline.commands import inspect

    options = inspect.InspectOptions(
        indices=indices or [],
        ids=ids or [],
        label=label,
        use_training_rows=use_training_rows,
        input_path=input_path,
        member_index=member_index,
        max_image_count=max_image_count,
        output_path=output_path,
    )
    inspect.run(_find_workspace(), options)


@app.command()
def init(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The workspace directory; created if it is missing.")
    ],
) -> None:
    """Create a workspace: a git and DVC repository with params.yaml and dvc.yaml.

    Existing files are kept. Experiments (`dvc exp run`) need a git commit, which this command does
    not create.
    """
    from pipeline.commands import init

    init.run(directory)


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can correct prints no traceback."""
    gc.set_threshold(GC_THRESHOLD)
    _set_command_summaries()
    try:
        with console.print_log_messages():
            app(prog_name="pipeline")
    except (PipelineError, OSError, MemoryError) as error:
        console.print_error(str(error) or "Out of memory.")
        if isinstance(error, ArtifactError):
            console.print_error(ARTIFACT_ADVICE)
        raise SystemExit(1) from error


def _set_command_summaries() -> None:
    """Make `--help` wrap the first line of each command's docstring instead of truncating it."""
    for command in app.registered_commands:
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]


def _find_workspace() -> "Workspace":
    from pipeline.workspace.paths import Workspace

    return Workspace.find_current()
