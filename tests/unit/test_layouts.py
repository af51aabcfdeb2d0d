"""Each file format gives the same images, labels and ids, without any param."""

import functools
import gzip
import struct

import numpy as np
import pandas as pd
import pytest
from downloads import (
    RAW_DIRECTORY,
    assert_rejected,
    create_zip,
    encode_image,
    load_download,
    save_to_bytes,
)
from support import PIXEL_COLUMNS, load_digits

from pipeline.errors import DataError

IMAGES, LABELS = load_digits()[0][:100].reshape(-1, 28, 28), load_digits()[1][:100]
SPLIT_ROWS = {"train": np.arange(60), "test": np.arange(60, 100)}


def create_splits(create_files):
    """Merge the results of `create_files(split, rows)` for both splits."""
    return create_files("train", SPLIT_ROWS["train"]) | create_files("test", SPLIT_ROWS["test"])


def encode_idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def create_pixel_frame(rows):
    return pd.DataFrame(IMAGES[rows].reshape(-1, 784), columns=PIXEL_COLUMNS)


def create_class_directories(train_prefix="train/", test_prefix="test/"):
    prefixes = {"train": train_prefix, "test": test_prefix}
    return create_splits(
        lambda split, rows: {
            f"{prefixes[split]}{LABELS[row]}/{row}.png": encode_image(IMAGES[row]) for row in rows
        }
    )


def create_image_tables(directory=None, id_suffix="", **csv_options):
    def create_files(split, rows):
        ids = [f"{row:03}{id_suffix}" for row in rows]
        table = pd.DataFrame({"name": ids, "kind": LABELS[rows]})
        files = {f"{directory or split}/{row:03}.PNG": encode_image(IMAGES[row]) for row in rows}
        return files | {f"{split}.csv": table[::-1].to_csv(**{"index": False} | csv_options)}

    return create_splits(create_files)


def create_fer2013_table():
    usage = ["Training"] * 60 + ["PublicTest", "PrivateTest"] * 20
    pixels = [" ".join(map(str, image.ravel())) for image in IMAGES]
    return pd.DataFrame({"emotion": LABELS, "pixels": pixels, "Usage": usage}).to_csv(index=False)


def create_npz(image_key="x_{}", label_key="y_{}", convert=np.asarray, **overrides):
    arrays = create_splits(
        lambda split, rows: {
            image_key.format(split): convert(IMAGES[rows]),
            label_key.format(split): LABELS[rows],
        }
    )
    return {"digits.npz": save_to_bytes(np.savez_compressed, **arrays | overrides)}


def create_parquet_files(create_frame=create_pixel_frame):
    return create_splits(
        lambda split, rows: {
            f"{split}-00000.parquet": create_frame(rows).assign(label=LABELS[rows]).to_parquet()
        }
    )


