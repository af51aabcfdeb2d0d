"""What the name of a file, a directory or a column says about its content."""

import functools
import re
from typing import Literal

from pipeline.data.layout import Split
from pipeline.data.listing import DataFile

FileFormat = Literal["image", "text", "frame", "array"]
ColumnType = Literal["label", "id", "split", "index", "group", "fold"]

SPLIT_WORDS: dict[Split, set[str]] = {
    "train": {"train", "training", "trainset", "tra"},
    "val": {"val", "valid", "validation"},
    "test": {"test", "testing", "testset", "tes", "tk"},  # t10k, without its digits
}
LABEL_WORDS = {"label", "labels", "target", "targets", "y"}
ID_WORDS = {"id", "ids", "index", "indices", "filename", "filenames"}
# What several images may show or come from.
ENTITY = (
    "patient|subject|participant|person|user|writer|author|speaker|driver|lesion|study|case|"
    "session|slide|scan|series|sequence|video|track|group"
)
COLUMN_PATTERNS: dict[ColumnType, str] = {
    "label": r"labels?|target|category|digit|y|class([ _]?(id|name))?",
    "id": r"(image|img|row|sample)?[ _.-]?id|(file|image|img)[ _]?(name|path)",
    "split": r"usage|split",
    "index": r"|unnamed: \d+(\.\d+)?|index|x|\.\.\.1|__index_level_0__",  # of pandas and R
    "group": rf"({ENTITY})s?([ _.-]?(id|no|number))?s?",
    "fold": r"k?fold",
}
SAMPLE_SUBMISSION_PATTERN = re.compile(
    r"sample.?submission|submission.?(sample|format)", re.IGNORECASE
)

IMAGE_SUFFIXES = {
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".pjpeg", ".pjp", ".jp2", ".j2k"),
    *(".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pbm", ".pgm", ".ppm", ".pnm"),
}
TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".dat", ".train", ".test", ".tra", ".tes"}
FRAME_SUFFIXES = {".parquet", ".pq", ".jsonl"}
IDX_PATTERN = re.compile(r"idx\d?(.ubyte)?(\.gz)?$|ubyte(\.gz)?$", re.IGNORECASE)
# What a file with each suffix is, and the remedy.
UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".xlsx", ".xls", ".xlsm", ".ods"), "a workbook. Save it as CSV UTF-8"),
    **dict.fromkeys(
        (".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst"),
        "an archive in an unsupported format. Extract it there, or convert it to .zip",
    ),
    **dict.fromkeys(
        (".pkl", ".pickle", ".p", ".pt"),
        "a pickle, which could run code if it were loaded. Save its arrays with numpy.savez",
    ),
    **dict.fromkeys(
        (".mat", ".h5", ".hdf5", ".tfrec", ".tfrecord", ".arrow"),
        "in an unsupported format. Save its arrays with numpy.savez",
    ),
    **dict.fromkeys(
        (".heic", ".heif", ".dcm", ".nii", ".svg", ".jxl"),
        "an image in an unsupported format. Convert it to PNG",
    ),
    **dict.fromkeys((".crdownload", ".part"), "an incomplete download. Download it again"),
    ".dvc": "DVC's pointer, not the data. Run `dvc pull`",
}


def get_file_format(file: DataFile) -> FileFormat | None:
    """Return the format that a file's name indicates, or None if it is not supported."""
    suffix = file.suffix
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in TEXT_SUFFIXES:
        return "text"
    if suffix in FRAME_SUFFIXES:
        return "frame"
    return "array" if suffix == ".npy" or IDX_PATTERN.search(file.name) else None


def is_table(file: DataFile) -> bool:
    """Return whether a file has named or numbered columns."""
    return get_file_format(file) in ("text", "frame")


def split_words(name: str) -> set[str]:
    """Return the words of a name in lower case: csv, train and images for `csvTrainImages 2`."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("t10k", "tk"))
    return set(re.findall(r"[a-z]+", spaced_name.lower()))


def has_label_word(name: str) -> bool:
    """Return whether a file's name says that it holds labels."""
    return bool(split_words(name) & LABEL_WORDS) or "labels" in name.lower()


@functools.lru_cache(maxsize=4096)
def get_split(name: str) -> Split | None:
    """Return the only split that `name` mentions, if there is exactly one."""
    words = split_words(name)
    splits = [split for split, keywords in SPLIT_WORDS.items() if keywords & words]
    return splits[0] if len(splits) == 1 else None


def get_file_split(file: DataFile) -> Split | None:
    """Return the split in a file's name, or else in the nearest directory or archive."""
    return next(filter(None, map(get_split, reversed(file.path.split("/")))), None)


def get_column_type(name: str | None) -> ColumnType | None:
    """Return the role that a column's name indicates."""
    if name is not None:
        for column_type, pattern in COLUMN_PATTERNS.items():
            if re.fullmatch(pattern, name, re.IGNORECASE):
                return column_type
    return None


def is_entity_name(name: str) -> bool:
    """Return whether a directory is named like `patient_017`."""
    return re.match(rf"({ENTITY})[ _.-]?\w{{0,3}}\d", name, re.IGNORECASE) is not None


def mask_digits(name: str) -> str:
    """Return what the names of a series such as pixel0, pixel1 have in common."""
    return re.sub(r"\d+", "#", name.lower())


def find_param_prefix(file: DataFile, param_value: str | None) -> str | None:
    """Return the start of `file.path` that `data.train` or `data.test` names, if it names any.

    The value may be the file itself, an array in a .npz file, or a directory or archive above it.
    """
    if not param_value:
        return None
    pattern = "/" + param_value.replace("\\", "/").removeprefix("./").strip("/") + "/"
    root_length = len(f"/{file}") - len(file.path)
    for path in (f"/{file}/", f"/{file}".removesuffix(".npy") + "/"):
        if (start := path.find(pattern)) >= 0:
            return path[root_length : start + len(pattern)]
    return None
