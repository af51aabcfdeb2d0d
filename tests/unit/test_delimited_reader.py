"""Text tables of pixels: dialects, column layouts, archives and malformed rows."""

import csv
import gzip
import re
import zipfile
from itertools import dropwhile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table_support import (
    CSV_PATH,
    LABELS,
    PIXEL_NAMES,
    PIXELS,
    ROW_COUNT,
    assert_pixels_equal,
    create_frame,
    create_labeled_frame,
    expect_data_error,
    format_csv,
    list_labels,
    read_test_csv,
    read_training_csv,
    read_training_file,
)

from pipeline.data import listing
from pipeline.data.readers import delimited, text
from pipeline.errors import DataError

IDS = [f"{number:05}" for number in range(7, 7 + ROW_COUNT)]
FRAME = create_labeled_frame()
LABEL_LAST_FRAME = FRAME[[*PIXEL_NAMES, "label"]]
CLEAN_CSV = format_csv()
EMPTY_FIELDS = "," * 64


def create_single_column_frame(separator=" ", field_format="{}"):
    pixel_fields = [field_format.format(separator.join(map(str, row))) for row in PIXELS]
    return pd.DataFrame({"emotion": LABELS, "pixels": pixel_fields})


def format_with_header(header):
    return format_csv(FRAME.set_axis(header, axis=1))


def replace_field(line_number, column_index, *values):
    """Return CLEAN_CSV with one field replaced by any number of `values`."""
    rows = [line.split(",") for line in CLEAN_CSV.splitlines()]
    rows[line_number - 1][column_index : column_index + 1] = values
    return "".join(",".join(row) + "\n" for row in rows)


EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "no header": format_csv(header=False),
    "label last": format_csv(LABEL_LAST_FRAME.rename(columns={"label": "class"})),
    "label last, no header": format_csv(LABEL_LAST_FRAME, header=False),
    "unknown label name": format_with_header(["character", *PIXEL_NAMES]),
    "label in the middle": format_csv(FRAME[[*PIXEL_NAMES[:9], "label", *PIXEL_NAMES[9:]]]),
    "upper case": CLEAN_CSV.upper(),
    "pixels from 1": format_with_header(["label", *(f"pixel{i}" for i in range(1, 65))]),
    "1x1 to 8x8": format_with_header(["label", *(f"{i // 8 + 1}x{i % 8 + 1}" for i in range(64))]),
    "R column names": format_with_header([f"V{i}" for i in range(1, 66)]),
    "numbered columns": format_with_header(range(65)),
    "label and numbered columns": format_with_header(["label", *range(64)]),
    "sorted columns": format_csv(FRAME.sort_index(axis=1)),
    "id": format_csv(create_frame(id=IDS, label=LABELS)),
    "id, no header": format_csv(FRAME.set_axis(IDS), index=True, header=False),
    "id, label last": format_csv(LABEL_LAST_FRAME.set_axis(IDS), index=True, header=False),
    "extra column": format_csv(FRAME.assign(Remarks="checked")),
    "exponents": format_csv(FRAME.astype(float), float_format="%.2E"),
    "saved index": format_csv(index=True),
    "two saved indices": format_csv(FRAME.reset_index(names="Unnamed: 0"), index=True),
    "R row names": format_csv(index=True, index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "BOM and CRLF": "\ufeff" + format_csv(lineterminator="\r\n"),
    "CR": format_csv(lineterminator="\r"),
    "quoted": format_csv(quoting=csv.QUOTE_ALL),
    "semicolons": "sep=;\n" + format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "spaces after commas": CLEAN_CSV.replace(",", ", "),
    "blank rows": "\n" + CLEAN_CSV.replace("\n", f"\n\n{EMPTY_FIELDS}\n"),
    "title": "My digits, 2 May\n\n" + CLEAN_CSV,
    "padded title": f"My digits{EMPTY_FIELDS}\n{CLEAN_CSV}",
    "trailing comma": CLEAN_CSV.replace("\n", ",\n"),
    "space delimiter": format_csv(sep=" ").replace(" ", "  ").replace("\n", " \n "),
    "leading counts": f"{ROW_COUNT}\n64\n" + format_csv(LABEL_LAST_FRAME, sep=" ", header=False),
    "single column": format_csv(create_single_column_frame()),
    "single column, no header": format_csv(create_single_column_frame(), header=False),
    "list column": format_csv(create_single_column_frame(", ", "[{}]"), index=True, sep=";"),
    "no final newline": CLEAN_CSV.strip(),
    "floats": format_csv(FRAME.astype(float)),
    "savetxt": format_csv(FRAME.astype(float), float_format="%.18e", header=False),
    "unit scale": format_csv(create_labeled_frame(PIXELS / 255)),
    "decimal commas": format_csv(
        create_labeled_frame(PIXELS / 255).astype(float), sep=";", decimal=","
    ),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
@pytest.mark.parametrize("max_arrow_width", [10, 5000], ids=["numpy", "arrow"])
def test_equivalent_files_give_the_same_dataset(variant, max_arrow_width, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ARROW_WIDTH", max_arrow_width)
    dataset = read_training_csv(EQUIVALENT_FILES[variant])
    assert dataset.schema.classes == list("0123456789")
    assert dataset.labels.tolist() == LABELS.tolist()
    np.testing.assert_array_equal(dataset.images, PIXELS.reshape(-1, 8, 8, 1))
    test = read_test_csv(EQUIVALENT_FILES[variant], dataset.schema)
    assert_pixels_equal(test.images, PIXELS)
    assert test.ids == (IDS if variant.startswith("id") else None)


@pytest.mark.parametrize("seed", range(20))
def test_the_block_length_does_not_affect_the_result(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text, "BLOCK_LENGTH", int(rng.integers(2000, 6000)))
    order = np.argsort(LABELS, kind="stable") if rng.integers(2) else np.arange(ROW_COUNT)
    frame = (LABEL_LAST_FRAME if rng.integers(2) else FRAME).iloc[order]
    options = {"sep": rng.choice(list(",;\t")), "quoting": int(rng.integers(2))}
    has_header = bool(rng.integers(2))
    dataset = read_training_csv(format_csv(frame, header=has_header, **options))
    assert dataset.labels.tolist() == LABELS[order].tolist()
    assert dataset.lines.tolist() == list(range(1 + has_header, 1 + has_header + ROW_COUNT))
    assert_pixels_equal(dataset.images, PIXELS[order])


@pytest.fixture
def archive_names():
    Path("a.csv.gz").write_bytes(gzip.compress(CLEAN_CSV.encode()))
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("directory/a.csv", CLEAN_CSV)
        archive.writestr("__MACOSX/._a.csv", "metadata")
    return ["a.csv.gz", "a.zip"]


def test_archives_are_read_unless_truncated(archive_names):
    for name in archive_names:
        assert_pixels_equal(read_training_file(name).images, PIXELS)
        Path(name).write_bytes(Path(name).read_bytes()[:-200])
        with expect_data_error(name, "truncated"):
            read_training_file(name)


def test_the_size_limit_applies_to_the_uncompressed_size(archive_names, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILE_BYTES", len(CLEAN_CSV) - 1)
    CSV_PATH.write_text(CLEAN_CSV)
    for name in (CSV_PATH.name, *archive_names):
        with expect_data_error(name, "limit"):
            read_training_file(name)


@pytest.mark.parametrize("has_header", [True, False])
def test_a_test_file_needs_no_labels(has_header):
    schema = read_training_csv(CLEAN_CSV).schema
    assert read_test_csv(format_csv(create_frame(), header=has_header), schema).labels is None
    test = read_test_csv(format_csv(create_frame(Id=IDS), header=has_header), schema)
    assert (test.ids, test.labels) == (IDS, None)
    test = read_test_csv(format_csv(create_frame(PIXELS[:1]), header=has_header), schema)
    assert_pixels_equal(test.images, PIXELS[:1])


HEADERLESS_ROWS = format_csv(header=False).splitlines(keepends=True)
# The content, and the locations and values that the error must name.
MALFORMED_FILES = {
    "short row": (replace_field(5, 9), "line 5:", "64", "63"),
    "long row": (replace_field(2, 9, "0", "0"), "line 2:", "64", "65"),
    "truncated last row": (CLEAN_CSV[:-30], "line 61:", "64"),
    "short first row": (replace_field(2, 9).split("\n", 1)[1], "line 1:", "64", "63"),
    "truncated first row": ("".join(["7,0\n", *HEADERLESS_ROWS]), "line 1:", "64"),
    "empty pixel": (replace_field(7, 9, ""), "line 7:", "pixel8", "empty"),
    "text pixel": (replace_field(7, 9, "x").replace("\n", "\n\n"), "line 13:", "pixel8", "'x'"),
    "nan pixel": (replace_field(7, 9, "nan"), "line 7:", "pixel8", "nan"),
    "duplicate id": (format_csv(FRAME.assign(id=1)), "line 3:", "'1'", "line 2"),
    "duplicate name": (replace_field(1, 1, "pixel1"), "line 1:", "'pixel1'"),
    "missing pixel column": (replace_field(1, 9, "pixel999"), "line 1:", "pixel999"),
    "missing label name": (CLEAN_CSV.removeprefix("label,"), "line 1:", "64", "65"),
    "short header": ("".join([",".join(PIXEL_NAMES[:30]), "\n", *HEADERLESS_ROWS]), "30", "65"),
    "short pixel field": (
        format_csv(create_single_column_frame()).replace(",0 ", ",", 1),
        *("line 2:", "64", "63"),
    ),
    "Git LFS": ("version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 9\n", "Git LFS"),
    "HTML": ("<!DOCTYPE html>\n<html>Sign in</html>", "line 1:", "HTML"),
    "empty": ("\n\n", "empty"),
    "header only": (format_csv(FRAME[:0]), "no rows"),
    "UTF-16": (CLEAN_CSV.encode("utf-16"), "UTF-8"),
}


@pytest.mark.parametrize("variant", MALFORMED_FILES)
def test_a_malformed_file_is_rejected_with_the_location(variant):
    content, *fragments = MALFORMED_FILES[variant]
    with expect_data_error(CSV_PATH.name, *fragments):
        read_training_csv(content)


def parse_rows(content):
    """Return the labels and 9 pixels of the data lines, or None if any such line is malformed."""
    lines = dropwhile(lambda line: re.search(b"[a-df-z]", line), content.split(b"\n"))
    try:
        rows = np.array([[float(field) for field in line.split(b",")] for line in lines if line])
    except ValueError:
        return None
    if rows.ndim != 2 or rows.shape[1] != 10:
        return None
    pixels = rows[:, 1:]
    if pixels.max() > 255 or pixels.min() < 0:  # The reader then takes the range as the scale.
        pixels = (pixels - pixels.min()) * 255 / np.ptp(pixels)
    return rows[:, 0], pixels


@pytest.mark.parametrize("seed", range(150))
def test_a_corrupted_csv_is_read_as_written_or_rejected_if_malformed(seed):
    rng = np.random.default_rng(seed)
    frame = create_labeled_frame(rng.integers(0, 256, (6, 9)), LABELS[:6])
    content = bytearray(format_csv(frame, header=bool(seed % 2)), "ascii")
    header = bytes(content[: content.index(b"\n") + 1]) if seed % 2 else b""
    if seed % 3:
        for _ in range(rng.integers(1, 5)):
            offset, length = rng.integers(len(content)), rng.integers(1, 60)
            content[offset : offset + length] = [rng.choice(list(b',;"\n .e-\0\xff7'))]
    else:  # One changed byte in the last rows often leaves a valid file.
        content[-rng.integers(1, 120)] = rng.choice(list(b"0127.,\n"))
    expected = parse_rows(bytes(content))
    try:
        dataset = read_training_csv(bytes(content), label_column=0)
    except DataError as error:
        assert str(error).startswith(CSV_PATH.name)
        assert expected is None or not content.startswith(header), "a valid file was rejected"
        return
    assert expected is not None, "a malformed file was accepted"
    expected_labels, expected_pixels = expected
    np.testing.assert_array_equal(np.array(list_labels(dataset), float), expected_labels)
    np.testing.assert_allclose(dataset.images.reshape(-1, 9), expected_pixels, atol=0.501)
