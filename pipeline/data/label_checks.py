"""Checking that the training labels are classes: not missing values, tags or measurements."""

import re
from collections import Counter

from pipeline.data import fields
from pipeline.data.layout import Annotations
from pipeline.errors import DataError

MAX_CLASS_COUNT = 1000
# How pandas, R, databases and spreadsheets write a missing value. `None` and `na` can be classes.
MISSING_TEXT_PATTERN = re.compile(r"NA|N/A|n/a|<NA>|NaN|nan|NULL|null|\\N|#[A-Z/0]+[!?]|#N/A")
TAG_SEPARATOR_PATTERN = re.compile(r"[\s,;|\[\]'\"]+")
MEASUREMENT_NAME_PATTERN = re.compile(
    r"(^|[ _])(age|price|score|count|weight|height|size|year|value|angle)($|[ _])", re.IGNORECASE
)
INDICATOR_LIST_PATTERN = re.compile(r"\[?[01](\.0?)?([ ,]+[01](\.0?)?)+\]?")  # as in [0, 1, 1]
MAX_FRACTIONAL_CLASS_COUNT = 10  # such as ratings from 0.5 to 5
MIN_REGRESSION_VALUE_COUNT = 20  # of integers
SKIP_CHECK_ADVICE = "If the labels are classes, set data.as_is to true."


def check_labels(annotations: Annotations, name: str, skip_checks: bool) -> None:
    """Raise DataError for an empty label and, unless `skip_checks`, for one that is no class."""
    labels = annotations.labels or []
    counts = Counter(labels)
    if "" in counts:
        raise annotations.create_error(labels.index(""), "the label is empty.")
    if skip_checks or not annotations.has_label_column:
        return
    if invalid := _find_invalid_label(counts):
        label, reason = invalid
        message = f"the label is {label!r}, {reason}. Correct or delete such rows."
        raise annotations.create_error(
            labels.index(label), f"{message} {SKIP_CHECK_ADVICE}", "data.as_is"
        )
    if _is_regression_target(counts, annotations.label_name):
        numbers = [fields.parse_number(label) for label in counts]
        raise DataError(
            f"{name}: the labels are {len(counts):,} distinct numbers from {min(numbers):g} to "
            f"{max(numbers):g} in {len(labels):,} rows, which looks like a regression target. "
            f"Regression is not supported. {SKIP_CHECK_ADVICE}",
            "data.as_is",
        )
    if combination := _find_tag_combination(counts):
        reason = (
            f"the label {combination!r} is a set of tags. Multi-label classification is not "
            "supported. To treat each combination as a class, set data.as_is to true."
        )
        raise annotations.create_error(labels.index(combination), reason, "data.as_is")


def check_class_count(annotations: Annotations, name: str, classes: list[str]) -> None:
    """Raise DataError for a single class, or for more than MAX_CLASS_COUNT."""
    if len(classes) == 1:
        raise DataError(f"{name} has only one class: every label is {classes[0]!r}.")
    if len(classes) > MAX_CLASS_COUNT:
        raise DataError(
            f"{name} has {len(classes):,} distinct labels; the limit is {MAX_CLASS_COUNT:,}. "
            "If that is the wrong column, set data.label_column.",
            "data.label_column",
        )


def _find_invalid_label(counts: Counter[str]) -> tuple[str, str] | None:
    """Return a missing-value marker or a rare non-integer among integers, with the reason."""
    row_count = counts.total()
    markers = [label for label in counts if label.lower() in fields.MISSING_MARKERS]
    other_labels = counts.keys() - set(markers)
    if markers and other_labels and all(map(fields.is_number, other_labels)):
        return markers[0], "a missing value among numbers"
    are_codes = all(len(label) <= 3 and label.isupper() for label in counts)  # NA is a region.
    for label in counts:
        if MISSING_TEXT_PATTERN.fullmatch(label) and not (are_codes and label == "NA"):
            return label, "a missing value"
    non_integers = [n for n in counts if not fields.is_integer(fields.normalize_integer_text(n))]
    if sum(counts[label] for label in non_integers) < 0.1 * row_count:
        max_rare_count = max(1, row_count / len(counts) / 20)
        for label in non_integers:
            if counts[label] <= max_rare_count:
                return label, "but the others are integers"
    return None


def _is_regression_target(counts: Counter[str], label_name: str | None) -> bool:
    if not all(map(fields.is_number, counts)):
        return False
    numbers = sorted(fields.parse_number(label) for label in counts)
    is_mostly_unique = len(counts) > counts.total() / 2
    if not all(number.is_integer() for number in numbers):
        return len(counts) > MAX_FRACTIONAL_CLASS_COUNT or is_mostly_unique
    has_gaps = numbers[-1] - numbers[0] + 1 > len(numbers)
    singleton_fraction = sum(count == 1 for count in counts.values()) / len(counts)
    is_measurement = MEASUREMENT_NAME_PATTERN.search(label_name or "") is not None
    return len(counts) > MIN_REGRESSION_VALUE_COUNT and (
        is_measurement or is_mostly_unique or (has_gaps and singleton_fraction > 0.2)
    )


def _find_tag_combination(counts: Counter[str]) -> str | None:
    """Return a label of several tags, if such labels are common enough to be no coincidence."""
    if all(map(INDICATOR_LIST_PATTERN.fullmatch, counts)):
        return next((label for label in counts if label.count("1") > 1), None)
    tag_sets = {label: frozenset(TAG_SEPARATOR_PATTERN.split(label)) - {""} for label in counts}
    single_tags = {tag for tags in tag_sets.values() if len(tags) == 1 for tag in tags}
    multi_tag_labels = [label for label, tags in tag_sets.items() if len(tags) > 1]
    combinations = [label for label in multi_tag_labels if tag_sets[label] <= single_tags]
    if len(combinations) >= 0.1 * len(counts):
        return combinations[0]
    # Tags that never occur alone still give more combinations than tags, and nested ones.
    distinct_sets = set(tag_sets.values())
    if len(counts) > len(frozenset().union(*distinct_sets)):
        extensions = [
            label
            for label in multi_tag_labels
            if any(tag_sets[label] - {tag} in distinct_sets for tag in tag_sets[label])
        ]
        if len(extensions) >= 0.3 * len(counts):
            return extensions[0]
    return None
