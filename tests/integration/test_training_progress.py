"""The loss and the validation accuracy that `train` prints while it runs."""

import re

import pytest
from support import run_stages, write_small_dataset

from pipeline import console

METRICS_PATTERN = re.compile(
    r"^Training: .*; member 0: epoch [\d.]+/30, loss=([\d.]+)(?:, val_accuracy=([\d.]+))?$",
    re.MULTILINE,
)


@pytest.mark.parametrize("fold_count", [3, 0])
def test_progress_lines_show_the_loss_and_with_folds_the_validation_accuracy(
    workspace, monkeypatch, fold_count
):
    monkeypatch.setattr(console, "PROGRESS_LINE_INTERVAL_SECONDS", -1)
    write_small_dataset({"ensemble.size": 1, "train.epochs": 30, "validation.folds": fold_count})
    metrics = METRICS_PATTERN.findall(run_stages("prepare", "train"))
    (first_loss, _), (last_loss, last_val_accuracy) = metrics[0], metrics[-1]
    assert float(last_loss) < float(first_loss)
    if fold_count:
        assert float(last_val_accuracy) > 0.5
    else:
        assert last_val_accuracy == ""
