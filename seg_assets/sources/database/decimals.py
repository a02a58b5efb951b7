"""Columns whose declared type is wider than a Delta decimal. Their values decide the scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from seg_assets.sources.database.session import SqlColumn
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sql.types import MAX_PRECISION

ROOMY_SCALE = 12
"""With up to this many places, the digits that are left hold any likely value."""


def settle_scales(
    columns: Sequence[SqlColumn], typing: TypeHints, measure: Callable[[SqlColumn, int], int]
) -> list[SqlColumn]:
    """The published scale is taken on trust. `measure` is told it, as the least to give."""
    settled = []
    for column in columns:
        if column.unsettled and column.name in typing.declared:
            column = replace(column, wire=pa.string(), unsettled=False)
        elif column.unsettled:
            kind = typing.published.get(column.name, pa.null())
            scale = kind.scale if pa.types.is_decimal(kind) else 0
            if typing.thorough or kind != pa.decimal128(MAX_PRECISION, scale):
                scale = measure(column, scale)
            # Arrow's parser counts the digits that were sent, and may overflow as it adds places.
            narrow = pa.decimal128(MAX_PRECISION - min(scale, ROOMY_SCALE), scale)
            wire = narrow if scale <= ROOMY_SCALE else pa.string()
            column = replace(column, type=pa.decimal128(MAX_PRECISION, scale), wire=wire)
        settled.append(column)
    return settled


def places_left(largest: Decimal | None) -> int:
    whole = largest.adjusted() + 1 if largest and largest.is_finite() else 0
    return MAX_PRECISION - max(whole, 0)
