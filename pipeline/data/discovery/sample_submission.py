"""Finding and parsing the sample submission."""

from collections.abc import Sequence

from pipeline.data import fields, listing
from pipeline.data.discovery import column_roles, dialect, names
from pipeline.data.layout import SampleSubmission
from pipeline.data.listing import DataFile
from pipeline.data.table import Column
from pipeline.errors import DataError


def is_sample_submission(file: DataFile) -> bool:
    """Return whether `file` is named like sample_submission.csv."""
    return bool(names.SAMPLE_SUBMISSION_PATTERN.search(file.name)) and names.is_table(file)


def read_sample_submission(candidates: Sequence[DataFile]) -> SampleSubmission | None:
    """Parse the only one of `candidates`, if there is any."""
    file = listing.select_unique_file(candidates, "the sample submission", "Keep only one.")
    if file is None:
        return None
    table = dialect.read_table(file, allow_short_rows=True)
    header_location = table.name if table.has_header else table.locations[0]
    if not table.has_header:
        table = table.promote_header()
    columns = [column for column in table.columns if column.name]
    if len(columns) > 2 and _is_saved_index(columns):
        columns = columns[1:]
    if len(columns) < 2 or all(fields.is_number(str(column)) for column in columns):
        message = "expected a header with an id column and at least one more."
        raise DataError(f"{header_location}: {message}")
    if not table.locations:
        raise DataError(f"{file} has a header and no rows.")
    id_position = _find_id_position(columns)
    ids = fields.normalize_ids(columns[id_position].values)
    column_roles.check_ids(ids, table.locations)
    return SampleSubmission(file, columns, id_position, ids, table.locations)


def _find_id_position(columns: list[Column]) -> int:
    """Return the column that is named as an id, or else the first, unless that is the label."""
    column_types = [names.get_column_type(column.name) for column in columns]
    if "id" in column_types:
        return column_types.index("id")
    is_label_first = column_types[0] == "label" or len(set(columns[0].values)) == 1
    is_id_last = is_label_first and not columns[0].is_unique and columns[-1].is_unique
    return len(columns) - 1 if is_id_last else 0


def _is_saved_index(columns: list[Column]) -> bool:
    """Return whether the first column is a saved index before the ids, rather than the ids."""
    index_column, next_column, *_ = columns
    is_probability = all(
        fields.is_number(value) and 0 <= fields.parse_number(value) <= 1
        for value in set(next_column.values)
    )
    has_id_column = any(names.get_column_type(column.name) == "id" for column in columns)
    is_index_name = names.get_column_type(index_column.name) == "index"
    return is_index_name and (has_id_column or (next_column.is_unique and not is_probability))
