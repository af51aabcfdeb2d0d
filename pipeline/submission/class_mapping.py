"""Mapping the classes to the labels or the probability columns of a sample submission."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.layout import SampleSubmission
from pipeline.errors import ConfigError, DataError
from pipeline.formatting import format_list

PARAMETER = "data.submission_labels"
PROBABILITY_METRICS = ("auc", "log_loss")
NEGATIONS = {"no", "not", "non", "without"}
# What may precede a class in a column name without a separator, as in `iscat`.
COLUMN_PREFIX_PATTERN = r"(?:is|has|p|prob|probability|pred|class)?"
# The classes that are 0 and 1 by convention; cat and dog by that of Kaggle's Dogs vs. Cats.
CONVENTIONAL_PAIRS = [
    ("no", "yes"),
    ("false", "true"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("normal", "abnormal"),
    ("benign", "malignant"),
    ("cat", "dog"),
    ("cats", "dogs"),
]
PLACEHOLDERS = fields.MISSING_MARKERS | {"-1", "-", "x", "unknown", "label", "class", "todo"}


def resolve_configured_labels(config: DataConfig, classes: list[str]) -> list[str] | None:
    """Return the label that `data.submission_labels` gives each class, or None if it is null."""
    value = config.submission_labels
    if value is None or value == "names":
        return value and classes
    if value == "indices":
        return [str(index) for index in range(len(classes))]
    labels = [str(label) for label in value]
    if not len(set(labels)) == len(labels) == len(classes):
        raise ConfigError(
            f"{PARAMETER} is [{format_list(labels)}]; expected one distinct label for each of the "
            f"{len(classes)} classes, in this order: {format_list(classes, 20)}.",
            PARAMETER,
        )
    return labels


def holds_probabilities(sample: SampleSubmission, classes: list[str], metric_name: str) -> bool:
    """Return whether the only prediction column asks for a probability rather than a label."""
    [column] = sample.prediction_columns
    values = set(column.values)
    non_classes = values - fields.match_classes(values, classes).keys()
    numbers = [fields.parse_number(value) for value in non_classes if fields.is_number(value)]
    if any(0 < number < 1 for number in numbers):
        if len(classes) != 2:
            raise DataError(
                f"{sample.file}: the only column {column.name!r} holds probabilities, but there "
                f"are {len(classes)} classes."
            )
        return True
    is_binary = {fields.normalize_integer_text(value) for value in values} <= {"0", "1", ""}
    return metric_name in PROBABILITY_METRICS and len(classes) == 2 and is_binary


def find_positive_class(
    sample: SampleSubmission, classes: list[str], labels: list[str] | None
) -> int:
    """Return the index of the class whose probability the only prediction column holds."""
    if labels and labels != classes and "1" in labels:
        return labels.index("1")
    index = _infer_positive_class(sample.prediction_names[0], labels or classes)
    return 1 if index is None else index


def infer_labels(sample: SampleSubmission, classes: list[str]) -> list[str]:
    """Return each class as the sample writes it. Raises DataError if that is ambiguous."""
    [column] = sample.prediction_columns
    values = set(fields.normalize_labels(column.values))
    if values <= set(classes):
        return classes
    values = {value for value in values if value.lower() not in PLACEHOLDERS}
    for convert in (fields.get_comparison_key, str.lower, str.upper, str.capitalize):
        labels = [convert(class_name) for class_name in classes]
        if values and values <= set(labels) and len(set(labels)) == len(labels):
            return classes if values <= set(classes) else labels

    are_numeric_values = all(map(fields.is_number, values))
    are_numeric_classes = all(map(fields.is_number, classes))
    if not values or are_numeric_values == are_numeric_classes:
        if len(values) <= 1 or values <= set(classes):
            return classes  # One value of the right type is a placeholder.
    elif values <= set(numbers := _extract_numbers(classes)):
        return numbers
    elif len(classes) == 2 and values <= {"0", "1"}:
        positive_index = _infer_positive_class(str(column), classes)
        if positive_index is not None:
            return ["1" if index == positive_index else "0" for index in range(2)]
    elif are_numeric_values and 2 * sum(map(fields.is_number, classes)) > len(classes):
        return classes
    raise DataError(
        f"{sample.file} has labels such as {min(values)!r}, but the classes are "
        f"{format_list(classes, 20)}. Set {PARAMETER} to names to submit those, to indices to "
        "submit their positions from 0, or to a list with the label of each class in that order.",
        PARAMETER,
    )


def match_class_columns(
    sample: SampleSubmission, classes: list[str], labels: list[str] | None
) -> list[int]:
    """Return each prediction column's class: by name, or without a common prefix as in Class_1."""
    column_names = sample.prediction_names
    prefix = re.sub(r"[^\W_]+$|\d+$", "", posixpath.commonprefix(column_names))
    conversions: list[Callable[[str], str]] = [
        str,
        fields.get_comparison_key,
        str.casefold,
        lambda name: name.removeprefix(prefix).casefold(),
        lambda name: fields.get_comparison_key(re.sub(r"^\D+", "", name)),
    ]
    for convert in conversions:
        class_indices = {convert(name): index for index, name in enumerate(labels or classes)}
        keys = [convert(name) for name in column_names]
        if len(class_indices) == len(classes) and sorted(keys) == sorted(class_indices):
            return [class_indices[key] for key in keys]
    unknown_names = sorted(set(column_names) - set(classes))
    problem = f"{format_list(sorted(set(classes) - set(column_names)))} are missing"
    if unknown_names:
        problem = f"{format_list(unknown_names)} are not classes"
    advice = "Multi-target tasks are not supported."
    if len(column_names) == len(classes):
        advice = f"Set {PARAMETER} to the column of each class: {format_list(classes, 20)}."
    raise DataError(
        f"{sample.file}: expected an id and a label, or an id and one column for each of the "
        f"{len(classes)} classes, such as {classes[0]!r}; but {problem}. {advice}",
        PARAMETER if len(column_names) == len(classes) else None,
    )


