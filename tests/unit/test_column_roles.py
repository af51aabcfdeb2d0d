"""The roles of a pixel table's columns, and the files that supply its labels and ids."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from table_support import (
    DIGITS,
    LABELS,
    PIXELS,
    RAW_DIRECTORY,
    ROW_COUNT,
    assert_pixels_equal,
    create_frame,
    create_labeled_frame,
    expect_data_error,
    format_csv,
    list_labels,
    read_download,
    read_training_csv,
)

EXPECTED_LABELS = list(map(str, LABELS))
ONE_HOT_FRAME = pd.DataFrame(np.eye(10, dtype=int)[LABELS])
ORDER = np.random.default_rng(0).permutation(ROW_COUNT)
EXPECTED_ROW_INDICES = {str(row_id): index for index, row_id in enumerate(ORDER)}


def test_a_headerless_label_is_found_beside_a_bright_background():
    noise = np.random.default_rng(0).integers(140, 150, PIXELS.shape)
    content = format_csv(create_labeled_frame(PIXELS // 3 + noise), header=False)
    assert list_labels(read_training_csv(content)) == EXPECTED_LABELS


def test_a_headerless_label_is_found_beside_pixels_of_the_same_range():
    pixels = DIGITS.reshape(-1, 7, 4, 7, 4).max(axis=(2, 4)).reshape(ROW_COUNT, -1) // 16
    pixels[:, 1:3] = pixels[:, -2:] = pixels[:, 24:26]
    content = format_csv(create_frame(pixels).assign(label=LABELS), header=False)
    assert list_labels(read_training_csv(content)) == EXPECTED_LABELS


@pytest.mark.parametrize(
    ("content", "label_format"),
    [
        (format_csv(create_frame().join(ONE_HOT_FRAME), header=False, sep=" "), "{}"),
        (format_csv(ONE_HOT_FRAME.add_prefix("is_").join(create_frame())), "is_{}"),
        (format_csv(create_frame().join(ONE_HOT_FRAME.astype(bool))), "{}"),
        (format_csv(create_frame().join(ONE_HOT_FRAME.astype(float).add_prefix("y"))), "y{}"),
    ],
    ids=["no header", "first", "booleans", "floats"],
)
def test_one_hot_columns_are_the_label(content, label_format):
    dataset = read_training_csv(content)
    assert list_labels(dataset) == list(map(label_format.format, LABELS))
    assert_pixels_equal(dataset.images, PIXELS)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": LABELS, "target": 1}, "target"),
        ({"root": LABELS, "vowel": LABELS % 3}, "Multi-target"),
        ({"species": LABELS, "x": ORDER // 2, "y": ORDER // 3}, "species"),
        ({"cloud": LABELS % 2, "road": LABELS // 5}, "Multi-label"),
    ],
)
def test_several_label_columns_need_the_label_param(columns, cause):
    content = format_csv(create_frame(**columns))
    with expect_data_error("digits.csv", cause, parameter="data.label_column"):
        read_training_csv(content)
    name, labels = next(iter(columns.items()))
    assert list_labels(read_training_csv(content, label_column=name)) == list(map(str, labels))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_csv(create_frame()), "swapped"),
        (format_csv(create_frame(label=0), header=False), "first or the last"),
    ],
    ids=["no label", "constant ends"],
)
def test_a_table_without_a_recognizable_label_is_rejected(content, cause):
    with expect_data_error("digits.csv", cause, parameter="data.label_column"):
        read_training_csv(content)


def test_a_table_of_measurements_is_rejected():
    header = [f"{name}{n}" for name in ("margin", "shape", "texture", "area") for n in range(16)]
    content = format_csv(pd.DataFrame(PIXELS / 255, columns=header).assign(species=LABELS))
    with expect_data_error("digits.csv", "marginN", parameter="data.as_is"):
        read_training_csv(content)
    assert_pixels_equal(read_training_csv(content, as_is=True).images, PIXELS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_metadata_columns_are_not_labels_or_pixels(suffix):
    ids = [f"scan_{number}" for number in ORDER]
    metadata = {"image_name": ids, "patient_id": ORDER // 3, "sex": ORDER % 2, "age": ORDER // 2}
    result = read_download(
        {
            f"train.{suffix}": create_frame(**metadata, target=LABELS % 2),
            f"test.{suffix}": create_frame(**metadata),
        }
    )
    assert result.train.labels == list(map(str, LABELS % 2))
    assert result.train.annotations.groups == list(map(str, ORDER // 3))
    assert (result.test.ids, result.test.labels) == (ids, None)
    assert_pixels_equal(result.test.images, PIXELS)


def test_a_split_column_selects_the_test_rows():
    usage = ["Training"] * 40 + ["PublicTest", "PrivateTest"] * 10
    result = read_download({"faces.csv": create_frame(emotion=LABELS, Usage=usage)})
    assert_pixels_equal(result.train.images, PIXELS[:40])
    assert result.test.labels == EXPECTED_LABELS[40:]


def test_each_split_directory_may_hold_a_table():
    frame = create_labeled_frame()
    splits = {"train": frame[:40], "valid": frame[40:50], "test": frame[50:]}
    result = read_download({f"{split}/data.csv": rows for split, rows in splits.items()})
    assert result.train.labels == EXPECTED_LABELS[:50]
    assert_pixels_equal(result.test.images, PIXELS[50:])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_shards_may_order_their_columns_differently(suffix):
    header = [f"{channel}{index}" for channel in "rgb" for index in range(64)]
    planes = np.concatenate([PIXELS, PIXELS // 2, PIXELS // 3], axis=1)
    frame = pd.DataFrame(planes, columns=header).assign(label=LABELS, id=ORDER)
    shards = {f"train_0.{suffix}": frame[:30], f"train_1.{suffix}": frame[30:].sort_index(axis=1)}
    train = read_download(shards).train
    assert_pixels_equal(train.images.transpose(0, 3, 1, 2), planes)
    assert (train.labels, train.ids) == (EXPECTED_LABELS, list(map(str, ORDER)))


def test_a_missing_shard_is_rejected():
    with expect_data_error("train-00000-of-00002.parquet", "2 shards"):
        read_download({"train-00000-of-00002.parquet": create_labeled_frame()})
    assert read_download(train="train-00000-of-00002.parquet").train.labels == EXPECTED_LABELS


def test_a_label_file_must_cover_every_id():
    labels = pd.DataFrame({"id": ORDER, "label": LABELS})
    with expect_data_error("train.csv, line 2:", f"'{ORDER[0]}'", "train_labels.csv"):
        read_download({"train.csv": create_frame(id=ORDER), "train_labels.csv": labels[1:]})


def test_shuffled_sample_ids_need_ids_in_the_test_file():
    sample = pd.DataFrame({"id": ORDER, "label": 0})
    files = {"train.csv": format_csv(), "test.csv": create_frame(), "sample_submission.csv": sample}
    with expect_data_error("sample_submission.csv", "test.csv"):
        read_download(files)
    template = read_download({"test.csv": create_frame(id=ORDER)}).template
    assert list(template.row_indices.values()) == list(range(ROW_COUNT))


def test_the_id_param_selects_among_several_id_columns():
    names = [f"{number}.png" for number in ORDER + 100]
    files = {
        "train.csv": format_csv(),
        "test.csv": create_frame(id=range(ROW_COUNT), photo=names),
        "sample_submission.csv": pd.DataFrame({"picture": sorted(names), "label": 0}),
    }
    with expect_data_error("sample_submission.csv, line 2:", parameter="data.id_column"):
        read_download(files)
    row_indices = read_download(id_column="photo").template.row_indices
    assert row_indices == {name: index for index, name in enumerate(names)}


def test_the_paths_of_encoded_images_are_joined_to_the_sample():
    def encode_png(pixels):
        buffer = io.BytesIO()
        Image.fromarray(pixels.reshape(8, 8)).save(buffer, "png")
        return buffer.getvalue()

    paths = [f"scan_{number}.png" for number in ORDER]
    images = [{"bytes": encode_png(PIXELS[i]), "path": path} for i, path in enumerate(paths)]
    result = read_download(
        {
            "train.parquet": pd.DataFrame({"image": images, "label": LABELS}),
            "test.parquet": pd.DataFrame({"image": images, "label": -1}),
            "sample_submission.csv": pd.DataFrame({"id": sorted(paths), "label": 0}),
        }
    )
    assert_pixels_equal(result.test.images, PIXELS)
    assert result.template.row_indices == {path: index for index, path in enumerate(paths)}


def test_a_pickled_array_is_rejected():
    labels = np.array(EXPECTED_LABELS, object)
    with expect_data_error("y_train.npy", "astype(str)"):
        read_download({"x_train.npy": PIXELS, "y_train.npy": labels})
    assert read_download({"y_train.npy": labels.astype(str)}).train.labels == EXPECTED_LABELS
    path = RAW_DIRECTORY / "x_train.npy"
    path.write_bytes(path.read_bytes()[:-1])
    with expect_data_error("x_train.npy", "truncated"):
        read_download()


@pytest.mark.parametrize(
    ("other_name", "id_name"), [("id", "index"), ("id", "image_id"), ("rank", "key")]
)
def test_the_sample_names_the_id_column(other_name, id_name):
    test = create_frame(**{other_name: range(ROW_COUNT), id_name: ORDER})
    sample = pd.DataFrame({id_name: range(ROW_COUNT), "label": 0})
    files = {"train.csv": format_csv(), "test.csv": test, "sample_submission.csv": sample}
    assert read_download(files).template.row_indices == EXPECTED_ROW_INDICES


def test_a_label_file_is_joined_by_the_shared_id_column():
    labels = pd.DataFrame({"id": range(ROW_COUNT), "image_id": ORDER, "digit": LABELS})
    files = {"train.csv": create_frame(image_id=ORDER), "train_labels.csv": labels[::-1]}
    assert read_download(files).train.labels == EXPECTED_LABELS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test_ids.csv", pd.DataFrame({"id": ORDER})),
        ("test_ids.csv", pd.DataFrame(ORDER)),
        ("test_ids.txt", "\n".join(map(str, ORDER))),
        ("test_ids.parquet", pd.DataFrame({"id": ORDER.astype(bytes)})),
        ("test_idx.npy", ORDER),
    ],
    ids=["header", "numbered header", "no header", "bytes", "array"],
)
def test_ids_may_be_in_a_separate_file(name, content):
    sample = pd.DataFrame({"id": range(ROW_COUNT), "label": 0})
    files = {"train.csv": format_csv(), "test.npy": PIXELS, "sample_submission.csv": sample}
    assert read_download(files | {name: content}).template.row_indices == EXPECTED_ROW_INDICES


def test_ids_may_restart_in_each_split():
    splits = ["train"] * 40 + ["test"] * 20
    frame = create_frame(id=[*range(40), *range(20)], label=LABELS, split=splits)
    assert read_download({"all.csv": frame}).test.ids == list(map(str, range(20)))
    with expect_data_error("all.csv, line 3:", "'7'"):
        read_download({"all.csv": frame.assign(id=7)})


def test_a_one_hot_label_file_may_have_a_numbered_header():
    result = read_download({"x_train.npy": PIXELS, "y_train.csv": ONE_HOT_FRAME})
    assert result.train.labels == EXPECTED_LABELS


def test_a_ragged_nested_list_is_rejected():
    images = [*PIXELS[:-1].reshape(-1, 8, 8).tolist(), [[1], [1, 2]]]
    with expect_data_error("train.jsonl, row 60:", "64", "3"):
        read_download({"train.jsonl": pd.DataFrame({"image": images, "label": LABELS})})
