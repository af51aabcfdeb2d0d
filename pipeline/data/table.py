"""Columns of text: a table of labels, or the columns of a pixel table that are not pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from pipeline.errors import DataError


@dataclass(frozen=True, eq=False)
class Column:
    """One column's fields, without surrounding spaces."""

    position: int | None  # in the file; None for the index of a DataFrame
    name: str | None  # None if the table has no header
    values: list[str]

    def __str__(self) -> str:
        """Return the name for messages: a value that `data.label_column` would accept."""
        return self.name or ("the index" if self.position is None else str(self.position))

    @property
    def is_unique(self) -> bool:
        """Whether no value repeats."""
        return len(set(self.values)) == len(self.values)


@dataclass(frozen=True)
class Table:
    """Columns of equal length, and the location of each row."""

    name: str
    columns: list[Column]
    width: int  # the number of columns in the file, including pixels
    locations: list[str]  # such as `train.csv, line 7`

    @property
    def has_header(self) -> bool:
        """Whether the columns have names."""
        return any(column.name is not None for column in self.columns)

    def find_column(self, name_or_index: str | int | None) -> Column | None:
        """Return the column that a param such as `data.label_column` selects, if there is one."""
        matches: list[Column] = []
        if isinstance(name_or_index, str):
            name = name_or_index.casefold()
            matches = [c for c in self.columns if c.name and c.name.casefold() == name]
        elif name_or_index is not None:
            position = name_or_index + self.width if name_or_index < 0 else name_or_index
            matches = [column for column in self.columns if column.position == position]
        return matches[0] if matches else None

    def select_rows(self, indices: Sequence[int]) -> Self:
        """Return a table of the rows at `indices`."""
        columns = [
            replace(column, values=[column.values[index] for index in indices])
            for column in self.columns
        ]
        return replace(self, columns=columns, locations=[self.locations[i] for i in indices])

    def promote_header(self) -> Self:
        """Return a table whose column names are the first row of this one."""
        columns = [
            Column(column.position, column.values[0], column.values[1:]) for column in self.columns
        ]
        return replace(self, columns=columns, locations=self.locations[1:])


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Append the rows of shards, matching columns by name. Raises DataError if names differ."""
    first, *others = tables
    if not others:
        return first
    if any(column.position is None for table in tables for column in table.columns):
        first, *others = map(_add_default_index, tables)
    column_names = [column.name for column in first.columns]
    columns = [replace(column, values=list(column.values)) for column in first.columns]
    for other in others:
        if Counter(column.name for column in other.columns) != Counter(column_names):
            raise DataError(
                f"{first.name} and {other.name} belong to one split, but have different columns. "
                "Give them the same columns, or name one of them in data.train or data.test."
            )
        # The sort is stable, so columns without names keep their order.
        for column, other_column in zip(
            sorted(columns, key=_get_name), sorted(other.columns, key=_get_name), strict=True
        ):
            column.values.extend(other_column.values)
    locations = [location for table in tables for location in table.locations]
    return Table(format_shard_names([t.name for t in tables]), columns, first.width, locations)


def format_shard_names(names: Sequence[str]) -> str:
    """Name several files that are read as one."""
    return names[0] if len(names) == 1 else f"{names[0]} (+{len(names) - 1:,} more)"


def _get_name(column: Column) -> str:
    return column.name or ""


def _add_default_index(table: Table) -> Table:
    """Give a shard without an index column the row numbers from 0, as pandas does."""
    if any(column.position is None for column in table.columns):
        return table
    index_column = Column(None, "", [str(index) for index in range(len(table.locations))])
    return replace(table, columns=[*table.columns, index_column])
