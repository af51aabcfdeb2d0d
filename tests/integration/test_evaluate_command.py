"""`pipeline evaluate`: the summary, metrics.json, the plot data and the HTML report."""

import html
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import (
    accuracy_score,
    confusion_matrix,
    log_loss,
    precision_recall_fscore_support,
)
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    load_digits,
    load_ensemble,
    read_csv,
    run_cli,
    run_cli_expecting_error,
    run_stages,
    set_params,
    write_csv,
    write_small_dataset,
)

from pipeline.errors import DataError
from pipeline.evaluation.report import GALLERY_SIZE

LABEL_ISSUES_PATH = Path("reports/doubtful-labels.csv")


class ParsedReport(HTMLParser):
    """The start tags of reports/report.html, and its text with normalized whitespace."""

    def __init__(self):
        super().__init__()
        self.tags = []
        self.text_nodes = []
        self.source = Path("reports/report.html").read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join("".join(self.text_nodes).split())

    def list_captions(self, heading):
        """Return the caption lines of each image in the first gallery after `heading`."""
        _, _, remainder = self.source.partition(heading)
        gallery, _, _ = remainder.partition("</figure>\n</div>")
        return [
            [strip_tags(line) for line in re.findall("<div>(.*?)</div>", caption)]
            for caption in re.findall("<figcaption>(.*?)</figcaption>", gallery)
        ]

    def handle_starttag(self, tag, attributes):
        """Collect a tag with its attributes."""
        self.tags.append((tag, dict(attributes)))
        if tag not in ("span", "wbr"):
            self.text_nodes.append(" ")

    def handle_data(self, data):
        """Collect a text node."""
        self.text_nodes.append(data)


