"""The layouts of public image data sets give the right label for each image."""

import json

import pytest
from downloads import (
    CLASS_NAMES,
    SPLIT_INDICES,
    TEST_INDICES,
    TRAIN_INDICES,
    VAL_INDICES,
    assert_rejected,
    create_csv,
    create_images,
    create_labels,
    create_parquet,
    create_pixels,
    create_zip,
    encode_image,
    load_download,
)

TRAIN_LABELS = create_labels(TRAIN_INDICES)
TRAIN_AND_VAL_LABELS = create_labels(TRAIN_INDICES, VAL_INDICES)
TEST_LABELS = create_labels(TEST_INDICES)
UNLABELED_TEST = dict.fromkeys(TEST_INDICES)
NUMBERS = ("0", "1", "2")
ONE_HOT_ROWS = ("1, 0, 0", "0, 1, 0", "0, 0, 1")


def create_splits(pattern, directory_names=("train", "val", "test"), class_names=CLASS_NAMES):
    """Create the images of each split whose directory name is not None."""
    contents = {}
    for name, indices in zip(directory_names, SPLIT_INDICES.values(), strict=True):
        if name:
            contents |= create_images(pattern.replace("SPLIT", name), indices, class_names)
    return contents


@pytest.mark.parametrize(
    ("pattern", "directory_names"),
    [
        ("SPLIT/{label}/{number}.png", ("train", "validation", "test")),
        ("data/SPLIT/{label}/{index}.png", ("Training", "Validation", "Testing")),
        ("SPLIT/SPLIT/{label}/{index}.jpg", ("seg_train", "seg_val", "seg_test")),
        ("SPLIT/{label}/images/{index}.png", ("train", "val", "test")),
        ("SPLIT/{label}.{number}.jpg", ("train", "valid", "test")),
        ("SPLIT/{label} ({number}).jpg", ("train", "valid", "test")),
        ("train_test_split/SPLIT/{label}/{number}.png", ("train", "val", "test")),
    ],
)
def test_split_directories(pattern, directory_names):
    download = load_download(create_splits(pattern, directory_names))
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)
    assert not download.ignored_paths


@pytest.mark.parametrize("has_tables", [False, True])
def test_roboflow(has_tables):
    name, directory_names = "{index}_jpg.rf.{index:032x}.jpg", ("train", "valid", "test")
    readmes = {"README.dataset.txt": "# Insects > v1\nLicense: CC BY 4.0\n"}
    readmes["README.roboflow.txt"] = "\nInsects - v1 2024-01-01\n======\n\n* one, two\n"
    directory = "SPLIT/" if has_tables else "SPLIT/{label}/"
    contents = create_splits(directory + name, directory_names)
    for split, indices in zip(directory_names, SPLIT_INDICES.values(), strict=True):
        if has_tables:
            table = create_csv("filename, ant, bee, fly", name + ", {label}", indices, ONE_HOT_ROWS)
            contents[f"{split}/_classes.csv"] = table
    download = load_download(contents | readmes)
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)
    assert download.ignored_paths == set(readmes)


def test_tiny_imagenet():
    classes = ("n01443537", "n01629819", "n01641577")
    contents = {
        **create_images("train/{label}/images/{label}_{number}.JPEG", TRAIN_INDICES, classes),
        **create_images("val/images/val_{row}.JPEG", VAL_INDICES),
        **create_images("test/images/test_{row}.JPEG", TEST_INDICES),
        "val/val_annotations.txt": create_csv(
            None, "val_{row}.JPEG\t{label}\t0\t{row}\t{index}\t63", VAL_INDICES, classes
        ),
        "wnids.txt": "\n".join(classes),
        "words.txt": "n00001740\tentity\nn01443537\tgoldfish, Carassius auratus\n",
    }
    for name in classes:
        boxes = create_csv(None, name + "_{row}.JPEG\t0\t{index}\t63\t5{row}", range(4))
        contents[f"train/{name}/{name}_boxes.txt"] = boxes
    download = load_download({f"tiny-imagenet-200/{p}": c for p, c in contents.items()})
    assert download.train_labels == create_labels(TRAIN_INDICES, VAL_INDICES, class_names=classes)
    assert download.test_labels == UNLABELED_TEST
    assert len(download.ignored_paths) == 5


