"""Seeded property tests of accounting, identity and one transform, for image files."""

import re
import shutil

import numpy as np
import pytest
from downloads import (
    RAW_DIRECTORY,
    TEST_INDICES,
    TRAIN_INDICES,
    create_images,
    create_labels,
    create_pixels,
    create_zip,
    encode_image,
    get_class_name,
    load_download,
    write_files,
)
from support import load_digits, run_cli

# The paths of the training images and of the test images, and whether a table has the labels.
LAYOUTS = {
    "class directories": ("train/{label}/{number}.png", "test/{row}.png", False),
    "labels in file names": ("train/{label}.{number}.png", "test1/{row}.png", False),
    "one directory": ("images/{index:03}.png", "images/{index:03}.png", True),
    "equal names in both splits": ("train/{row}.png", "test/{row}.png", True),
    "one directory per row": ("train/r{row}/left.png", "test/r{row}/left.png", True),
}
PATH_SPELLINGS = (
    lambda path: path,
    lambda path: f"./{path}",
    lambda path: path.replace("/", "\\"),
    lambda path: f"/kaggle/input/insects/{path}",
    lambda path: path.partition("/")[2],
    lambda path: path.partition("/")[2].removesuffix(".png"),
)
EXTRA_FILES = {
    "README.txt": "Insects, by class.\n",
    "LICENSE": "MIT",
    "docs/notes.pdf": "x",
    "train/notes.docx": "x",
    "docs/caf\udce9.pdf": "x",
    "classes.csv": "name,legs\nant,6\nbee,6\n",
    **create_images("docs/preview.png", [99]),
}


def create_random_download(layout, rng):
    """Return the files, and the image index of each id in the order of the sample submission."""
    train_pattern, test_pattern, has_table = LAYOUTS[layout]
    train_images = create_images(train_pattern, TRAIN_INDICES)
    test_images = create_images(test_pattern, TEST_INDICES)
    spell_train_path, spell_test_path = rng.choice(PATH_SPELLINGS, 2)
    test_ids = [spell_test_path(path) for path in test_images]
    sample = {test_ids[row]: TEST_INDICES[row] for row in rng.permutation(len(test_ids))}
    tables = {"sample_submission.csv": ["id,label", *(f"{row_id},ant" for row_id in sample)]}
    if has_table:
        rows = [f"{spell_train_path(p)},{get_class_name(i)}" for i, p in enumerate(train_images)]
        tables["train.csv"] = ["id,label", *rng.permutation(rows)]
        if rng.random() < 0.5:
            tables["test.csv"] = ["id", *rng.permutation(test_ids)]
    newline, byte_order_mark = rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff"])
    contents = {name: byte_order_mark + newline.join(lines) for name, lines in tables.items()}
    return contents | train_images | test_images, sample


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(12))
def test_identity(layout, seed):
    rng = np.random.default_rng([seed, len(layout)])
    contents, sample = create_random_download(layout, rng)
    if rng.random() < 0.5:
        top = rng.choice(["", "insects/"])
        shuffled = {top + path: contents[path] for path in rng.permutation(list(contents))}
        contents = {"download.zip": create_zip(shuffled)}
    download = load_download(contents)
    assert download.train_labels == create_labels(TRAIN_INDICES)
    assert list(download.submission_indices.items()) == list(sample.items())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(2))
def test_accounting(workspace, layout, seed):
    rng = np.random.default_rng([seed, len(layout)])
    contents, _ = create_random_download(layout, rng)
    extra_files = {p: c for p, c in EXTRA_FILES.items() if rng.random() < 0.7}
    if LAYOUTS[layout][0].startswith("train/") and LAYOUTS[layout][2]:
        extra_files |= create_images("train/unlisted.png", [98])
    try:
        write_files(contents | extra_files)
    except (OSError, UnicodeError):
        pytest.skip("the file system requires UTF-8 names")
    output = run_cli("prepare")
    output.encode()  # It has no surrogates.
    assert "12 training and 6 test images" in output
    assert sum(map(int, re.findall(r"Not used: (\d+) file", output))) == len(extra_files)
    assert load_download().ignored_paths == set(extra_files)


ENCODERS = {
    "8-bit": encode_image,
    "12-bit": lambda x: encode_image(x.astype("uint16") * 16),
    "float": lambda x: encode_image(x.astype("float32") / 100 - 1, "tiff"),
    "alpha": lambda x: encode_image(np.dstack([x, x[::-1]])),
    "larger": lambda x: encode_image(np.kron(x, np.ones((2, 3), "uint8"))),
}


def load_first_test_image(test_contents):
    shutil.rmtree(RAW_DIRECTORY / "test", ignore_errors=True)
    contents = {f"test/{row}.png": content for row, content in enumerate(test_contents)}
    return load_download(contents).test.image_set.images[0]


@pytest.mark.parametrize("train_mode", ENCODERS)
@pytest.mark.parametrize("test_mode", ENCODERS)
def test_one_transform(train_mode, test_mode):
    if {train_mode, test_mode} == {"12-bit", "float"}:
        test_mode = train_mode  # Another scale is an error.
    rng = np.random.default_rng([len(train_mode), len(test_mode)])
    write_files(
        {f"train/{i % 2}/{i}.png": ENCODERS[train_mode](create_pixels(i)) for i in range(4)}
    )
    divisors = rng.choice([1, 3, 100], 4).tolist()
    contents = [ENCODERS[test_mode](create_pixels(20 + i) // d) for i, d in enumerate(divisors)]
    np.testing.assert_array_equal(
        load_first_test_image(contents[:1]), load_first_test_image(contents)
    )


def test_a_test_split_of_one_image_is_not_treated_as_a_drawing():
    digits = load_digits()[0][:22].reshape(-1, 28, 28)
    write_files({f"train/{i % 2}/{i}.png": encode_image(digits[i]) for i in range(20)})
    contents = [ENCODERS["larger"](255 - digit) for digit in digits[20:]]
    np.testing.assert_array_equal(
        load_first_test_image(contents[:1]), load_first_test_image(contents)
    )
