"""Seeded property tests of accounting, identity and one transform, for tables and arrays."""

import shutil
import struct

import numpy as np
import pandas as pd
import pytest
from support import load_dataset, run_cli
from table_support import (
    LABELS,
    PIXELS,
    RAW_DIRECTORY,
    ROW_COUNT,
    assert_pixels_equal,
    create_frame,
    format_csv,
    read_download,
    write_files,
)

TABLE_FORMATS = ["csv", "tsv", "single_column.csv", "parquet", "list_column.parquet", "jsonl"]
ARRAY_FORMATS = ["npz", "npy", "idx"]
ID_FORMATS = ["{}", "{:05}", "img_{}.png", "1{:018}", "é {}", "{}e3"]
CLASS_SETS = [["0", "1", "2"], ["01", "1.50", "1,000"], ["None", "кошка", 'a "b"']]


def write_split(file_format, split, pixels, shard_count=1, /, **columns):
    """Write images and `columns`. In an array format, each column is an array of its own."""
    for shard, indices in enumerate(np.array_split(np.arange(len(pixels)), shard_count)):
        stem = f"{split}_{shard}" if shard_count > 1 else split
        shard_columns = {name: np.asarray(values)[indices] for name, values in columns.items()}
        write = write_arrays if file_format in ARRAY_FORMATS else write_table
        write(file_format, stem, pixels[indices], shard_columns)


def write_table(file_format, stem, pixels, columns):
    if file_format == "single_column.csv":
        frame = pd.DataFrame(columns | {"pixels": [" ".join(map(str, row)) for row in pixels]})
    elif file_format in ("list_column.parquet", "jsonl"):
        frame = pd.DataFrame(columns | {"pixels": pixels.tolist()})
    else:
        frame = create_frame(pixels, **columns)
    content = format_csv(frame, sep="\t") if file_format == "tsv" else frame
    write_files({f"{stem}.{file_format.rpartition('.')[2]}": content})


def write_arrays(file_format, stem, pixels, columns):
    images = pixels.reshape(-1, 8, 8)
    arrays = {f"{name}s": values for name, values in columns.items()}
    if file_format == "npz":
        write_files({f"{stem}.npz": {"images": images, **arrays}})
        return
    write_files({f"{stem}_{name}.npy": values for name, values in arrays.items()})
    if file_format == "npy":
        write_files({f"{stem}_images.npy": images})
    else:
        RAW_DIRECTORY.mkdir(parents=True, exist_ok=True)
        header = struct.pack(">HBB3I", 0, 14, 3, *images.shape)  # 14 is float64.
        content = header + images.astype(">f8").tobytes()
        (RAW_DIRECTORY / f"{stem}-images-idx3-ubyte").write_bytes(content)


@pytest.fixture(params=TABLE_FORMATS + ARRAY_FORMATS)
def file_format(request):
    return request.param


@pytest.fixture(params=range(3))
def rng(request, file_format):
    return np.random.default_rng([request.param, *file_format.encode()])


def test_every_file_column_and_row_is_used_or_reported(workspace, file_format):
    rng = np.random.default_rng(list(file_format.encode()))
    ids = rng.permutation(ROW_COUNT) + 100
    extra_columns = {"camera": rng.choice(["front", "back"], ROW_COUNT)}
    if file_format in TABLE_FORMATS:
        extra_columns |= {
            "fold": ids % 5,
            "split": rng.choice(["train", "val"], ROW_COUNT),
            "index": rng.permutation(ROW_COUNT),
            "comment": [""] * ROW_COUNT,
        }
    write_split(file_format, "train", PIXELS, id=ids, **extra_columns)
    write_split(file_format, "test", PIXELS[:7], 2)
    labels = pd.DataFrame({"id": [*ids, 1, 2, 3], "label": [*LABELS, 0, 0, 0], "annotator": "A"})
    extra_files = {"notes.md": "text", "extra.csv": create_frame(), "mean.npy": PIXELS[0]}
    write_files({"train_labels.csv": labels.sample(frac=1, random_state=rng), **extra_files})

    output = run_cli("prepare")

    assert load_dataset().labels.tolist() == LABELS.tolist()
    assert f"{ROW_COUNT} training and 7 test" in output
    unused_items = " ".join(output[output.index("Not used") :].split())
    for expected in (*extra_columns, *extra_files, "annotator", "3 rows"):
        assert expected in unused_items