GTSRB_HEADER = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2"


@pytest.mark.parametrize("has_test_labels", [False, True])
def test_original_gtsrb(has_test_labels):
    directory = "GTSRB/Final_Training/Images"
    contents = {
        **create_images(directory + "/0000{label}/00000_{number:05}.ppm", TRAIN_INDICES, NUMBERS),
        **create_images("GTSRB/Final_Test/Images/{row:05}.ppm", TEST_INDICES),
        "GTSRB/Final_Test/Images/GT-final_test.test.csv": create_csv(
            GTSRB_HEADER, "{row:05}.ppm;{index};8;1;1;7;7", TEST_INDICES
        ),
        "GTSRB/Readme-Images.txt": "The German Traffic Sign Recognition Benchmark\n",
    }
    header = GTSRB_HEADER + ";ClassId"
    for name in NUMBERS:
        table = create_csv(header, "00000_{row:05}.ppm;8;8;1;1;7;7;" + name, range(4))
        contents[f"{directory}/0000{name}/GT-0000{name}.csv"] = table
    if has_test_labels:
        row = "{row:05}.ppm;8;8;1;1;7;7;{label}"
        contents["GT-final_test.csv"] = create_csv(header, row, TEST_INDICES, NUMBERS)
    download = load_download(contents)
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=NUMBERS)
    expected_labels = create_labels(TEST_INDICES, class_names=NUMBERS)
    assert download.test_labels == (expected_labels if has_test_labels else UNLABELED_TEST)


def test_kaggle_gtsrb():
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path"
    train_path, test_path = "Train/{label}/0000{label}_00000_{number:05}.png", "Test/{row:05}.png"
    images = create_images(train_path, TRAIN_INDICES, NUMBERS)
    images |= create_images(test_path, TEST_INDICES) | create_images("Meta/{row}.png", [50, 51, 52])
    tables = {
        "Train.csv": create_csv(
            header, "8,8,1,1,7,7,{label}," + train_path, TRAIN_INDICES, NUMBERS
        ),
        "Test.csv": create_csv(header, "8,8,1,1,7,7,{label}," + test_path, TEST_INDICES, NUMBERS),
        "Meta.csv": create_csv(
            "Path,ClassId,ShapeId,ColorId,SignId", "Meta/{row}.png,{row},1,0,3.29", range(3)
        ),
        "Test/GT-final_test.csv": create_csv(GTSRB_HEADER, "{row:05}.ppm;8;8;1;1;7;7", range(6)),
    }
    copies = {path.lower(): content for path, content in images.items()}
    download = load_download({"gtsrb.zip": create_zip(images | copies | tables)})
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=NUMBERS)
    assert download.test_labels == create_labels(TEST_INDICES, class_names=NUMBERS)


