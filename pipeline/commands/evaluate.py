"""The `evaluate` stage."""

from pipeline import console
from pipeline.commands.prediction_setup import load_ensemble_and_dataset, open_predictor
from pipeline.evaluation.results import EvaluationResult
from pipeline.evaluation.summary import format_summary
from pipeline.evaluation.writer import REPORT_FILE_NAME, write_reports
from pipeline.workspace.data_loader import NO_TEST_IMAGES_MESSAGE, DataLoader
from pipeline.workspace.data_source import SAMPLE_NOTICE
from pipeline.workspace.paths import Workspace
from pipeline.workspace.stage_guard import guard_stage


def run(workspace: Workspace, worker_count: int | None) -> None:
    """Write the metrics, the plots and the report, and print a summary."""
    with guard_stage(workspace) as params:
        with console.show_progress() as on_progress:
            loader = DataLoader(workspace, params.data, on_progress)
            ensemble, dataset = load_ensemble_and_dataset(loader)
            test_input = loader.load_input(ensemble.schema, None, ensemble.params.validation.metric)
        result = EvaluationResult(ensemble, dataset)
        if test_input:
            with open_predictor(workspace, worker_count) as predictor:
                images, early_exit = test_input.image_set.images, test_input.allows_early_exit
                prediction = predictor.predict(ensemble.members, images, early_exit)
            result = EvaluationResult(ensemble, dataset, test_input.image_set, prediction)
        write_reports(result, workspace.report_directory)

    console.print_text(f"\n{format_summary(result)}")
    if test_input:
        console.print_text(f"Submission: {workspace.submission_file}")
    else:
        console.print_text(NO_TEST_IMAGES_MESSAGE)
    console.print_text(f"Report:     {workspace.report_directory / REPORT_FILE_NAME}")
    console.print_text(_suggest_next_step(result, loader.source))


def _suggest_next_step(result: EvaluationResult, source: str) -> str:
    if source == "sample":
        return SAMPLE_NOTICE
    if result.test is None:
        command = "pipeline inspect --train"
    elif source == "mnist" or result.baseline.beats_baseline is False:
        command = "pipeline inspect"
    else:
        command = "pipeline submit"
    return f"Next: {command}; or edit params.yaml, and run `dvc repro`."