def test_rows_are_joined_by_id_and_text_is_unchanged(file_format, rng):
    id_format = rng.choice(ID_FORMATS)
    ids = [id_format.format(number) for number in rng.permutation(ROW_COUNT)]
    labels = rng.choice(CLASS_SETS[rng.integers(len(CLASS_SETS))], ROW_COUNT).tolist()
    table_id_names = ["index", "key"] if file_format in TABLE_FORMATS else []
    id_name = rng.choice(["id", "filename", *table_id_names])
    write_split(file_format, "train", PIXELS, **{id_name: ids})
    write_split(file_format, "test", PIXELS, rng.integers(1, 4), **{id_name: ids})
    label_table = pd.DataFrame({id_name: ids, "label": labels})
    sample = label_table.sample(frac=1, random_state=rng).assign(label=labels[0])
    label_name = f"train_labels.{rng.choice(['csv', 'parquet'])}"
    shuffled_labels = label_table.sample(frac=1, random_state=rng, ignore_index=True)

    result = read_download({label_name: shuffled_labels, "sample_submission.csv": sample})

    assert result.train.labels == labels
    assert_pixels_equal(result.test.images, PIXELS)
    assert result.template.labels is None
    assert list(result.template.row_indices) == sample[id_name].tolist()
    assert list(result.template.row_indices.values()) == sample.index.tolist()


@pytest.mark.parametrize("index_name", [None, "id", "index"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("is_sample_sorted", [True, False])
def test_a_saved_index_is_joined_by_id(index_name, suffix, is_sample_sorted):
    ids = np.random.default_rng(0).permutation(ROW_COUNT)
    frame = create_frame().rename_axis(index_name).iloc[ids]
    labels = pd.DataFrame({"label": LABELS}).rename_axis(index_name)[::-1]
    tables = {"train": frame, "train_labels": labels, "test": frame}
    files = {f"{n}.{suffix}": t.to_csv() if suffix == "csv" else t for n, t in tables.items()}
    sample = pd.DataFrame({"id": sorted(ids) if is_sample_sorted else ids, "label": 0})

    result = read_download(files | {"sample_submission.csv": sample})

    assert result.dataset.labels.tolist() == LABELS[ids].tolist()
    assert result.template.row_indices == {str(row_id): i for i, row_id in enumerate(ids)}


def test_an_index_is_kept_if_one_shard_has_the_default_index():
    ids = [*range(30), *range(59, 29, -1)]
    frame = create_frame().iloc[ids]
    files = {"test_0.parquet": frame[:30], "test_1.parquet": frame[30:], "train.csv": format_csv()}
    sample = pd.DataFrame({"id": range(ROW_COUNT), "label": 0})
    template = read_download(files | {"sample_submission.csv": sample}).template
    assert template.row_indices == {str(row_id): index for index, row_id in enumerate(ids)}


def test_pixels_do_not_depend_on_other_rows_or_on_sharding(file_format, rng):
    low, high = [(0, 255), (0, 1), (-1, 1), (0, 1023), (-0.42, 2.82)][rng.integers(5)]
    # Rows of different brightness, so that a scale per shard would differ.
    expected_pixels = PIXELS // np.repeat([1, 2, 1, 4], ROW_COUNT // 4)[:, None]
    values = low + expected_pixels / 255 * (high - low)
    for shard_count, test_row_count in ((1, 1), (4, rng.integers(4, 20))):
        shutil.rmtree(RAW_DIRECTORY, ignore_errors=True)
        indices = rng.permutation(ROW_COUNT)[:test_row_count]
        write_split(file_format, "train", values, shard_count, label=LABELS)
        write_split(file_format, "test", values[indices], shard_count)
        result = read_download()
        assert result.dataset.labels.tolist() == LABELS.tolist()
        assert_pixels_equal(result.train.images, expected_pixels)
        assert_pixels_equal(result.test.images, expected_pixels[indices])