@pytest.mark.parametrize("path", ["{row}.png", "{label}/{number}.png", "images/{row}.png"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_hugging_face_image_directories(path, suffix):
    contents = create_splits("data/SPLIT/" + path)
    for split, indices in SPLIT_INDICES.items():
        table = create_csv("file_name,label", path + ",{label}", indices)
        if suffix == "jsonl":
            rows = (line.split(",") for line in table.splitlines()[1:])
            table = "\n".join(json.dumps({"file_name": p, "label": label}) for p, label in rows)
        contents[f"data/{split}/metadata.{suffix}"] = table
    download = load_download(contents | {"README.md": "# Insects"})
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)


def test_hugging_face_parquet_shards():
    shards = {
        "train-00000-of-00002": TRAIN_INDICES[:6],
        "train-00001-of-00002": TRAIN_INDICES[6:],
        "validation-00000-of-00001": VAL_INDICES,
    }
    contents = {
        f"data/{name}.parquet": create_parquet(indices, [index % 3 for index in indices])
        for name, indices in shards.items()
    }
    contents["data/test-00000-of-00001.parquet"] = create_parquet(TEST_INDICES, -1)
    download = load_download(contents)
    assert download.train_labels == create_labels(TRAIN_INDICES, VAL_INDICES, class_names=NUMBERS)
    assert list(download.test_labels) == list(TEST_INDICES)


def create_isic_download():
    header = "image_name,patient_id,sex,age_approx,anatom_site_general_challenge"
    row = "ISIC_{index:07},IP_{number},male,45.0,torso"
    diagnoses = ("unknown,benign,0", "melanoma,malignant,1")
    return {
        **create_splits("jpeg/SPLIT/ISIC_{index:07}.jpg", ("train", None, "test")),
        **create_splits("SPLIT/ISIC_{index:07}.dcm", ("train", None, "test")),
        "tfrecords/train00-12.tfrec": "x",
        "train.csv": create_csv(
            header + ",diagnosis,benign_malignant,target",
            row + ",{label}",
            TRAIN_INDICES,
            diagnoses,
        ),
        "test.csv": create_csv(header, row, TEST_INDICES),
        "sample_submission.csv": create_csv("image_name,target", "ISIC_{index:07},0", TEST_INDICES),
    }


def test_isic_melanoma():
    download = load_download(create_isic_download())
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names="01")
    assert download.train.annotations.groups == [f"IP_{index // 2}" for index in TRAIN_INDICES]
    assert download.test_labels == UNLABELED_TEST
    assert download.submission_indices == {f"ISIC_{index:07}": index for index in TEST_INDICES}


def test_an_unsupported_copy_of_the_data_does_not_hide_a_missing_image():
    contents = create_isic_download() | {"jpeg/train/ISIC_0000003.jpg": None}
    assert_rejected(contents, "train.csv, line 5", "'ISIC_0000003'")


def test_lists_of_paths_without_labels():
    contents = create_images("images/{label}/{index}.jpg", [*TRAIN_INDICES, *TEST_INDICES])
    contents["meta/train.txt"] = create_csv(None, "{label}/{index}", TRAIN_INDICES)
    contents["meta/test.txt"] = create_csv(None, "{label}/{index}", TEST_INDICES)
    download = load_download(contents | {"meta/classes.txt": "ant\nbee\nfly\n"})
    assert (download.train_labels, download.test_labels) == (TRAIN_LABELS, TEST_LABELS)


def test_relative_paths_that_repeat_in_each_split():
    contents = create_splits("SPLIT/p{row}/left.png")
    for split, indices in SPLIT_INDICES.items():
        contents[f"{split}.csv"] = create_csv("path,label", "p{row}/left.png,{label}", indices)
    download = load_download(contents)
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)


def test_one_table_of_paths_in_all_splits():
    contents = create_splits("SPLIT/{row}.png")
    rows = [create_csv(None, s + "/{row}.png,{label}", i) for s, i in SPLIT_INDICES.items()]
    download = load_download(contents | {"labels.csv": "path,label\n" + "".join(rows)})
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)


def test_one_hot_table():
    contents = create_splits("images/SPLIT_{row}.jpg", ("Train", None, "Test"))
    header = "image_id,ant,bee,fly"
    contents["train.csv"] = create_csv(header, "Train_{row},{label}", TRAIN_INDICES, ONE_HOT_ROWS)
    contents["test.csv"] = create_csv("image_id", "Test_{row}", TEST_INDICES)
    contents["sample_submission.csv"] = create_csv(header, "Test_{row},.3,.3,.3", TEST_INDICES)
    download = load_download(contents)
    assert (download.train_labels, download.test_labels) == (TRAIN_LABELS, UNLABELED_TEST)
    assert download.test.template.probability_class_indices == [0, 1, 2]


