"""Choose a scale, from the values, for decimal columns that are declared wider than Delta's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from seg_assets.sources.database.session import SqlColumn
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sql.types import MAX_PRECISION

ROOMY_SCALE = 12
"""With up to this many places, the digits that are left hold any likely value."""


def resolve_scales(
    columns: Sequence[SqlColumn], hints: TypeHints, measure: Callable[[SqlColumn, int], int]
) -> list[SqlColumn]:
    """Give each unresolved decimal column a scale. A published scale is trusted.

    `measure` finds the scale of a column's values. It gets the published scale as the least to
    return.
    """
    resolved = []
    for column in columns:
        if column.unresolved and column.name in hints.declared:
            column = replace(column, wire=pa.string(), unresolved=False)
        elif column.unresolved:
            kind = hints.published.get(column.name, pa.null())
            scale = kind.scale if pa.types.is_decimal(kind) else 0
            if hints.thorough or kind != pa.decimal128(MAX_PRECISION, scale):
                scale = measure(column, scale)
            # Arrow's parser counts the digits that were sent, and may overflow as it adds places.
            narrow = pa.decimal128(MAX_PRECISION - min(scale, ROOMY_SCALE), scale)
            wire = narrow if scale <= ROOMY_SCALE else pa.string()
            column = replace(column, type=pa.decimal128(MAX_PRECISION, scale), wire=wire)
        resolved.append(column)
    return resolved


def places_left(largest: Decimal | None) -> int:
    """The decimal places that fit in a Delta decimal beside the digits of this value."""
    whole = largest.adjusted() + 1 if largest and largest.is_finite() else 0
    return MAX_PRECISION - max(whole, 0)