def strip_tags(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def parse_caption_percentage(caption_line):
    return float(re.search(r"([\d.]+)%\)$", caption_line)[1])


def read_report_json(name):
    return json.loads(Path("reports", name).read_text())


def read_predicted_labels(path=SUBMISSION_PATH):
    return np.array([int(label) for _, label in read_csv(path)[1:]])


def test_reports_match_submission(trained_workspace):
    summary = run_cli("evaluate")
    report = ParsedReport()
    metrics = read_report_json("metrics.json")
    labels = load_digits()[1][900:1100]
    predicted_labels = read_predicted_labels()

    accuracy = accuracy_score(labels, predicted_labels)
    assert metrics["source"] == "data/raw"
    assert metrics["test"]["ensemble_accuracy"] == accuracy
    assert f"accuracy {accuracy:.2%} on 200 test rows" in summary
    assert f"{accuracy:.2%} accuracy on 200 test rows" in report.text
    assert f"{metrics['oof_accuracy']:.2%} accuracy on 900 out-of-fold training rows" in report.text

    class_scores = zip(*precision_recall_fscore_support(labels, predicted_labels), strict=True)
    for class_name, (precision, recall, f1, row_count) in enumerate(class_scores):
        assert f"{class_name} {row_count} {precision:.2%} {recall:.2%} {f1:.2%}" in report.text

    expected_matrix = confusion_matrix(labels, predicted_labels)
    entries = read_report_json("plots/confusion.json")
    test_entries = [entry for entry in entries if entry["rows"] == "test rows"]
    for entry in test_entries:
        assert entry["count"] == expected_matrix[int(entry["actual"]), int(entry["predicted"])]
    assert sum(entry["count"] for entry in test_entries) == 200

    run_cli("predict", "--ensemble", 2)
    two_member_labels = read_predicted_labels("submissions/submission-2.csv")
    _, two_member_point, three_member_point = read_report_json("plots/ensemble-size.json")
    assert two_member_point["errors"] == np.sum(two_member_labels != labels)
    assert three_member_point["answers_changed"] == np.sum(two_member_labels != predicted_labels)

    image_sources = [attributes["src"] for tag, attributes in report.tags if tag == "img"]
    assert all(source.startswith("data:") for source in image_sources)


def test_headline_names_the_metric_and_results_precede_the_configuration(trained_workspace):
    run_cli("evaluate")
    assert re.findall("<h[12]>(.*?)</h", ParsedReport().source) == [
        "Accuracy of the 3-member ensemble",
        "Errors on the test rows",
        "Errors on the out-of-fold training rows",
        "Uncertain test predictions",
        "Ensemble size",
        "Calibration",
        "Learning curves",
        "Training data",
        "Configuration",
    ]


def test_error_and_class_galleries_are_in_the_stated_order(trained_workspace):
    run_cli("evaluate")
    report = ParsedReport()

    assert report.source.count("lowest label probability first") == 2
    for heading in ("Errors on the test rows", "Errors on the out-of-fold"):
        captions = report.list_captions(heading)
        percentages = [parse_caption_percentage(label_line) for label_line, *_ in captions]
        assert len(set(percentages)) > 3
        assert percentages == sorted(percentages)

    oof_errors = []
    for line_number, (_, label, *fields) in enumerate(read_csv("reports/out-of-fold.csv")[1:], 2):
        probabilities = np.array(fields, float)
        if probabilities.argmax() != int(label):
            oof_errors.append((probabilities[int(label)], f"line {line_number}"))
    expected_locations = [location for _, location in sorted(oof_errors)[:GALLERY_SIZE]]
    captions = report.list_captions("Errors on the out-of-fold")
    assert [location for *_, location in captions] == expected_locations

    class_names = [name for name, _ in report.list_captions("The first image of each class")]
    assert class_names == list("0123456789")


@pytest.mark.parametrize("member_count", [1, 3])
def test_uncertainty_gallery_is_in_the_stated_order(trained_workspace, member_count):
    set_params({"ensemble.size": member_count})
    run_stages("train", "evaluate")

    heading = "Lowest agreement first" if member_count > 1 else "Lowest confidence first"
    captions = ParsedReport().list_captions(heading)
    sort_keys = [
        (*agreement_lines, parse_caption_percentage(top_class_line))
        for *agreement_lines, top_class_line, _, _ in captions
    ]
    assert len(sort_keys) == GALLERY_SIZE
    assert sort_keys == sorted(sort_keys)


def test_120_classes_have_a_heatmap_and_every_confusion_entry(workspace):
    write_small_dataset({"ensemble.size": 1, "model.architecture": "784-30-10"})
    header, *digit_rows = create_digit_rows(0, 1500)
    rows = [
        [f"Small-flowered_Cranesbill_{digit}_{index % 12}", *pixels]
        for index, (digit, *pixels) in enumerate(digit_rows)
    ]
    write_csv("data/raw/train.csv", [header, *rows])
    Path("data/raw/test.csv").unlink()

    run_stages("prepare", "train", "evaluate")

    report = ParsedReport()
    assert 'class="heatmap"' in report.source
    assert 'class="matrix' not in report.source
    assert "Small-<wbr>flowered_<wbr>Cranesbill" in report.source
    row_pattern = r"<dt>(.*?) \(index.*?</dt><dd>(.*?)</dd>"
    predictions_by_class = {
        strip_tags(name): [
            strip_tags(entry).strip() for entry in entries.split('<span class="entry">')
        ]
        for name, entries in re.findall(row_pattern, report.source)
    }
    assert len(predictions_by_class) == 120
    for entry in read_report_json("plots/confusion.json"):
        expected = f"{entry['count']} as {entry['predicted']}"
        if entry["actual"] == entry["predicted"]:
            expected = f"{entry['count']} correct"
        assert expected in predictions_by_class[entry["actual"]]


def test_metrics_start_with_scores_of_the_rows_that_members_held_out(trained_workspace):
    set_params({"ensemble.size": 2})  # of 3 folds
    run_stages("train", "evaluate")

    metrics = read_report_json("metrics.json")
    assert list(metrics)[:5] == ["oof_accuracy", "oof_log_loss", "oof_row_count", "members", "test"]
    oof_rows = [row for row in read_csv("reports/out-of-fold.csv")[1:] if row[-1]]
    assert metrics["oof_row_count"] == len(oof_rows) == pytest.approx(600, abs=10)
    labels = [int(row[1]) for row in oof_rows]
    probabilities = np.array([row[2:] for row in oof_rows], "float32")
    assert metrics["oof_log_loss"] == pytest.approx(log_loss(labels, probabilities), rel=1e-4)


def test_corrupted_labels_rank_first_among_label_issues(workspace):
    write_small_dataset()
    rows = create_digit_rows(1100, 4100)
    rng = np.random.default_rng(0)
    corrupted_lines = rng.choice(range(2, 3002), 30, replace=False)
    for line_number in corrupted_lines:
        row = rows[line_number - 1]
        row[0] = (row[0] + rng.integers(1, 10)) % 10
    write_csv("data/raw/train.csv", rows)

    run_stages("fetch", "prepare", "train", "evaluate")

    top_lines = {int(line_number) for line_number, *_ in read_csv(LABEL_ISSUES_PATH)[1:31]}
    assert len(top_lines & set(corrupted_lines)) >= 22


def test_single_member_without_folds_or_test_labels_has_no_score(workspace):
    overrides = {"ensemble.size": 1, "validation.folds": 0, "model.architecture": "784-30-10"}
    write_small_dataset(overrides)
    write_csv("data/raw/test.csv", create_digit_rows(900, 950, has_labels=False))

    assert "No score" in run_stages("fetch", "prepare", "train", "evaluate")

    class_sizes = np.bincount(load_digits()[1][:900])
    assert read_report_json("metrics.json") == {
        "source": "data/raw",
        "members": 1,
        "metric": "accuracy",
        "oof_accuracy": None,
        "oof_log_loss": None,
        "oof_row_count": 0,
        "baseline": pytest.approx(class_sizes.max() / 900, abs=1e-6),
        "beats_baseline": None,
    }
    assert "uncalibrated" in ParsedReport().text
    assert "member 0" in run_cli("inspect", "--train", "--index", 3)


def test_test_images_that_are_training_images_are_not_scored(trained_workspace):
    write_csv("data/raw/test.csv", create_digit_rows(850, 1000))
    output = run_stages("predict", "evaluate")
    assert "50 of the 150 labeled test images" in output
    accuracy = np.mean(read_predicted_labels()[50:] == load_digits()[1][900:1000])
    assert f"{accuracy:.2%} on 100 test rows" in output
    assert read_report_json("metrics.json")["test"]["seen_in_training"] == 50


def test_training_file_as_test_set_has_no_test_score(trained_workspace):
    set_params({"data.train": "train.csv", "data.test": "train.csv"})
    output = run_cli("evaluate")
    assert "900 of the 900" in output
    assert "test rows" not in output


def test_random_labels_on_duplicate_images_do_not_beat_baseline(workspace):
    no_augmentation = {"augment.rotation": 0, "augment.zoom": 0, "augment.shift": 0}
    write_small_dataset({"train.epochs": 12} | no_augmentation)
    header, *rows = create_digit_rows(0, 250)
    labels = np.random.default_rng(0).integers(0, 10, len(rows))
    relabeled_rows = [[label, *row[1:]] for label, row in zip(labels, rows, strict=True)]
    write_csv("data/raw/train.csv", [header, *relabeled_rows * 3])

    output = run_stages("prepare", "train", "evaluate")

    assert all(member.run.history[-1].accuracy > 0.6 for member in load_ensemble().members)
    metrics = read_report_json("metrics.json")
    assert metrics["oof_accuracy"] < 0.17
    assert metrics["beats_baseline"] is False
    report_introduction, _, _ = ParsedReport().text.partition("Errors on")
    for text in (output, report_introduction):
        assert "does not significantly beat" in text
    assert "pipeline submit" not in output


def test_imbalanced_classes_without_test_images(workspace):
    overrides = {"model.architecture": "784-10", "train.epochs": 1, "train.learning_rate": 0.001}
    write_small_dataset(overrides)
    header, *rows = create_digit_rows(0, 900)
    labels = ["one" if digit == 1 else "other" for digit, *_ in rows]
    labels[:6] = ["rare"] * 6
    relabeled_rows = [[label, *row[1:]] for label, row in zip(labels, rows, strict=True)]
    write_csv("data/raw/train.csv", [header, *relabeled_rows])
    Path("data/raw/test.csv").unlink()

    output = run_stages("prepare", "train", "predict", "evaluate")

    [baseline_line] = [line for line in output.splitlines() if "Baseline:" in line]
    assert "'other'" in baseline_line
    assert f"{labels.count('other') / 900:.2%}" in baseline_line
    [unpredicted_line] = [line for line in output.splitlines() if "never predicted" in line]
    assert "'rare'" in unpredicted_line
    assert read_report_json("metrics.json")["oof_balanced_accuracy"] <= 2 / 3

    submit_output = run_cli_expecting_error(DataError, "submit", "--competition", "example")
    for text in (output, ParsedReport().text, submit_output):
        assert "nothing to submit" in text
    assert "--train" in run_cli_expecting_error(DataError, "inspect", parameter="--input")


def test_markup_formulas_and_control_characters_in_47_class_names_are_escaped(workspace):
    write_small_dataset({"ensemble.size": 1})
    special_names = ["</script><b>", "=1+1", "$\\frac$", "[red]", "\x1b[2J", "a_b/<u>-c"]
    class_names = special_names + [f"c{index}" for index in range(41)]
    for split, start, stop in (("train", 0, 900), ("test", 900, 1100)):
        header, *digit_rows = create_digit_rows(start, stop)
        rows = []
        for index, (digit, *pixels) in enumerate(digit_rows):
            class_index = (digit + index % 5 * 10) % len(class_names)
            rows.append([f"<i>{index}", class_names[class_index], *pixels])
        write_csv(f"data/raw/{split}.csv", [["id", *header], *rows])

    output = run_stages("fetch", "prepare", "train", "predict", "evaluate")
    output += run_cli("inspect", "--label", "\x1b[2J")
    output += run_cli("inspect", "--id", "<i>7")

    assert "\x1b" not in output
    assert "<i>7" in output
    report = ParsedReport()
    assert "</script><b>" in report.text
    assert "id <i>" in report.text
    assert "a_b/<u>-c" in report.text
    assert not any(tag in ("script", "i", "u") for tag, _ in report.tags)
    assert "<" not in Path("reports/plots/confusion.json").read_text()
    label_issue_fields = [field for row in read_csv(LABEL_ISSUES_PATH) for field in row]
    assert not any(field.startswith("=") for field in label_issue_fields)
    submitted_labels = {label for _, label in read_csv(SUBMISSION_PATH)[1:]}
    assert submitted_labels <= set(class_names)
