"""An invalid download of image files names its cause, and the advice in the error works."""

import os
import sys

import pytest
from downloads import (
    SPLIT_INDICES,
    TEST_INDICES,
    TRAIN_INDICES,
    assert_rejected,
    create_csv,
    create_images,
    create_labels,
    create_parquet,
    load_download,
)

TRAIN_LABELS = create_labels(TRAIN_INDICES)
TRAIN_IMAGES = create_images("train/{index}.png", TRAIN_INDICES)
CLASS_DIRECTORIES = create_images("train/{label}/{index}.png", TRAIN_INDICES)


def create_table(indices=TRAIN_INDICES):
    return {"train.csv": create_csv("id,label", "{index}.png,{label}", indices)}


def test_all_truncated_images_are_listed():
    truncated = {path: TRAIN_IMAGES[path][:60] for path in ("train/10.png", "train/11.png")}
    assert_rejected(TRAIN_IMAGES | create_table() | truncated, *truncated, "train.csv")
    download = load_download(dict.fromkeys(truncated) | create_table(range(10)))
    assert download.train_labels == create_labels(range(10))


def test_a_truncated_image_in_a_class_directory():
    path = "train/ant/99.png"
    assert_rejected(CLASS_DIRECTORIES | {path: TRAIN_IMAGES["train/0.png"][:60]}, path)
    assert load_download({path: None}).train_labels == TRAIN_LABELS


def test_a_missing_image_does_not_match_a_test_image_of_the_same_name():
    contents = TRAIN_IMAGES | create_table() | create_images("test/{row}.png", range(20, 32))
    assert_rejected(contents | {"train/11.png": None}, "train.csv, line 13", "'11.png'")
    assert load_download(create_table(range(11))).train_labels == create_labels(range(11))


def test_training_labels_are_not_attached_to_test_images():
    contents = create_table() | create_images("test/{row}.png", range(20, 40))
    assert_rejected(contents, "train.csv", "test/0.png", parameter="data.train")
    assert_rejected({"train.7z": "x"}, "train.7z")
    assert load_download(TRAIN_IMAGES).train_labels == TRAIN_LABELS


def test_an_invalid_training_table_is_not_replaced_by_a_test_file():
    contents = TRAIN_IMAGES | create_table(range(13))
    contents["test.parquet"] = create_parquet(TEST_INDICES, [0, 1] * 3)
    assert_rejected(contents, "train.csv, line 14", "'12.png'")


@pytest.mark.parametrize("label_file", [None, "labels.json", "labels.xlsx", "annotations.xlsx"])
def test_images_without_labels(label_file):
    contents = TRAIN_IMAGES | ({label_file: "{}"} if label_file else {})
    assert_rejected(contents, label_file or "12 images")
    assert load_download(create_table()).train_labels == TRAIN_LABELS


def test_split_directories_are_not_classes():
    contents = {}
    for name in ("train", "test", "other"):
        contents |= create_images(name + "/{index}.png", range(3))
    assert_rejected(contents, "data/raw/train", "3 images")


def test_no_column_matches_the_file_names():
    contents = create_images("data/input_{index}_{number}.jpg", TRAIN_INDICES)
    contents["digits.csv"] = create_csv("a,b,label", "{index},{number},{label}", TRAIN_INDICES)
    assert_rejected(contents, "digits.csv", "input_0_0.jpg")
    row = "{index},{number},{label},input_{index}_{number}.jpg"
    table = create_csv("a,b,label,file", row, TRAIN_INDICES)
    assert load_download({"digits.csv": table}).train_labels == TRAIN_LABELS


def test_several_columns_could_be_the_label():
    table = create_csv("id,age,kind", "{index},{number},{label}", TRAIN_INDICES)
    assert_rejected(
        TRAIN_IMAGES | {"labels.csv": table}, "age, kind", parameter="data.label_column"
    )
    assert load_download(label_column="kind").train_labels == TRAIN_LABELS


def test_a_metadata_table_beside_class_directories():
    table = create_csv("file,width,license", "{index}.png,{number},{label}", TRAIN_INDICES, "ab")
    contents = CLASS_DIRECTORIES | {"info.csv": table}
    assert_rejected(contents, "move data/raw/info.csv", parameter="data.label_column")
    assert load_download({"info.csv": None}).train_labels == TRAIN_LABELS


def test_multi_label_tags():
    tags = ("rust", "scab", "rust scab")
    table = create_csv("image,labels", "{index}.png,{label}", TRAIN_INDICES, tags)
    contents = TRAIN_IMAGES | {"train.csv": table}
    assert_rejected(contents, "line 4", "'rust scab'", "Multi-label", parameter="data.as_is")
    assert load_download(as_is=True).train_labels == create_labels(TRAIN_INDICES, class_names=tags)