def test_a_table_that_numbers_the_classes_is_ignored():
    contents = create_images("{label}/{number}.png", TRAIN_INDICES)
    download = load_download(contents | {"labels.csv": "id,label\n0,ant\n1,bee\n2,fly\n"})
    assert (download.train_labels, download.ignored_paths) == (TRAIN_LABELS, {"labels.csv"})


@pytest.mark.parametrize("top", ["", "train/"])
@pytest.mark.parametrize("has_test_split", [False, True])
@pytest.mark.parametrize(
    "classes",
    [
        ("valid", "invalid"),
        ("~", "plus", "minus"),
        ("mask", "no_mask"),
        ("007", "1.0", "NA"),
        ("кошка", "猫", "café"),
    ],
)
def test_unusual_class_directory_names(top, has_test_split, classes):
    contents = create_images(top + "{label}/{number}.png", TRAIN_INDICES, classes)
    if has_test_split:
        contents |= create_images("test/{row}.png", TEST_INDICES)
    download = load_download(contents)
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=classes)
    assert download.test_labels == (UNLABELED_TEST if has_test_split else {})


@pytest.mark.parametrize("top", ["", "train/"])
def test_a_class_may_be_named_train(top):
    classes = ("car", "train", "test tube")
    contents = create_images(top + "{label}/{index}.png", TRAIN_INDICES, classes)
    download = load_download(contents | (create_images("test/train/1.png", [40]) if top else {}))
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=classes)
    assert list(download.test_labels) == ([40] if top else [])


def test_alphabetical_index_directories_are_not_classes():
    classes = ("airfield", "alley", "barn")
    contents = create_images("train/{label[0]}/{label}/{index}.png", TRAIN_INDICES, classes)
    assert load_download(contents).train_labels == create_labels(TRAIN_INDICES, class_names=classes)


def test_a_nested_sample_of_the_splits_is_ignored():
    nested = create_splits("pets/sample/SPLIT/{label}/{index}.png", ("train", "valid", None))
    contents = create_splits("pets/SPLIT/{label}/{index}.png", ("train", "valid", "test1"))
    download = load_download(contents | nested)
    assert (download.train_labels, download.ignored_paths) == (TRAIN_AND_VAL_LABELS, set(nested))


@pytest.mark.parametrize("second_directory", ["holdout", "test_private"])
def test_the_sample_submission_spans_two_directories(second_directory):
    contents = {
        **create_images("train_images/img_{index}.jpg", TRAIN_INDICES),
        **create_images("test_public/img_{index}.jpg", TEST_INDICES[:4]),
        **create_images(second_directory + "/img_{index}.jpg", TEST_INDICES[4:]),
        "labels.csv": create_csv("image_id,kind,score", "img_{index}.jpg,{label},1", TRAIN_INDICES),
        "SampleSubmission.csv": create_csv("image_id,kind", "img_{index}.jpg,ant", TEST_INDICES),
    }
    download = load_download(contents)
    assert download.train_labels == TRAIN_LABELS
    assert download.submission_indices == {f"img_{index}.jpg": index for index in TEST_INDICES}


@pytest.mark.parametrize(
    ("image_path", "mask_path", "table_row"),
    [
        ("{label}/{label} ({index}).png", "{label}/{label} ({index})_mask.png", None),
        ("{label}/{index}.png", "{label}/{index}_mask_1.png", None),
        ("{label}/{index}.jpg", "{label}/{index}_segmentation.png", None),
        ("{label}/{index}_img.png", "{label}/{index}_mask.png", None),
        ("{label}/image_{index}.png", "{label}/mask_{index}.png", None),
        ("{label}/images/{index}.png", "{label}/masks/{index}.png", None),
        ("images/{label}/{index}.png", "masks/{label}/{index}.png", None),
        ("images/{index}.png", "masks/{index}.png", "{index},{label}"),
        ("images/{index}.png", "images/{index}_mask.png", "{index},{label}"),
    ],
)
def test_masks_are_ignored(image_path, mask_path, table_row):
    mask = encode_image(create_pixels(99) > 128)
    masks = dict.fromkeys(create_images(mask_path, TRAIN_INDICES), mask)
    contents = create_images(image_path, TRAIN_INDICES) | masks
    if table_row:
        contents["train.csv"] = create_csv("id,label", table_row, TRAIN_INDICES)
    download = load_download(contents)
    assert (download.train_labels, download.test) == (TRAIN_LABELS, None)
    assert download.ignored_paths == set(masks)


