"""Interpreting the text of a table's fields."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
INTEGER_PATTERN = re.compile(r"-?[0-9]{1,18}")
FLOAT_PATTERN = re.compile(r"-?\d{1,30}[.,]\d+([eE][+-]?\d\d?)?", re.ASCII)
THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2},\d{3}")
POINT_THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2}\.000")
# In lower case. SQL dumps write \N.
MISSING_MARKERS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "\\n"}
MIN_UNIQUE_FRACTION = 0.9
MIN_PIXEL_COUNT = 16  # A row with fewer numbers is not recognized as an image by its width.


def is_number(field: str) -> bool:
    """Return whether `field` is a finite decimal number, with a point or a comma."""
    return NUMBER_PATTERN.fullmatch(field) is not None


def is_integer(field: str) -> bool:
    """Return whether `field` is written as an integer that fits into 64 bits."""
    return INTEGER_PATTERN.fullmatch(field) is not None


def parse_number(field: str) -> float:
    """Parse a field for which `is_number` is true."""
    return float(field.replace(",", "."))


def normalize_integer_text(field: str) -> str:
    """Return `7` for `7.0` or `7.000e+00`. Any other text, such as `7,000`, is unchanged."""
    if FLOAT_PATTERN.fullmatch(field) and not THOUSANDS_PATTERN.fullmatch(field):
        number = Decimal(field.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return field


def normalize_labels(labels: list[str]) -> list[str]:
    """Write a float column of whole numbers as integers. Any other column is unchanged."""
    normalized = {label: normalize_integer_text(label) for label in set(labels)}
    values = [value for value in normalized.values() if value.lower() not in MISSING_MARKERS]
    # Beside 500, the label 1.000 may be one thousand.
    has_thousands = any(map(POINT_THOUSANDS_PATTERN.fullmatch, normalized)) and any(
        map(is_integer, normalized)
    )
    if all(map(is_integer, values)) and not has_thousands:
        return [normalized[label] for label in labels]
    return labels


def normalize_ids(ids: list[str]) -> list[str]:
    """Remove `.0` from the ids only if all of them have it."""
    if all(normalize_integer_text(row_id) != row_id for row_id in ids):
        return [normalize_integer_text(row_id) for row_id in ids]
    return ids


def get_comparison_key(text: str) -> str:
    """Return what is equal in `7`, `007` and `7.0`, and in both Unicode forms of an accent."""
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if text[:1].isdigit():
        integer_text = text if text.isdigit() else normalize_integer_text(text)
        if integer_text.isdigit():
            return integer_text.lstrip("0") or "0"
    return text


def match_classes(labels: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    """Map each label that is a class, or another spelling of exactly one class, to that class."""
    class_names = set(classes)
    classes_by_key: dict[str, list[str]] = {}
    for class_name in class_names:
        classes_by_key.setdefault(get_comparison_key(class_name), []).append(class_name)
    matches = {}
    for label in set(labels):
        candidates = classes_by_key.get(get_comparison_key(label), [])
        if label in class_names or len(candidates) == 1:
            matches[label] = label if label in class_names else candidates[0]
    return matches


def is_mostly_unique(values: Sequence[str]) -> bool:
    """Return whether `values` could be ids, allowing for a few duplicates by mistake."""
    return len(set(values)) > MIN_UNIQUE_FRACTION * len(values)


def is_row_numbering(values: Sequence[str]) -> bool:
    """Return whether `values` are consecutive integers in increasing order."""
    if not (values and is_integer(values[0])):
        return False
    return all(value == str(number) for number, value in enumerate(values, int(values[0])))


def normalize_pixel_field(field: str) -> str:
    """Separate the values of a field such as `0 12 255` or `[0, 12, 255]` by spaces alone."""
    return field.strip("[] ").replace(",", " ")


def is_pixel_field(field: str) -> bool:
    """Return whether one field holds a whole image."""
    if len(field) < 2 * MIN_PIXEL_COUNT - 1:
        return False
    values = normalize_pixel_field(field).split(maxsplit=MIN_PIXEL_COUNT)[:MIN_PIXEL_COUNT]
    return len(values) == MIN_PIXEL_COUNT and all(map(is_number, values))


def get_natural_sort_key(path: str) -> str:
    """Return a key by which 2.png precedes 10.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def get_class_sort_key(label: str) -> tuple[bool, int, str]:
    """Return a key that sorts integers numerically, and before all other labels."""
    return (False, int(label), label) if is_integer(label) else (True, 0, label)
