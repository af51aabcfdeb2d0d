"""The stopping rule of early-exit inference: which rows' predicted classes can still change."""

from collections.abc import Sequence

import numpy as np

QUORUM_FRACTION = 0.53  # Half would not suffice, because no member is completely confident.
# The bound on bfloat16's error in the top-2 margin of summed probabilities: a constant plus a term
# per member. The largest errors on 700 hard digits were 0.03 for one member and 0.09 for eight.
ROUNDING_TOLERANCE = 0.1
ROUNDING_TOLERANCE_PER_MEMBER = 0.01


def get_quorum_size(member_count: int) -> int:
    """Return the smallest number of members that can outvote all the others."""
    return int(QUORUM_FRACTION * member_count) + 1


def find_undecided_rows(
    member_probabilities: Sequence[np.ndarray], evaluated_counts: Sequence[int]
) -> np.ndarray:
    """Return a mask of the rows whose class could change by rounding or by further members.

    A row must be decided for every prefix of the ensemble, so that a later prediction with fewer
    members finds all that it needs in the cache.

    Args:
        member_probabilities: The evaluated members' outputs, each (row_count, class_count).
        evaluated_counts: How many members are evaluated for the ensembles of size 1, 2, 3, ...
    """
    sums, margins = np.zeros(member_probabilities[0].shape), []
    for probabilities in member_probabilities:
        sums += probabilities
        second, first = np.sort(sums, axis=1)[:, -2:].T
        margins.append(first - second)
    is_undecided = np.zeros(len(sums), bool)
    for member_count, evaluated_count in enumerate(evaluated_counts, 1):
        remaining_count = member_count - evaluated_count
        tolerance = ROUNDING_TOLERANCE + ROUNDING_TOLERANCE_PER_MEMBER * evaluated_count
        is_undecided |= margins[evaluated_count - 1] <= remaining_count + tolerance
    return is_undecided