@pytest.mark.parametrize("group_prefix", ["patient_", "p"])
def test_directories_below_the_classes_are_groups_in_the_validation_split_too(group_prefix):
    contents = {}
    for index in range(30):
        split, group = "train" if index < 24 else "val", index // 2
        path = f"{split}/{CLASS_NAMES[group % 3]}/{group_prefix}{group}/{index}.png"
        contents |= create_images(path, [index])
    download = load_download(contents)
    groups = dict(zip(download.train_labels, download.train.annotations.groups, strict=True))
    assert groups == {index: f"{group_prefix}{index // 2}" for index in range(30)}
    assert load_download(group_column="none").train.annotations.groups is None


def test_roboflow_copies_of_one_image_are_a_group():
    contents = {}
    for index in range(24):
        path = f"train/{CLASS_NAMES[index // 2 % 3]}/{index // 2}_jpg.rf.{index:032x}.jpg"
        contents |= create_images(path, [index])
    download = load_download(contents)
    groups = dict(zip(download.train_labels, download.train.annotations.groups, strict=True))
    assert groups == {index: f"{index // 2}_jpg" for index in range(24)}


def test_an_earlier_submission_is_not_a_table_of_labels():
    contents = create_images("images/{index}.png", [*TRAIN_INDICES, *TEST_INDICES])
    contents["labels.csv"] = create_csv("id,label", "{index},{label}", TRAIN_INDICES)
    contents["submission.csv"] = create_csv("id,label", "{index},ant", TEST_INDICES)
    download = load_download(contents)
    assert (download.train_labels, download.test_labels) == (TRAIN_LABELS, UNLABELED_TEST)
    assert download.ignored_paths == {"submission.csv"}


def test_a_list_of_some_files_does_not_restrict_the_class_directories():
    contents = create_images("{label}/{index}.png", TRAIN_INDICES)
    contents["duplicates.txt"] = create_csv(None, "{index}.png", range(6))
    download = load_download(contents)
    assert (download.train_labels, download.ignored_paths) == (TRAIN_LABELS, {"duplicates.txt"})


def test_a_split_column_is_recognized_by_its_values():
    contents = create_images("images/{index}.png", range(24))
    rows = [create_csv(None, "{index}.png,{label}," + s, i) for s, i in SPLIT_INDICES.items()]
    download = load_download(contents | {"all.csv": "file,kind,subset\n" + "".join(rows)})
    assert (download.train_labels, download.test_labels) == (TRAIN_AND_VAL_LABELS, TEST_LABELS)


def test_the_test_images_are_those_that_the_training_table_omits():
    contents = create_splits("images/SPLIT_{index}.png", ("train", None, "test"))
    contents["train.csv"] = create_csv("id,label", "train_{index},{label}", TRAIN_INDICES)
    download = load_download(contents | create_images("preview.png", [99]))
    assert (download.train_labels, download.test_labels) == (TRAIN_LABELS, UNLABELED_TEST)
    assert download.ignored_paths == {"preview.png"}


@pytest.mark.parametrize("path", ["{label}.{index}.png", "{label}/{index}.png"])
def test_batch_directories_are_not_classes(path):
    contents = create_images("batch_1/" + path, range(6))
    contents |= create_images("batch_2/" + path, range(6, 12))
    assert load_download(contents).train_labels == TRAIN_LABELS
