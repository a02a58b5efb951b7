"""Refuse rows that a feed returns for the wrong segment, since they would be loaded twice.

Only what cannot be a matter of time zone or collation is checked: numbers, dates, NULL, and text
that differs by more than case, accents and padding.
"""

import unicodedata
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.core.errors import LoadError
from seg_assets.core.quoting import HIDDEN_VALUE, hides_values
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.schema.shapes import Shape


def refuse_stray_rows(segment: SegmentInfo, table: pa.Table, shapes: Sequence[Shape]) -> None:
    """Raise if a row's split key lies outside the segment's slice."""
    names = [name.lower() for name in table.column_names]
    if not len(table) or (name := (segment.column or "").lower()) not in names:
        return
    column, shape = table[names.index(name)], shapes[names.index(name)]
    if shape.kind == "date" and column.type == pa.string():
        column = column.cast(pa.date32())
    if segment.values is not None:
        strays = _other_values(column.unique().to_pylist(), segment.values)
    elif segment.other_than is not None:
        elsewhere = set(segment.other_than)
        strays = [value for value in column.unique().to_pylist() if value in elsewhere]
    elif column.null_count and (segment.lower is not None or segment.upper is not None):
        strays = [None]
    else:
        strays = [end for end in _extremes(column) if not _is_within(end, segment)]
    if strays:
        stray = "NULL" if strays[0] is None else HIDDEN_VALUE if hides_values() else strays[0]
        raise LoadError(
            f"it gave a row with {segment.column} = {stray}, "
            f"which would also come in another segment. Ask only for these rows: {segment.filter}"
        )


def _extremes(column: pa.ChunkedArray) -> list[Any]:
    """The least and greatest value, if the column's type compares exactly."""
    types = pa.types
    exact = types.is_integer(column.type) or types.is_decimal(column.type)
    if not (exact or column.type == pa.date32()):
        return []
    return [end for end in pc.min_max(column).as_py().values() if end is not None]


def _is_within(value: Any, segment: SegmentInfo) -> bool:
    lower, upper, closed = segment.lower, segment.upper, segment.upper_included
    if segment.first_day:
        lower, upper, closed = segment.first_day, segment.last_day, True
    types = {date} if type(value) is date else {int, Decimal}
    if not {type(end) for end in (lower, upper) if end is not None} <= types:
        return True
    below = upper is None or value < upper or (closed and value == upper)
    return bool(below and (lower is None or lower <= value))


def _other_values(actual: Sequence[Any], wanted: Sequence[Any]) -> list[Any]:
    types, accepted = {type(value) for value in wanted} - {type(None)}, set(map(_folded, wanted))
    return [
        value
        for value in actual
        if _folded(value) not in accepted
        # A source may store some text, or a date such as 00000000, for NULL.
        and (value is None or types == {type(value)} or (not types and not isinstance(value, str)))
    ]


def _folded(value: Any) -> Any:
    """Text without its case, accents and padding. Other values stay as they are."""
    if not isinstance(value, str):
        return value
    letters = unicodedata.normalize("NFKD", value.strip().casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
