"""Writing an evaluation to the files of `reports/`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline import files
from pipeline.evaluation.report import render_report
from pipeline.evaluation.results import EvaluationResult

REPORT_FILE_NAME = "report.html"
LABEL_ISSUE_COLUMNS = "line,index,id,label,predicted,label_probability,predicted_probability"
# A plot fails on a file without the fields that it names, so empty data gets a placeholder.
EMPTY_SIZE_CURVE = [{"members": 0, "answers_unlike_all_members": 0, "errors": None}]
EMPTY_CONFUSION = [{"rows": "no labeled rows", "actual": "", "predicted": "", "count": 0}]


def write_reports(result: EvaluationResult, output_directory: Path) -> None:
    """Write the metrics, the plot data, the label issues, the out-of-fold table and the page."""
    files.write_json(output_directory / "metrics.json", result.metrics)
    plot_data = {
        "curves.json": result.learning_curves,
        "ensemble-size.json": result.ensemble_size_curve or EMPTY_SIZE_CURVE,
        "confusion.json": _list_confusion_entries(result) or EMPTY_CONFUSION,
    }
    for name, content in plot_data.items():
        files.write_json(output_directory / "plots" / name, content)
    label_issue_rows = [LABEL_ISSUE_COLUMNS.split(","), *_list_label_issues(result)]
    files.write_csv(output_directory / "doubtful-labels.csv", label_issue_rows)
    with files.replace_atomically(output_directory / "out-of-fold.csv") as path:
        pyarrow.csv.write_csv(_create_oof_table(result), path)
    files.write_bytes(output_directory / REPORT_FILE_NAME, render_report(result).encode())


def _list_confusion_entries(result: EvaluationResult) -> list[dict[str, object]]:
    # Plot viewers put the names unescaped into a script element, which a "<" could close.
    classes = result.train.schema.classes
    names = [name.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}") for name in classes]
    return [
        {
            "rows": split.name,
            "actual": names[actual],
            "predicted": names[predicted],
            "count": int(split.confusion_matrix[actual, predicted]),
        }
        for split in result.splits
        for actual, predicted in np.argwhere(split.confusion_matrix)
    ]


def _create_oof_table(result: EvaluationResult) -> pa.Table:
    """Return every training row. One that no member held out has null probabilities."""
    train = result.train
    classes = [files.escape_formula(name) for name in train.schema.classes]
    ids = [files.escape_formula(row_id) for row_id in train.list_ids()]
    labels = pa.array(classes).take(train.labels)
    probabilities = result.ensemble.compute_oof_probabilities().astype("float32")
    class_columns = [pa.array(column, mask=np.isnan(column)) for column in probabilities.T]
    return pa.table([ids, labels, *class_columns], ["id", "label", *classes])


def _list_label_issues(result: EvaluationResult) -> list[list]:
    split, train = result.oof_split, result.train
    if split is None:
        return []
    classes, ids, rows = train.schema.classes, train.list_ids(), []
    for index in split.find_label_issues():
        row_index = split.row_indices[index]
        label, predicted_label = split.labels[index], split.predicted_labels[index]
        rows.append(
            [
                train.lines[row_index],
                row_index,
                files.escape_formula(ids[row_index]),
                files.escape_formula(classes[label]),
                files.escape_formula(classes[predicted_label]),
                f"{split.probabilities[index, label]:.6f}",
                f"{split.probabilities[index, predicted_label]:.6f}",
            ]
        )
    return rows
