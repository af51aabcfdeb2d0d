"""Sorting the files of a download by what they hold."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.config.schema import DataConfig
from pipeline.data import fields
from pipeline.data.discovery import dialect, names
from pipeline.data.listing import DataFile
from pipeline.data.readers import arrays
from pipeline.errors import DataError

COMPARED_FILE_COUNT = 20  # to decide whether two directories with equal names are copies
PREVIEW_ROW_COUNT = 20
MAX_INDICATOR_VALUE_COUNT = 3  # such as 0, 1 and -1 in one-hot or multi-label columns


@dataclass(frozen=True)
class Inventory:
    """The files in a supported format."""

    image_files: list[DataFile]
    pixel_files: list[DataFile]  # tables and arrays with one image per row
    annotation_files: list[DataFile]  # tables and arrays that may hold labels, ids or groups


def create_inventory(files: Sequence[DataFile], config: DataConfig) -> Inventory:
    """Sort `files` by their names and their first rows."""
    files_by_format: dict[str | None, list[DataFile]] = defaultdict(list)
    for file in files:
        files_by_format[names.get_file_format(file)].append(file)
    image_files = _remove_extracted_archives(files_by_format["image"])

    def is_named_by_param(file: DataFile) -> bool:
        return any(name and file.path.endswith(name) for name in (config.train, config.test))

    pixel_files = [
        file
        for file in files_by_format[None]
        if is_named_by_param(file) and file.suffix not in names.UNSUPPORTED_FORMATS
    ]
    annotation_files: list[DataFile] = []
    for file in files_by_format["array"]:
        (pixel_files if _is_pixel_array(file) else annotation_files).append(file)
    tables = files_by_format["text"] + files_by_format["frame"]
    narrow_tables: list[DataFile] = []
    for file in tables:
        may_be_one_hot = bool(image_files) or names.has_label_word(file.name)
        (pixel_files if _is_wide_table(file, may_be_one_hot) else narrow_tables).append(file)

    # A narrow table holds tiny images, or is invalid, unless it can describe other images.
    pixel_splits = {names.get_file_split(file) for file in pixel_files}
    for file in narrow_tables:
        split = names.get_file_split(file)
        is_annotation = (
            image_files
            or names.has_label_word(file.name)
            or (split in pixel_splits and not is_named_by_param(file))
            or (split is None and pixel_splits and not is_named_by_param(file))
            or (file.suffix == ".txt" and not is_named_by_param(file))
        )
        (annotation_files if is_annotation else pixel_files).append(file)
    positions = {file: index for index, file in enumerate(files)} if pixel_files else {}
    return Inventory(image_files, sorted(pixel_files, key=positions.__getitem__), annotation_files)


def sample_files(files: Sequence[DataFile]) -> Sequence[DataFile]:
    """Return at most COMPARED_FILE_COUNT evenly spaced files."""
    return files[:: len(files) // COMPARED_FILE_COUNT + 1]


def _remove_extracted_archives(image_files: list[DataFile]) -> list[DataFile]:
    """Omit the images of each archive that has also been extracted."""
    if len({file.is_archived for file in image_files}) < 2:
        return image_files
    disk_files: dict[tuple[str, int], list[DataFile]] = defaultdict(list)
    archives: dict[str, list[DataFile]] = defaultdict(list)
    for file in image_files:
        if file.is_archived:
            archives[re.split(r"(?i)\.zip/", file.path)[0]].append(file)
        else:
            disk_files[file.name, file.size].append(file)

    def is_extracted(members: list[DataFile]) -> bool:
        return all((file.name, file.size) in disk_files for file in members) and all(
            any(map(file.is_copy_of, disk_files[file.name, file.size]))
            for file in sample_files(members)
        )

    unextracted = [members for members in archives.values() if not is_extracted(members)]
    return [file for files in (*disk_files.values(), *unextracted) for file in files]


def _is_pixel_array(file: DataFile) -> bool:
    shape = arrays.read_array_shape(file)
    if len(shape) == 2:
        return shape[1] > 1 and not names.has_label_word(file.name)
    return len(shape) > 2


def _is_wide_table(file: DataFile, may_be_one_hot: bool) -> bool:
    try:
        if names.get_file_format(file) == "frame":
            from pipeline.data.readers import frames

            frame = frames.read_frame(file, PREVIEW_ROW_COUNT)
            if frames.find_encoded_image_columns(frame):
                return True
            rows = [frames.format_values(row) for row in frame.to_numpy(object)]
        else:
            rows = [row for _, row in dialect.open_delimited_file(file).first_rows]
            rows = rows[1:PREVIEW_ROW_COUNT] or rows
    except DataError:
        return False  # If the file is needed, reading it reports the error.
    longest_row = max(rows, key=len)
    if any(map(fields.is_pixel_field, longest_row)):
        return True
    if sum(map(fields.is_number, longest_row)) < fields.MIN_PIXEL_COUNT:
        return False
    if not may_be_one_hot:
        return True
    indicator_values = {value for row in rows for value in row[2:-1] if fields.is_number(value)}
    is_indicator = all(abs(fields.parse_number(value)) <= 1 for value in indicator_values)
    is_annotation = names.has_label_word(file.name) or not all(map(fields.is_number, longest_row))
    is_sparse = all(sum(v.startswith("1") for v in row[1:]) <= 2 for row in rows)
    has_few_values = is_indicator and len(indicator_values) <= MAX_INDICATOR_VALUE_COUNT
    return not (has_few_values and (is_annotation or is_sparse))
