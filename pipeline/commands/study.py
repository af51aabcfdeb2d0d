"""`pipeline study`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from pipeline import console
from pipeline.commands.training_setup import open_workspace_trainer
from pipeline.config import yaml_io
from pipeline.config.params import MEMBER_PREFIXES, Params
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError
from pipeline.formatting import format_count
from pipeline.metrics import METRICS, Metric
from pipeline.planning.plan import resolve_variants
from pipeline.study import statistics
from pipeline.study.config import StudyConfig, create_variants, read_study_config
from pipeline.study.runner import VariantRuns, run_variants
from pipeline.study.statistics import SIGNIFICANCE_LEVEL, StudyResult
from pipeline.workspace.paths import TEMPLATE_DIRECTORY, Workspace
from pipeline.workspace.stage_guard import guard_stage

USER_VARIANT_NAME = "your params.yaml"
SCORE_DIGIT_COUNT = 3


@dataclass(frozen=True)
class StudyOptions:
    """The command-line options."""

    name: str  # of a study, or the path of a study file
    repeat_count: int | None
    epochs: int | None
    should_adopt: bool


def list_study_files(workspace: Workspace) -> dict[str, Path]:
    """Return the workspace's studies by name, and the bundled ones that it does not override."""
    directories = Workspace(TEMPLATE_DIRECTORY).study_directory, workspace.study_directory
    paths = [path for directory in directories for path in sorted(directory.glob("*.yaml"))]
    return {path.stem: path for path in paths if path.name != "dvc.yaml"}


def print_studies(workspace: Workspace) -> None:
    """Print each study's name and description."""
    paths = list_study_files(workspace)
    rows = [[name, read_study_config(path).about] for name, path in paths.items()]
    console.print_table(["study", "about"], rows)


def run(
    workspace: Workspace,
    options: StudyOptions,
    worker_count: int | None,
    scheduler_address: str | None,
) -> None:
    """Train each variant several times, recommend one, and optionally write it to params.yaml."""
    with guard_stage(workspace) as user_params:
        path = _find_study_file(workspace, options.name)
        study = read_study_config(path)
        variants = create_variants(study, path, user_params, options.epochs)
        min_repeat_count = statistics.compute_min_repeat_count(len(variants) - 1)
        repeat_count = options.repeat_count or study.repeats or min_repeat_count
        dataset = Dataset.load(workspace.prepared_directory)
        _check_repeat_count(repeat_count, min_repeat_count, options, dataset.schema.row_count)
        first_variant = next(iter(variants.values()))  # All share the study's `validation` section.
        metric = METRICS[dataset.schema.resolve_metric(first_variant.validation.metric)]
        if options.should_adopt:
            # The user's params run on the same folds, so that a worse variant cannot replace them.
            user_values = user_params.select_values(*MEMBER_PREFIXES)
            variants[USER_VARIANT_NAME] = first_variant.apply_overrides(user_values, "params.yaml")

        console.print_text(f"Study {path.stem}, on {dataset.schema.source}. {study.about}")
        with open_workspace_trainer(
            workspace, dataset, user_params.backend, worker_count, scheduler_address
        ) as trainer:
            # Importing Matplotlib here overlaps with the startup of the first worker.
            from pipeline.study.writer import write_study_files

            variants = resolve_variants(variants, trainer)
            runs = run_variants(variants, repeat_count, trainer, metric)
        user_runs = runs.pop(USER_VARIANT_NAME) if options.should_adopt else None
        margin = study.margin / 100
        result = statistics.compare_variants(
            {name: item.scores for name, item in runs.items()},
            {name: item.disjoint_scores for name, item in runs.items()},
            {name: item.compute_cost(study.cost) for name, item in runs.items()},
            margin,
            metric,
        )
        output_directory = workspace.report_directory / "studies" / path.stem
        write_study_files(runs, result, metric, output_directory)

    _print_result_table(runs, result, repeat_count, metric)
    _print_recommendation(study, result, repeat_count, min_repeat_count)
    console.print_text(f"Table, runs and plot: {output_directory}/")
    if user_runs:
        name = result.recommended_name
        _adopt_variant(workspace, name, variants[name], runs[name], user_runs, metric, margin)
    elif repeat_count >= min_repeat_count:
        command = _format_adopt_command(options)
        console.print_text(f"To adopt it, if it is as good as your params: {command}")