LAYOUTS = {
    "label files": lambda: create_splits(
        lambda split, rows: {
            f"csv{split.title()}Images.csv": create_pixel_frame(rows).to_csv(
                index=False, header=False
            ),
            f"csv{split.title()}Label.csv": "\r\n".join(map(str, LABELS[rows])),
        }
    ),
    "label files with a saved index": lambda: create_splits(
        lambda split, rows: {
            f"x_{split}.csv": create_pixel_frame(rows).to_csv(),
            f"y_{split}.csv": pd.Series(LABELS[rows]).to_csv(),
        }
    ),
    "label files with ids": lambda: create_splits(
        lambda split, rows: {
            f"{split}.csv": create_pixel_frame(rows)
            .rename(index="n{}".format)
            .to_csv(index_label="id"),
            f"{split}_labels.csv": pd.DataFrame({"kind": LABELS[rows]})
            .rename(index="n{}".format)[::-1]
            .to_csv(index_label="id", sep=";"),
        }
    ),
    "FER2013": lambda: {"fer2013.csv": create_fer2013_table()},
    "Parquet": create_parquet_files,
    "Parquet of lists": lambda: create_parquet_files(
        lambda rows: pd.DataFrame({"x": list(IMAGES[rows].reshape(-1, 784))})
    ),
    "Parquet of encoded images": lambda: create_parquet_files(
        lambda rows: pd.DataFrame(
            {"image": [{"bytes": encode_image(image), "path": "a"} for image in IMAGES[rows]]}
        )
    ),
    "Keras": create_npz,
    "floats, channels first": lambda: create_npz(
        "{}_data", "{}_target", lambda images: images[:, None] / 255
    ),
    "signed and flat": lambda: create_npz(
        "X_{}", "Y_{}", lambda images: images.reshape(-1, 784) - 128.0
    ),
    "MedMNIST": lambda: create_npz(
        "{}_images",
        "{}_labels",
        train_images=IMAGES[:45],
        train_labels=LABELS[:45, None],
        val_images=IMAGES[45:60],
        val_labels=LABELS[45:60, None],
    ),
    "npy, one-hot": lambda: create_splits(
        lambda split, rows: {
            f"{split}/X.npy": save_to_bytes(np.save, np.asfortranarray(IMAGES[rows])),
            f"{split}/y.npy": save_to_bytes(np.save, np.eye(10)[LABELS[rows]]),
        }
    ),
    "unnamed arrays": lambda: create_splits(
        lambda split, rows: {f"{split}.npz": save_to_bytes(np.savez, IMAGES[rows], LABELS[rows])}
    ),
    "IDX": lambda: {
        "train-images-idx3-ubyte.gz": gzip.compress(encode_idx(IMAGES[:60])),
        "train-labels.idx1-ubyte": encode_idx(LABELS[:60]),
        "t10k-images-idx3-ubyte.gz": gzip.compress(encode_idx(IMAGES[60:])),
        "t10k-labels.idx1-ubyte": encode_idx(LABELS[60:]),
    },
    "class directories": lambda: (
        create_class_directories() | {"README.txt": "Hello", "preview.png": encode_image(IMAGES[0])}
    ),
    "class directories in a macOS archive": lambda: {
        "digits.zip": create_zip(
            create_class_directories("digits/train/", "digits/test/")
            | {"__MACOSX/digits/train/1/._3.png": "x", "digits/train/.DS_Store": "x"}
        )
    },
    "an archive beside its content": lambda: (
        create_class_directories() | {"all.zip": create_zip(create_class_directories())}
    ),
    "class directories beside a test directory": lambda: create_class_directories(""),
    "a pixel table and test image files": lambda: {
        **{path: file for path, file in create_class_directories().items() if "test" in path},
        "train.csv": create_pixel_frame(SPLIT_ROWS["train"]).to_csv(),
        "labels.csv": pd.Series(LABELS[:60]).to_csv(),
    },
    "one table with a split column": lambda: {
        **{f"images/{row}.bmp": encode_image(IMAGES[row], "bmp") for row in range(100)},
        "all.csv": pd.DataFrame(
            {"id": range(100), "y": LABELS, "split": ["train"] * 50 + ["val"] * 10 + ["test"] * 40}
        ).to_csv(index=False),
    },
    "nested archives": lambda: {
        "a.zip": create_zip({"b.zip": create_zip(create_class_directories())})
    },
    "two directories and tables": create_image_tables,
    "one directory, ids with extensions": lambda: create_image_tables("images", ".PNG", sep=";"),
    "tables with a saved index": lambda: create_image_tables(index=True, lineterminator="\r\n"),
    "tables without a header": lambda: create_image_tables("images", header=False),
}


@functools.cache
def create_cached_layout(layout):
    return LAYOUTS[layout]()


def sort_rows(images, labels):
    return sorted(zip((image.tobytes() for image in images), map(str, labels), strict=True))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_rows(layout):
    contents = LAYOUTS[layout]()
    download = load_download(contents)
    train, test = download.dataset, download.test.image_set
    assert (train.schema.shape, train.schema.classes) == ((28, 28, 1), list("0123456789"))
    assert sort_rows(train.images, train.labels) == sort_rows(IMAGES[:60], LABELS[:60])
    assert sort_rows(test.images, test.labels) == sort_rows(IMAGES[60:], LABELS[60:])
    assert sum(path.is_file() for path in RAW_DIRECTORY.rglob("*")) == len(contents)