def test_an_id_matches_files_in_several_directories():
    contents = create_images("{label}/{number}.png", TRAIN_INDICES)
    contents["labels.csv"] = create_csv("id,label", "{number}.png,{label}", TRAIN_INDICES[:8])
    assert_rejected(contents, "ant/0.png", "bee/0.png", "labels.csv, line 2")
    table = create_csv("id,label", "{label}/{number}.png,{label}", TRAIN_INDICES)
    assert load_download({"labels.csv": table}).train_labels == TRAIN_LABELS


def test_two_training_directories():
    contents = create_images("train1/{label}/{number}.png", TRAIN_INDICES)
    contents |= create_images("train2/{label}/{number}.png", range(30, 42))
    assert_rejected(contents, "train1", "train2", parameter="data.train")
    assert load_download(train="train1").train_labels == TRAIN_LABELS


def test_two_test_directories_with_the_same_names():
    contents = CLASS_DIRECTORIES | create_images("test_a/{row}.png", TEST_INDICES)
    contents |= create_images("test_b/{row}.png", range(30, 36))
    assert_rejected(contents, "test_a", "test_b", parameter="data.test")
    assert list(load_download(test="test_a").test_labels) == list(TEST_INDICES)


def test_class_directories_at_two_depths():
    contents = create_images("{label}/{number}.png", range(30, 42))
    contents |= create_images("cells/{label}/{number}.png", TRAIN_INDICES)
    assert_rejected(contents, "cells", "ant", parameter="data.train")
    download = load_download(train="cells")
    assert (download.train_labels, download.test) == (TRAIN_LABELS, None)


def test_either_directory_level_could_be_the_class():
    contents = create_images("day/{label}/{index}.png", range(6))
    contents |= create_images("night/{label}/{index}.png", range(6, 12))
    assert_rejected(contents, "day", "ant", parameter="data.label_column")
    assert load_download(label_column=1).train_labels == TRAIN_LABELS
    assert load_download(label_column=0).dataset.schema.classes == ["day", "night"]


def test_split_directories_within_the_class_directories():
    contents = create_images("{label}/train/{number}.png", TRAIN_INDICES)
    contents |= create_images("{label}/test/{number}.png", TEST_INDICES)
    assert_rejected(contents, "ant/train", "bee/train", parameter="data.label_column")
    download = load_download(label_column=0)
    assert download.train_labels == TRAIN_LABELS
    assert download.test_labels == create_labels(TEST_INDICES)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject these names")
@pytest.mark.parametrize("name", ["a\nb", b"caf\xe9"])
@pytest.mark.parametrize("pattern", ["test/{}.png", "train/{}/1.png"])
def test_a_path_that_a_csv_file_cannot_hold(name, pattern):
    path = pattern.format(os.fsdecode(name))
    assert_rejected(CLASS_DIRECTORIES | create_images(path, [40]), repr(f"data/raw/{path}"))
    load_download({path: None} | create_images(pattern.format("cafe"), [40]))


@pytest.mark.parametrize("columns", ["file,label", ",file,label"])
def test_two_versions_of_a_data_set(columns):
    contents = {}
    for version, suffix, header in (("rgb", "jpg", columns), ("bands", "tif", "file,label")):
        path = "{label}/{index}." + suffix
        row = "{row}," * header.startswith(",") + path + ",{label}"
        contents |= create_images(f"{version}/{path}", range(24))
        for split, indices in SPLIT_INDICES.items():
            contents[f"{version}/{split}.csv"] = create_csv(header, row, indices)
    assert_rejected(contents, "rgb/train.csv", "bands/train.csv", parameter="data.train")
    download = load_download(train="rgb/train.csv")
    assert download.train_labels == create_labels(range(18))
    assert download.test_labels == create_labels(TEST_INDICES)


def test_the_only_column_of_a_table_contradicts_the_class_directories():
    table = create_csv("file_name,lighting", "{index}.png,{label}", TRAIN_INDICES, "ab")
    contents = CLASS_DIRECTORIES | {"info.csv": table}
    assert_rejected(contents, "info.csv", "lighting", parameter="data.label_column")
    assert load_download(label_column="lighting").dataset.schema.classes == ["a", "b"]
    assert load_download({"info.csv": None}).train_labels == TRAIN_LABELS


def test_several_class_directories_are_named_like_splits():
    classes = ("train", "valid", "car")
    contents = create_images("{label}/{index}.png", TRAIN_INDICES, classes)
    assert_rejected(contents, "data/raw", parameter="data.label_column")
    expected_labels = create_labels(TRAIN_INDICES, class_names=classes)
    assert load_download(label_column=0).train_labels == expected_labels


def test_a_label_column_without_a_table():
    assert_rejected(CLASS_DIRECTORIES, "'kind'", parameter="data.label_column", label_column="kind")


def test_a_validation_class_in_another_letter_case():
    validation = create_images("val/{label}/{index}.png", range(12, 15), ("Ant", "bee", "fly"))
    assert_rejected(CLASS_DIRECTORIES | validation, "val/Ant/12.png", "'Ant'", "'ant'")
