"""What the rows in the lake need of their columns' types, as far as their profiles tell."""

from collections.abc import Sequence

import pyarrow as pa

from seg_assets.lake.records import Columns, DataFile
from seg_assets.schema.notation import NO_VALUE
from seg_assets.schema.shapes import EMPTY, NULL_WORDS, Shape, shape_of_type, whole_digits
from seg_assets.sql.types import parse_type


def stored_shapes(columns: Columns, data_files: Sequence[DataFile]) -> dict[str, Shape]:
    """The shape of each column in these data files, by its name."""
    filled = [data_file for data_file in data_files if data_file.rows]
    return {name: _shape(name, parse_type(stored_type), filled) for name, stored_type in columns}


def _shape(name: str, data_type: pa.DataType, data_files: Sequence[DataFile]) -> Shape:
    bounds = []
    for data_file in data_files:
        unknown = (0, None, None) if _has_column(data_file, name) else None
        profile = data_file.profile.get(name, unknown)
        if profile and profile[0] < data_file.rows:  # not all are NULL
            bounds.append(profile[1:])
    shape = shape_of_type(data_type) if bounds else EMPTY
    if bounds and all(low is not None and high is not None for low, high in bounds):
        if data_type == pa.string() and all(_is_null_word(low, high) for low, high in bounds):
            shape = NULL_WORDS
        elif shape.kind == "number" and not shape.floats:
            shape = shape_of_type(data_type, whole_digits(end for pair in bounds for end in pair))
    return shape_of_type(data_type, 0) if shape == EMPTY and data_type != pa.string() else shape


def _is_null_word(low: str | None, high: str | None) -> bool:
    """Whether all values are one word such as NA. Between two such words there may be others."""
    return low == high and (low or "").strip() in NO_VALUE


def _has_column(data_file: DataFile, name: str) -> bool:
    return any(name == column for column, _ in data_file.columns)
