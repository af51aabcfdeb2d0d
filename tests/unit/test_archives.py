"""Listing directories and archives: names, copies and limits."""

from pathlib import Path

import pytest
from downloads import (
    RAW_DIRECTORY,
    TEST_INDICES,
    TRAIN_INDICES,
    assert_rejected,
    create_images,
    create_labels,
    create_pixels,
    create_zip,
    encode_image,
    get_class_name,
    load_download,
)

from pipeline.data import image_set, listing

CLASS_DIRECTORIES = create_images("{label}/{index}.png", TRAIN_INDICES)
TRAIN_LABELS = create_labels(TRAIN_INDICES)


def create_zip_without_utf8_flag(contents, name, encoding):
    """Create an archive in which `name` has `encoding`, as macOS and Windows write them."""
    encoded_name = name.encode(encoding)
    placeholder = "Q" * len(encoded_name)
    archive = create_zip({p.replace(name, placeholder): content for p, content in contents.items()})
    return archive.replace(placeholder.encode(), encoded_name)


def test_utf8_names_without_the_flag():
    classes = ("кошка", "dog")
    contents = create_images("{label}/{index}.png", TRAIN_INDICES, classes)
    download = load_download({"a.zip": create_zip_without_utf8_flag(contents, "кошка", "utf-8")})
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=classes)


def test_a_class_name_in_an_unknown_encoding_is_rejected():
    classes = ("кошка", "dog")
    contents = create_images("{label}/{index}.png", TRAIN_INDICES, classes)
    assert_rejected({"a.zip": create_zip_without_utf8_flag(contents, "кошка", "cp866")}, "a.zip")
    download = load_download(contents | {"a.zip": None})
    assert download.train_labels == create_labels(TRAIN_INDICES, class_names=classes)


@pytest.mark.parametrize("top", ["", "данные/"])
def test_an_unknown_encoding_outside_the_labels_and_ids_is_accepted(top):
    contents = {top + p: c for p, c in (CLASS_DIRECTORIES | {"данные.docx": "x"}).items()}
    download = load_download({"a.zip": create_zip_without_utf8_flag(contents, "данные", "cp866")})
    assert download.train_labels == TRAIN_LABELS


def test_an_extracted_archive_counts_once_but_one_with_the_same_names_is_kept():
    def create_bitmaps(indices):  # Their names and sizes are equal in both splits.
        return {
            f"{get_class_name(index)}/{row // 3}.bmp": encode_image(create_pixels(index), "bmp")
            for row, index in enumerate(indices)
        }

    bitmaps = create_bitmaps(TRAIN_INDICES)
    download = load_download(bitmaps | {"download.zip": create_zip(bitmaps)})
    assert (download.train_labels, download.test) == (TRAIN_LABELS, None)
    download = load_download({"test.zip": create_zip(create_bitmaps(TEST_INDICES))})
    assert download.test_labels == create_labels(TEST_INDICES)


def test_a_truncated_archive_is_rejected():
    assert_rejected({"a.zip": create_zip(CLASS_DIRECTORIES)[:-500]}, "data/raw/a.zip", "truncated")


def test_archive_members_are_not_extracted():
    contents = create_images("../../{label}/=cmd|{index}.png", range(6))
    download = load_download({"a.zip": create_zip(contents)})
    assert download.train.ids[0] == "ant/=cmd|0.png"
    assert download.train_labels == create_labels(range(6))
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["a.zip"]


def test_deep_nesting_does_not_exceed_the_recursion_limit():
    directories = [RAW_DIRECTORY]
    RAW_DIRECTORY.mkdir(parents=True)
    try:
        for _ in range(1100):
            try:
                (directory := directories[-1] / "a").mkdir()
            except OSError:
                pytest.skip("the file system limits the length of paths")
            directories.append(directory)
        assert listing.list_files(RAW_DIRECTORY) == []
    finally:
        for directory in reversed(directories):  # pytest's cleanup is recursive.
            directory.rmdir()


@pytest.mark.parametrize(
    ("module", "limit_name"),
    [
        (listing, "MAX_FILE_COUNT"),
        (listing, "MAX_ARCHIVE_BYTES"),
        (image_set, "MAX_TOTAL_VALUES"),
        (image_set, "MAX_IMAGE_VALUES"),
    ],
)
def test_each_limit_is_enforced(monkeypatch, module, limit_name):
    monkeypatch.setattr(module, limit_name, 10)
    assert_rejected({"a.zip": create_zip(CLASS_DIRECTORIES)}, "a.zip", "limit")