def _split_tokens(name: str) -> list[str]:
    """Split a name into its words and numbers, in any script."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    tokens = re.findall(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+", spaced_name.casefold())
    return [fields.get_comparison_key(token) for token in tokens]


def _find_named_class(column_name: str, classes: Sequence[str]) -> int | None:
    """Return which of two classes a column names, ignoring separators and a plural ending."""
    column_tokens = _split_tokens(column_name)
    class_tokens = [set(_split_tokens(class_name)) for class_name in classes]
    joined_column_name = "".join(column_tokens)
    stems = [re.sub(r"(?<=\w{3})s$", "", "".join(_split_tokens(name))) for name in classes]
    for negation in ("", f"(?:{'|'.join(sorted(NEGATIONS))})"):
        patterns = [f"{COLUMN_PREFIX_PATTERN}{negation}{re.escape(stem)}s?" for stem in stems]
        is_match = [bool(re.fullmatch(pattern, joined_column_name)) for pattern in patterns]
        if sum(is_match) == 1:
            return is_match.index(not negation)
    match_sizes = [
        len(tokens) if tokens <= set(column_tokens) else bool({stem, f"{stem}s"} & {*column_tokens})
        for tokens, stem in zip(class_tokens, stems, strict=True)
    ]
    if match_sizes[0] == match_sizes[1]:
        return None
    index = match_sizes.index(max(match_sizes))
    is_negated = bool((set(column_tokens) - class_tokens[index]) & NEGATIONS)
    return 1 - index if is_negated else index


def _infer_positive_class(column_name: str, classes: Sequence[str]) -> int | None:
    """Return which of two classes a column's name, a negation or a convention makes positive."""
    if (index := _find_named_class(column_name, classes)) is not None:
        return index
    class_tokens = [set(_split_tokens(class_name)) for class_name in classes]
    lower_names = [class_name.casefold() for class_name in classes]
    for pair in CONVENTIONAL_PAIRS:
        if set(pair) == set(lower_names):
            return lower_names.index(pair[1])
    is_negative = [
        bool(tokens & NEGATIONS) or any(name == f"{word}{other}" for word in NEGATIONS)
        for tokens, name, other in zip(class_tokens, lower_names, lower_names[::-1], strict=True)
    ]
    return is_negative.index(False) if sum(is_negative) == 1 else None


def _extract_numbers(classes: list[str]) -> list[str]:
    """Return the numbers of classes such as c0 and c1, or an empty list if they have none."""
    numbers = [re.findall(r"\d+", class_name) for class_name in classes]
    if not all(len(class_numbers) == 1 for class_numbers in numbers):
        return []
    labels = [fields.get_comparison_key(number) for [number] in numbers]
    is_series = len({re.sub(r"\d+", "#", class_name) for class_name in classes}) == 1
    is_numbered = all(
        name.startswith(number) for name, [number] in zip(classes, numbers, strict=True)
    )
    return labels if len(set(labels)) == len(labels) and (is_series or is_numbered) else []
