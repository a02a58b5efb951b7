"""What the rows in the lake need of their columns' types, as far as their profiles tell."""

from collections.abc import Sequence

import pyarrow as pa

from seg_assets.lake.records import Columns, DataFile
from seg_assets.schema.notation import NO_VALUE
from seg_assets.schema.shapes import EMPTY, MARKS, Shape, shape_of_type, whole_digits
from seg_assets.sql.types import parse_type


def stored_shapes(columns: Columns, data_files: Sequence[DataFile]) -> dict[str, Shape]:
    """By the column's name."""
    filled = [data_file for data_file in data_files if data_file.rows]
    return {name: _shape(name, parse_type(kind), filled) for name, kind in columns}


def _shape(name: str, arrow: pa.DataType, data_files: Sequence[DataFile]) -> Shape:
    profiles = [
        (found, data_file.rows)
        for data_file in data_files
        if (
            found := data_file.profile.get(name, (0, None, None) if _has(data_file, name) else None)
        )
    ]
    bounds = [found[1:] for found, rows in profiles if found[0] < rows]
    shape = shape_of_type(arrow) if bounds else EMPTY
    if bounds and all(low is not None and high is not None for low, high in bounds):
        if arrow == pa.string() and all(_is_mark(low, high) for low, high in bounds):
            shape = MARKS
        elif shape.kind == "number" and not shape.floats:
            shape = shape_of_type(arrow, whole_digits(end for pair in bounds for end in pair))
    return shape_of_type(arrow, 0) if shape == EMPTY and arrow != pa.string() else shape


def _is_mark(low: str | None, high: str | None) -> bool:
    """Between two different marks there may be words."""
    return low == high and (low or "").strip() in NO_VALUE


def _has(data_file: DataFile, name: str) -> bool:
    return any(name == own for own, _ in data_file.columns)
