"""The estimator's `y`: its classes, their names as text, and their exact encoding as JSON."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from pipeline.data import fields
from pipeline.data.readers.arrays import decode_one_hot
from pipeline.data.schema import Schema
from pipeline.errors import ArtifactError, DataError


class Codec(NamedTuple):
    """Converts labels of one type to and from JSON values. A manifest never holds a pickle."""

    label_type: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


# The keys are stored in manifests.
CODECS: dict[str, Codec] = {
    "str": Codec(str, str, str),
    "bytes": Codec(bytes, bytes.hex, bytes.fromhex),
    "bool": Codec(bool, bool, bool),
    "int": Codec(int, str, int),
    "float": Codec(float, str, float),
    "decimal": Codec(Decimal, str, Decimal),
    "fraction": Codec(Fraction, str, Fraction),
    "uuid": Codec(UUID, str, UUID),
    "date": Codec(datetime.date, str, datetime.date.fromisoformat),
    "time": Codec(datetime.time, str, datetime.time.fromisoformat),
    "datetime": Codec(datetime.datetime, str, datetime.datetime.fromisoformat),
    "timestamp": Codec(pd.Timestamp, str, pd.Timestamp),
    "tuple": Codec(
        tuple,
        lambda label: [_encode_label(item) for item in label],
        lambda items: tuple(_decode_label(item) for item in items),
    ),
    "interval": Codec(
        pd.Interval,
        lambda label: _encode_label((label.left, label.right, label.closed)),
        lambda arguments: pd.Interval(*_decode_label(arguments)),
    ),
    "period": Codec(
        pd.Period,
        lambda label: {"ordinal": label.ordinal, "freq": label.freqstr},
        lambda arguments: pd.Period(**arguments),
    ),
}


def decode_labels(y: Any) -> Any:
    """Turn one-hot labels into class indices, or a DataFrame's into its column names."""
    array = np.asarray(y)
    if array.ndim != 2 or array.shape[1] < 2:
        return y
    class_indices = decode_one_hot(array, "y")
    return y.columns.to_numpy()[class_indices] if isinstance(y, pd.DataFrame) else class_indices


def validate_groups(groups: Any, row_count: int) -> list[str]:
    """Return each row's group as text. A missing value is an empty string, which is no group."""
    values = np.asarray(groups, dtype=object)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise DataError(f"groups has the shape {values.shape}; expected ({row_count},).", "groups")
    codes, _ = pd.factorize(values.ravel())
    return [str(code) if code >= 0 else "" for code in codes]


def validate_labels(y: Any) -> np.ndarray:
    """Return `y` as an array of shape (row_count,)."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.", "y")
    y = np.asarray(decode_labels(y))
    y = column_or_1d(y.astype(object) if y.dtype.kind == "T" else y, warn=True)
    if pd.isna(y).any():
        raise DataError(f"y, row {pd.isna(y).argmax() + 1}: the label is missing.", "y")
    if y.dtype == object and len(y) and not isinstance(y[0], str):
        y = pd.Series(y).infer_objects().to_numpy()
    if y.dtype.kind == "f":
        check_classification_targets(y)  # It rejects regression targets.
    return y


def find_classes(y: np.ndarray) -> tuple[np.ndarray, list[str], list[str]]:
    """Return the classes, a distinct name for each, and the class name of each row.

    The classes are in the order that a file's labels would have, so both give the same weights.
    """
    try:
        classes, class_indices = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise DataError(
            f"The labels in y cannot be sorted: {error}. Convert them to one type, such as str.",
            "y",
        ) from None
    names = [_format_label(label) for label in classes]
    if len(set(names)) < len(names):
        names = [f"{name} ({index})" for index, name in enumerate(names)]
    sort_keys = [
        fields.get_class_sort_key(fields.normalize_integer_text(name.strip())) for name in names
    ]
    order = sorted(range(len(names)), key=sort_keys.__getitem__)
    return classes[order], [names[i] for i in order], [names[i] for i in class_indices]


def encode_classes(classes: np.ndarray) -> list[Any]:
    """Return the value of `Schema.label_values`."""
    if classes.dtype.kind in "mM":  # `Schema.label_type` has the unit.
        classes = classes.astype("int64")
    return [_encode_label(label) for label in classes]


def decode_classes(schema: Schema) -> np.ndarray:
    """Return the classes in their original type. A file's are integers if all are written so."""
    if schema.label_values is not None:
        try:
            classes = np.empty(len(schema.classes), schema.label_type)
            for index, value in zip(range(len(classes)), schema.label_values, strict=True):
                classes[index] = _decode_label(value)
        except (KeyError, TypeError, ValueError, ArithmeticError) as error:
            raise ArtifactError(f"The manifest's data.label_values is invalid: {error!r}") from None
        return classes
    names = np.array(schema.classes)
    if schema.label_type is None:
        with suppress(ValueError, OverflowError):
            if np.array_equal(names.astype(int).astype(str), names):
                return names.astype(int)
        return names
    if np.dtype(schema.label_type) == bool:
        return names == "True"
    return names.astype(schema.label_type)


def _format_label(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return str(label) if isinstance(label, str) else fields.normalize_integer_text(str(label))


def _encode_label(label: object) -> list[Any]:
    if isinstance(label, np.generic):
        label = label.item()
    for type_name, codec in CODECS.items():
        if type(label) is codec.label_type:
            return [type_name, codec.encode(label)]
    raise DataError(
        f"Cannot save the label {label!r} of type {type(label).__name__}. Pickle the classifier, "
        f"or fit it on labels of one of these types: {', '.join(CODECS)}.",
        "y",
    )


def _decode_label(encoded: list[Any]) -> Any:
    type_name, value = encoded
    return CODECS[type_name].decode(value)
