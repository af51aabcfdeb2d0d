"""From a sample submission of zeros to the written file, and parsing the test images once."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    read_csv,
    run_cli,
    run_stages,
    set_params,
    write_csv,
    write_small_dataset,
)

from pipeline.data import loading

pytestmark = pytest.mark.usefixtures("workspace")


def test_zeros_become_mapped_labels_or_probabilities_by_the_metric():
    write_small_dataset({"ensemble.size": 1, "train.epochs": 5})
    header, *rows = create_digit_rows(0, 500)
    rows = [["dog" if label in (0, 2, 3, 6) else "cat", *pixels] for label, *pixels in rows]
    write_csv("data/raw/train.csv", [header, *rows[:400]])
    write_csv("data/raw/test.csv", [row[1:] for row in (header, *rows[400:])])
    write_csv("data/raw/sample_submission.csv", [["id", "label"], *([i, 0] for i in range(100))])
    is_dog = np.array([row[0] == "dog" for row in rows[400:]])

    run_stages()
    labels = np.array([label for _, label in read_csv(SUBMISSION_PATH)[1:]])
    assert set(labels) == {"0", "1"}
    assert np.mean((labels == "1") == is_dog) > 0.75
    run_cli("validate", SUBMISSION_PATH)

    set_params({"validation.metric": "auc"})
    run_stages("train", "predict")
    probabilities = np.array([float(value) for _, value in read_csv(SUBMISSION_PATH)[1:]])
    assert len(set(probabilities)) > 50
    assert probabilities[is_dog].mean() > probabilities[~is_dog].mean() + 0.3
    run_cli("validate", SUBMISSION_PATH)


def test_test_images_are_parsed_once_until_they_change():
    write_small_dataset({"ensemble.size": 1})
    with patch.object(loading, "load_test_split", wraps=loading.load_test_split) as load_test_split:
        run_stages("prepare", "train", "predict", "evaluate")
        assert load_test_split.call_count == 1
        write_csv("data/raw/test.csv", create_digit_rows(1100, 1150))
        run_cli("predict")
    assert len(read_csv(SUBMISSION_PATH)) == 51
    assert len(list(Path(".store/test-images").iterdir())) == 1