def _find_study_file(workspace: Workspace, name: str) -> Path:
    if name.endswith((".yaml", ".yml")) and Path(name).is_file():
        return Path(name)
    paths = list_study_files(workspace)
    if name not in paths:
        raise ConfigError(
            f"Unknown study {name!r}. Choose from {', '.join(paths)}, or write studies/NAME.yaml."
        )
    return paths[name]


def _check_repeat_count(
    repeat_count: int, min_repeat_count: int, options: StudyOptions, row_count: int
) -> None:
    if options.should_adopt and repeat_count < min_repeat_count:
        raise ConfigError(
            f"With {format_count(repeat_count, 'repeat')} no difference can be significant, so "
            f"nothing would be adopted. Use --repeats {min_repeat_count} or more.",
            "--repeats",
        )
    if repeat_count > row_count // 2:
        raise ConfigError(
            f"{repeat_count} repeats need at least {2 * repeat_count:,} training rows, but there "
            f"are {row_count:,}. Use a smaller --repeats.",
            "--repeats",
        )


def _adopt_variant(
    workspace: Workspace,
    name: str,
    params: Params,
    runs: VariantRuns,
    user_runs: VariantRuns,
    metric: Metric,
    margin: float,
) -> None:
    """Write the variant's member params to params.yaml, unless the user's are better."""
    score, user_score = fmean(runs.scores), fmean(user_runs.scores)
    console.print_text(
        f"On the same folds, {name} scores {metric.format_score(score, SCORE_DIGIT_COUNT)} "
        f"and {USER_VARIANT_NAME} {metric.format_score(user_score, SCORE_DIGIT_COUNT)}."
    )
    score_deficit = metric.sign * (user_score - score)
    paired_differences = np.subtract(user_runs.disjoint_scores, runs.disjoint_scores)
    if statistics.is_non_inferior(score_deficit, paired_differences, margin):
        values = params.select_values(*MEMBER_PREFIXES)
        console.print_text(yaml_io.update_params_file(workspace.params_file, values))
    else:
        console.print_text("Your params are better, so nothing is adopted.")


def _print_result_table(
    runs: dict[str, VariantRuns], result: StudyResult, repeat_count: int, metric: Metric
) -> None:
    header = ["variant", metric.display_name, "95% interval"]
    header += ["parameters", "multiply-adds", "seconds", "p vs best"]
    rows = []
    for variant in result.variants:
        interval = variant.confidence_interval or ()
        row = [
            variant.name,
            metric.format_score(variant.mean_score, SCORE_DIGIT_COUNT),
            " to ".join(metric.format_score(bound, SCORE_DIGIT_COUNT) for bound in interval),
            f"{runs[variant.name].parameter_count:,}",
            f"{runs[variant.name].multiply_add_count:,}",
            f"{runs[variant.name].median_seconds:.1f}",
            "best" if variant.p_value is None else f"{variant.p_value:.3f}",
        ]
        rows.append(row)
    console.print_text(f"\nOn validation rows, over {format_count(repeat_count, 'paired run')}:\n")
    console.print_table(header, rows)
    console.print_text("\np: Wilcoxon's signed-rank test against the best, with Holm's correction.")


def _print_recommendation(
    study: StudyConfig, result: StudyResult, repeat_count: int, min_repeat_count: int
) -> None:
    tied_names = [item.name for item in result.variants if (item.p_value or 0) > SIGNIFICANCE_LEVEL]
    if repeat_count < min_repeat_count:
        console.print_text(
            f"Too few repeats: with {repeat_count}, no p-value can reach {SIGNIFICANCE_LEVEL}. "
            f"Use --repeats {min_repeat_count} or more. The recommendation uses only the means."
        )
    elif tied_names:
        console.print_text(f"Not significantly different from the best: {'; '.join(tied_names)}.")
    console.print_text(
        f"Recommended: {result.recommended_name}, the cheapest in {study.cost} "
        f"within {study.margin:g} points of the best ({result.best_name})."
    )


def _format_adopt_command(options: StudyOptions) -> str:
    arguments = ["pipeline", "study", options.name]
    if options.repeat_count:
        arguments += ["--repeats", str(options.repeat_count)]
    if options.epochs:
        arguments += ["--epochs", str(options.epochs)]
    return shlex.join([*arguments, "--adopt"])
