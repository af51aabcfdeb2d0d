"""Validating the estimator's labels, and encoding its classes as JSON without loss."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pipeline import estimator_labels
from pipeline.data.schema import Schema
from pipeline.errors import ArtifactError


def create_object_array(*values):
    return pd.Series(values, dtype=object).to_numpy()


CLASSES = {
    "text": np.array(["1.0", "1", "01", " a", "a", "", "nan", "1,0", "é\n"]),
    "text_objects": create_object_array("1.0", "1", " 1", "", "a\0"),
    "word_among_integers": np.array([*"0123456789", "10", "nan"]),
    "bytes": np.array([b"\xff", b"\xfe", b"\\xff", b"1.0", b" a", b""]),
    "bytes_objects": create_object_array(b"\xff", b"a\0", b"a"),
    "floats": np.array([-1, 0, 1e17, 3], "float32"),
    "booleans": np.array([False, True]),
    "unsigned": np.array([0, 2**64 - 1], "uint64"),
    "large_integers": create_object_array(2**70, -1),
    "decimals": create_object_array(Decimal("1.0"), Decimal("2.50")),
    "dates": create_object_array(datetime.date(2020, 1, 2), datetime.date(2019, 1, 2)),
    "timestamps": np.asarray(pd.date_range("2020", periods=2, tz="UTC")),
    "durations": np.array([1, 90], "timedelta64[m]"),
    "intervals": np.asarray(pd.interval_range(0, 3)),
    "periods": np.asarray(pd.period_range("2020-01", periods=2, freq="M")),
    "tuples": create_object_array(("a", 1), ("a", 2.5)),
}


@pytest.mark.parametrize("label_type", CLASSES)
def test_label_encoding_is_exact(label_type):
    y = estimator_labels.validate_labels(CLASSES[label_type])
    classes, class_names, _ = estimator_labels.find_classes(y)
    assert len(set(class_names)) == len(y)

    encoded_json = json.dumps(estimator_labels.encode_classes(classes))
    schema = Schema.model_construct(
        classes=class_names, label_type=y.dtype.str, label_values=json.loads(encoded_json)
    )
    decoded = estimator_labels.decode_classes(schema)
    assert decoded.dtype == CLASSES[label_type].dtype
    np.testing.assert_array_equal(decoded, classes)
    assert list(map(type, decoded)) == list(map(type, classes))


def test_unknown_stored_label_type_is_rejected():
    schema = Schema.model_construct(classes=["a"], label_type="|O", label_values=[["other", "a"]])
    with pytest.raises(ArtifactError, match=r"data\.label_values"):
        estimator_labels.decode_classes(schema)
