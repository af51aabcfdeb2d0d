"""Writing a study's summary.csv, runs.csv and accuracy.png."""

from pathlib import Path

from pipeline import files
from pipeline.evaluation import plots
from pipeline.metrics import Metric
from pipeline.study.runner import VariantRuns
from pipeline.study.statistics import StudyResult

DECIMAL_COUNT = 6
CHART_SIZE_INCHES = 8, 4.5


def write_study_files(
    runs: dict[str, VariantRuns], result: StudyResult, metric: Metric, output_directory: Path
) -> None:
    """Write a row per variant, a row per run, and the chart of the validation accuracies."""
    summary_rows = []
    for variant in result.variants:
        low, high = variant.confidence_interval or (None, None)
        row = {
            "variant": variant.name,
            metric.name: variant.mean_score,
            "low": low,
            "high": high,
            "parameters": runs[variant.name].parameter_count,
            "multiply_adds": runs[variant.name].multiply_add_count,
            "seconds": runs[variant.name].median_seconds,
            "p_holm": variant.p_value,
            "best": variant.name == result.best_name,
            "recommended": variant.name == result.recommended_name,
        }
        summary_rows.append(row)
    _write_table(output_directory / "summary.csv", summary_rows)

    run_rows = [
        {
            "variant": name,
            "seed": member.seed,
            "fold": member.fold,
            metric.name: score,
            "seconds": member.run.seconds,
        }
        for name, variant_runs in runs.items()
        for member, score in zip(variant_runs.members, variant_runs.scores, strict=True)
    ]
    _write_table(output_directory / "runs.csv", run_rows)

    curves = {name: variant_runs.compute_accuracy_curve() for name, variant_runs in runs.items()}
    chart = plots.create_line_chart(
        curves, "epoch", "mean validation accuracy", True, CHART_SIZE_INCHES
    )
    files.write_bytes(output_directory / "accuracy.png", plots.render_figure(chart, "png"))


def _write_table(path: Path, rows: list[dict]) -> None:
    header = list(rows[0])
    files.write_csv(path, [header, *([*map(_format_field, row.values())] for row in rows)])


def _format_field(value: object) -> object:
    if isinstance(value, str):
        return files.escape_formula(value)
    return round(float(value), DECIMAL_COUNT) if isinstance(value, float) else value
