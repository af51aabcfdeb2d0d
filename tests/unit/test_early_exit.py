"""The stopping rule of early-exit inference, and predictions in which members were skipped."""

import numpy as np
import pytest

from pipeline.ensemble.early_exit import find_undecided_rows, get_quorum_size
from pipeline.ensemble.predictor import EnsemblePrediction

# The measured bfloat16 error in one member's top-2 margin, averaged over eight members.
MEASURED_MARGIN_ERROR = 0.01


def find_undecided_after_quorum(member_probabilities, member_count):
    quorum_sizes = [get_quorum_size(size) for size in range(1, member_count + 1)]
    return find_undecided_rows(list(member_probabilities[: quorum_sizes[-1]]), quorum_sizes)


@pytest.mark.parametrize("member_count", [1, 2, 3, 8, 15, 16, 100])
def test_remaining_members_cannot_change_a_decided_row(member_count):
    rng = np.random.default_rng(member_count)
    quorum_size = get_quorum_size(member_count)
    shared_logits = rng.uniform(0, 12, (3000, 1)) * np.eye(4)[rng.integers(4, size=3000)]
    scores = np.exp(shared_logits + rng.normal(0, 1, (quorum_size, 3000, 4)))
    exact = scores / scores.sum(axis=2, keepdims=True)
    low_precision = exact + rng.choice([-1, 1], exact.shape) * MEASURED_MARGIN_ERROR / 2

    is_decided = ~find_undecided_after_quorum(low_precision, member_count)
    assert 0.3 < is_decided.mean() < 1
    quorum_classes = low_precision.sum(axis=0).argmax(axis=1)
    for one_hot_vote in np.eye(4):
        worst_case_sums = exact.sum(axis=0) + (member_count - quorum_size) * one_hot_vote
        assert (worst_case_sums.argmax(axis=1) == quorum_classes)[is_decided].all()
    for smaller_count in range(1, member_count, 7):
        assert not find_undecided_after_quorum(low_precision, smaller_count)[is_decided].any()


def test_margin_within_the_rounding_error_is_undecided():
    margins = np.array([0.03, 0.3])  # The largest measured error of one member is 0.03.
    probabilities = np.column_stack([0.5 + margins / 2, 0.5 - margins / 2])
    assert find_undecided_rows([probabilities], [1]).tolist() == [True, False]


def test_skipped_member_is_ignored():
    first_member = np.array([[0.9, 0.1], [0.6, 0.4]])
    second_member = np.array([[np.nan, np.nan], [0.2, 0.8]])
    prediction = EnsemblePrediction([first_member, second_member], np.array([1, 2]))
    np.testing.assert_allclose(prediction.mean_probabilities, [[0.9, 0.1], [0.4, 0.6]])
    assert prediction.count_votes().tolist() == [[1, 0], [1, 1]]
