"""What the rows in the lake need of their columns' types, as far as their profiles tell."""

from collections.abc import Sequence

import pyarrow as pa

from seg_assets.lake.records import Columns, Part
from seg_assets.schema.notation import NO_VALUE
from seg_assets.schema.shapes import EMPTY, MARKS, Shape, shape_of_type, whole_digits
from seg_assets.sql.types import parse_type


def stored_shapes(columns: Columns, parts: Sequence[Part]) -> dict[str, Shape]:
    """By the column's name."""
    filled = [part for part in parts if part.rows]
    return {name: _shape(name, parse_type(kind), filled) for name, kind in columns}


def _shape(name: str, arrow: pa.DataType, parts: Sequence[Part]) -> Shape:
    profiles = [
        (found, part.rows)
        for part in parts
        if (found := part.profile.get(name, (0, None, None) if _has(part, name) else None))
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


def _has(part: Part, name: str) -> bool:
    return any(name == own for own, _ in part.columns)