@pytest.mark.parametrize("sample_suffix", [None, "", ".PNG"])
def test_unlisted_images_take_the_id_format_of_the_sample_or_the_training_table(sample_suffix):
    contents = create_image_tables("images") | {"test.csv": None}
    ids = [f"{row:03}{sample_suffix or ''}" for row in range(60, 100)]
    if sample_suffix is not None:
        contents["sample_submission.csv"] = "name,kind\n" + "".join(f"{i},0\n" for i in ids[::-1])
    test = load_download(contents).test
    assert test.template.header == ["name", "kind"]
    rows = [test.template.row_indices[row_id] for row_id in ids]
    np.testing.assert_array_equal(test.image_set.images[rows, ..., 0], IMAGES[60:])


# Each download, after the location and the values that its error must name.
INVALID_DOWNLOADS = {
    ("train.xlsx", "CSV"): lambda: {"train.xlsx": "x", "test.csv": create_fer2013_table()},
    ("a.npz", "LFS"): lambda: {"a.npz": "version https://git-lfs.github.com/spec/v1\n"},
    ("y_train", "pickle"): lambda: create_npz(y_train=LABELS[:60].astype(object)),
    ("y_train", "59", "60"): lambda: create_npz(y_train=LABELS[:59]),
    ("x_test", "28x20x1", "28x28x1"): lambda: create_npz(x_test=IMAGES[60:, :, :20]),
    ("a-idx3-ubyte", "truncated"): lambda: {"a-idx3-ubyte": encode_idx(IMAGES)[:-1]},
    ("a-idx3-ubyte", "4 GiB"): lambda: {
        "a-idx3-ubyte": struct.pack(">HBB3I", 0, 8, 3, 2**30, 28, 28)
    },
    ("train.parquet", "Parquet"): lambda: {
        "train.parquet": create_parquet_files()["train-00000.parquet"][:-9]
    },
}


@pytest.mark.parametrize("expected_texts", INVALID_DOWNLOADS, ids=" ".join)
def test_an_invalid_file_is_named(expected_texts):
    assert_rejected(INVALID_DOWNLOADS[expected_texts](), *expected_texts)


def test_a_missing_value_in_a_label_file():
    contents = {
        "x_train.csv": create_pixel_frame(SPLIT_ROWS["train"]).to_csv(),
        "y_train.csv": pd.Series([*LABELS[:6], "n/a", *LABELS[7:60]], name="label").to_csv(),
    }
    assert_rejected(contents, "y_train.csv, line 8", "'n/a'", parameter="data.as_is")


@pytest.mark.parametrize(
    "layout", ["npy, one-hot", "Keras", "IDX", "Parquet", "two directories and tables"]
)
@pytest.mark.parametrize("seed", range(10))
def test_a_corrupted_file_is_rejected_or_changes_only_the_corrupted_values(layout, seed):
    rng, contents = np.random.default_rng(seed), create_cached_layout(layout)
    name = rng.choice([name for name in contents if not name.endswith(".PNG")])
    content = bytearray(contents[name].encode() if name.endswith("csv") else contents[name])
    offset = rng.integers(min(len(content), rng.choice([20, 10**6])))
    content[offset : offset + 2] = rng.bytes(rng.integers(4) if seed % 2 else 2)
    try:
        download = load_download(contents | {name: content})
    except DataError as error:
        assert "data/raw" in str(error)
        return
    # In a raw array without a checksum, two overwritten bytes are just two other values.
    max_changed_value_count = 2 if name.endswith((".npy", "ubyte")) else 0
    train, test = download.train, download.test.image_set
    images = np.concatenate([train.images, test.images]).reshape(IMAGES.shape)
    nearest_indices = [(image != IMAGES).sum(axis=(1, 2)).argmin() for image in images]
    assert sorted(nearest_indices[:60]) + sorted(nearest_indices[60:]) == list(range(100))
    changed_pixel_count = (images != IMAGES[nearest_indices]).sum()
    changed_label_count = (LABELS[nearest_indices].astype(str) != train.labels + test.labels).sum()
    assert changed_pixel_count + changed_label_count <= max_changed_value_count
