"""Finding the tables that list image files, and the split of each of their rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.config.schema import DataConfig
from pipeline.data import joins
from pipeline.data.discovery import column_roles, dialect, names
from pipeline.data.discovery.inventory import PREVIEW_ROW_COUNT
from pipeline.data.discovery.pixel_sources import get_split_param
from pipeline.data.discovery.split_directories import is_split_name
from pipeline.data.joins import FileIndex
from pipeline.data.layout import Split
from pipeline.data.listing import DataFile
from pipeline.data.table import Column, Table
from pipeline.errors import DataError

SPLITS: tuple[Split, ...] = ("train", "val", "test")
PREDICTION_WORDS = {"submission", "submissions", "prediction", "predictions"}  # never true labels


@dataclass(frozen=True)
class ImageTable:
    """The rows of one table that belong to one split."""

    file: DataFile
    table: Table
    id_position: int  # among `table.columns`
    image_files: list[DataFile]  # one per row
    rank: int  # 2 if a param names the table, 1 if its path or a column names the split, else 0

    @property
    def id_column(self) -> Column:
        """The column that names the image files."""
        return self.table.columns[self.id_position]


def find_image_tables(
    table_files: Sequence[DataFile], index: FileIndex, config: DataConfig
) -> dict[Split, list[ImageTable]]:
    """Read each table that names images, and divide its rows among the splits.

    Only the tables of a split's highest rank are matched with the files and returned.
    """
    candidates: dict[Split, list[ImageTable]] = defaultdict(list)
    for file in table_files:
        if names.split_words(file.name) & PREDICTION_WORDS and not _list_named_splits(file, config):
            continue
        try:
            preview = dialect.read_table(file, PREVIEW_ROW_COUNT)
        except DataError:
            if file.suffix != ".txt":  # It may be a README.
                raise
            continue
        id_position = _find_id_position(dialect.infer_header(preview), index, config)
        if id_position is None:
            continue
        table = dialect.read_table(file)
        if not (table.has_header or index.has_name(table.columns[id_position].values[0])):
            table = dialect.infer_header(table)
        if _is_class_list(table, id_position, index):
            continue
        for split, rows, rank in _divide_rows(file, table, config):
            candidates[split].append(ImageTable(file, rows, id_position, [], rank))

    tables: dict[Split, list[ImageTable]] = defaultdict(list)
    named_directories = {table.file.directory for table in candidates["train"] if table.rank == 2}
    for split, split_tables in candidates.items():
        # Of several versions of a data set, data.train selects one for all splits.
        ranks = [(table.rank, table.file.directory in named_directories) for table in split_tables]
        best_rank = max(ranks, default=None)
        for candidate, table_rank in zip(split_tables, ranks, strict=True):
            if table_rank == best_rank:
                for row_split, matched in _match_files(candidate, split, index):
                    tables[row_split].append(matched)
    return tables


def select_tables(
    tables: list[ImageTable], split: Split, config: DataConfig, hints: column_roles.RoleHints
) -> list[ImageTable]:
    """Return the tables that together make `split`: disjoint parts, or the one with labels.

    Raises:
        DataError: If different tables list the same images.
    """
    best_rank = max((table.rank for table in tables), default=0)
    tables = [table for table in tables if table.rank == best_rank]
    if len(tables) < 2:
        return tables

    def has_named_label(image_table: ImageTable) -> bool:
        table = image_table.table
        columns = [column for column in table.columns if column is not image_table.id_column]
        lenient_hints = replace(hints, has_other_labels=True)
        return bool(column_roles.find_named_label_columns(table, columns, config, lenient_hints))

    labeled_tables = list(filter(has_named_label, tables))
    is_per_directory = len({table.file.directory for table in tables}) == len(tables) and all(
        file.path.startswith(table.file.directory) for table in tables for file in table.image_files
    )
    if is_per_directory and not labeled_tables and split == "train":
        return []  # They hold bounding boxes or the like, and the directories are the classes.
    selected: list[ImageTable] = []
    tables_by_image: dict[DataFile, ImageTable] = {}
    for table in labeled_tables or tables:
        other = next(filter(None, map(tables_by_image.get, table.image_files)), None)
        if other is None and names.get_split(table.file.name):
            other = next((t for t in selected if _have_same_ids(t, table)), None)
        if other is None:
            selected.append(table)
            tables_by_image |= dict.fromkeys(table.image_files, table)
        elif not table.file.is_copy_of(other.file):
            remedy = "Keep only one." if split == "val" else f"Name one of them in data.{split}."
            message = f"{other.file} and {table.file} could both list the {split} images. {remedy}"
            raise DataError(message, None if split == "val" else f"data.{split}")
    return selected


def _have_same_ids(table: ImageTable, other: ImageTable) -> bool:
    """Return whether two tables of one name list the same ids, like two versions of a data set."""
    if table.file.name != other.file.name:
        return False
    ids, other_ids = (
        set(map(joins.remove_image_suffix, t.id_column.values)) for t in (table, other)
    )
    return ids == other_ids


def _find_id_position(preview: Table, index: FileIndex, config: DataConfig) -> int | None:
    """Return the position of the column that names image files, if there is one."""

    def get_rank(column: Column) -> tuple[bool, bool, bool, int, int]:
        values = set(column.values)
        match_count = sum(map(index.has_name, values))
        has_suffix = all(joins.remove_image_suffix(value) != value for value in values)
        is_varied = has_suffix or 2 * len(values) >= len(column.values)
        is_match = is_varied and 2 * match_count >= len(values) and match_count > 0
        is_selected = column is preview.find_column(config.id_column)
        # The numbers of a saved index may match the names of files by chance.
        type_rank = {"id": 2, None: 1}.get(names.get_column_type(column.name), 0)
        return is_match, is_selected, has_suffix, type_rank, match_count

    ranks = [get_rank(column) for column in preview.columns]
    return ranks.index(max(ranks)) if max(ranks)[0] else None


def _is_class_list(table: Table, id_position: int, index: FileIndex) -> bool:
    """Return whether the table numbers the classes, and its numbers name files by chance."""
    is_short = len(table.locations) < index.file_count / 2
    has_suffix = any(joins.remove_image_suffix(v) != v for v in table.columns[id_position].values)
    is_numeric = all(value.isdigit() for value in table.columns[id_position].values)
    are_unique = len(table.columns) > 1 and all(column.is_unique for column in table.columns)
    has_split = names.get_split(table.name.rpartition("/")[2]) is not None
    return is_short and is_numeric and are_unique and not (has_suffix or has_split)


def _list_named_splits(file: DataFile, config: DataConfig) -> list[Split]:
    """List the splits for which `data.train` or `data.test` names `file`."""
    return [
        split
        for split in SPLITS
        if (value := get_split_param(config, split)) and f"/{file}".endswith(f"/{value}")
    ]


def _is_split_column(column: Column) -> bool:
    """Return whether the column is named like `split`, or holds only the names of splits."""
    if column.name is None or (column_type := names.get_column_type(column.name)) == "label":
        return False
    return column_type == "split" or all(map(is_split_name, set(column.values)))


def _divide_rows(
    file: DataFile, table: Table, config: DataConfig
) -> list[tuple[Split, Table, int]]:
    """Return each split that the table has rows for, with those rows and the table's rank."""
    named_splits = _list_named_splits(file, config)
    split_column = next(filter(_is_split_column, table.columns), None)
    row_splits = [names.get_split(value) for value in split_column.values] if split_column else []
    if split_column and "train" in row_splits and not names.get_split(file.name):
        if None in row_splits:
            row_index = row_splits.index(None)
            raise DataError(
                f"{table.locations[row_index]}: {split_column} is "
                f"{split_column.values[row_index]!r}; expected train, validation or test."
            )
        indices = {s: [i for i, value in enumerate(row_splits) if value == s] for s in SPLITS}
        rank = 2 if named_splits else 1
        # Under any other name, the column would be a candidate for the label.
        columns = [replace(c, name="split") if c is split_column else c for c in table.columns]
        table = replace(table, columns=columns)
        return [(s, table.select_rows(indices[s]), rank) for s in SPLITS if indices[s]]
    if named_splits:
        return [(split, table, 2) for split in named_splits]
    path_split = names.get_file_split(file)
    return [(path_split or "train", table, 1 if path_split else 0)]


def _match_files(
    image_table: ImageTable, split: Split, index: FileIndex
) -> list[tuple[Split, ImageTable]]:
    """Find each row's file. In a table of no split, a test directory's files are test rows."""
    table = image_table.table
    files = index.find_files(image_table.id_column.values, table.locations, split, image_table.file)
    if image_table.rank:
        return [(split, replace(image_table, image_files=files))]
    indices_by_split: dict[Split, list[int]] = defaultdict(list)
    for row_index, file in enumerate(files):
        indices_by_split["test" if index.get_split(file) == "test" else "train"].append(row_index)
    return [
        (
            row_split,
            replace(
                image_table,
                table=table.select_rows(indices),
                image_files=[files[row_index] for row_index in indices],
            ),
        )
        for row_split, indices in indices_by_split.items()
    ]
