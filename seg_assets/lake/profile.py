"""Each column's NULLs and bounds, from a Parquet footer, and the same as Delta statistics."""

import json
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from seg_assets.lake.records import Part, Profile

_LONGEST = 64
_EXACT_DIGITS = 15  # some readers take a statistic as a double
_EPOCH = datetime(1970, 1, 1)


def profile_floats(table: pa.Table) -> Profile:
    """These stay out of the footer: its bounds leave out NaN, and readers skip rows by them."""
    profile: dict[str, tuple[int, str | None, str | None]] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type):
            values = column.to_numpy()
            least, most = np.fmin.reduce(values), np.fmax.reduce(values)
            bounds = (None, None) if np.isnan(least) else (str(least), str(most))
            profile[name] = (column.null_count, *bounds)
    return profile


def profile_of(footer: Any, schema: pa.Schema, floats: Sequence[Profile]) -> Profile:
    """`floats` has an item for each row group."""
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    profile = {}
    for at, field in enumerate(schema):
        if field.name in floats[0]:
            nulls, lows, highs = zip(*(group[field.name] for group in floats), strict=True)
            low = min(filter(None, lows), key=float, default=None)
            high = max(filter(None, highs), key=float, default=None)
            profile[field.name] = (sum(nulls), low, high)
            continue
        chunks = [group.column(at).statistics for group in groups]
        if any(chunk is None for chunk in chunks):
            continue
        filled = [chunk for chunk in chunks if chunk.num_values]
        bounds: tuple[str | None, str | None] = (None, None)
        if filled and all(chunk.has_min_max for chunk in filled) and field.type != pa.binary():
            least = min(_ordered(chunk.min_raw, field.type) for chunk in filled)
            most = max(_ordered(chunk.max_raw, field.type) for chunk in filled)
            bounds = (_text(least, field.type, ""), _text(most, field.type, "\U0010ffff"))
        profile[field.name] = (sum(chunk.null_count for chunk in chunks), *bounds)
    return profile


def delta_statistics(part: Part) -> str:
    """Readers skip files by these, so a bound is left out unless it is certain to hold."""
    least: list[str] = []
    most: list[str] = []
    kinds = dict(part.columns)
    for name, (_, low, high) in part.profile.items():
        if low is not None and high is not None and (pair := _bounds(kinds[name], low, high)):
            least.append(f"{json.dumps(name)}:{pair[0]}")
            most.append(f"{json.dumps(name)}:{pair[1]}")
    nulls = json.dumps({name: column[0] for name, column in part.profile.items()})
    return (
        f'{{"numRecords":{part.rows},"minValues":{{{",".join(least)}}},'
        f'"maxValues":{{{",".join(most)}}},"nullCount":{nulls}}}'
    )


def _ordered(raw: Any, kind: pa.DataType) -> Any:
    wide = pa.types.is_decimal(kind) and isinstance(raw, bytes)
    return int.from_bytes(raw, signed=True) if wide else raw


def _text(raw: Any, kind: pa.DataType, ellipsis: str) -> str | None:
    if isinstance(raw, bytes):
        text = raw.decode()
        return text if len(text) <= _LONGEST else text[:_LONGEST] + ellipsis
    if pa.types.is_decimal(kind):
        return f"{Decimal(f'{raw}e-{kind.scale}'):f}"
    try:
        if kind == pa.date32():
            return str(date(1970, 1, 1) + timedelta(days=raw))
        if pa.types.is_timestamp(kind):
            return f"{_EPOCH + timedelta(microseconds=raw)}{'+00:00' if kind.tz else ''}"
    except OverflowError:
        return None
    return str(raw).lower()


def _bounds(kind: str, low: str, high: str) -> tuple[str, str] | None:
    if kind in ("text", "date"):
        return json.dumps(low), json.dumps(high)
    if kind.startswith("timestamp"):
        # Delta keeps milliseconds.
        first, last = (datetime.fromisoformat(end).replace(tzinfo=None) for end in (low, high))
        if last.year == datetime.max.year:
            return None
        last += timedelta(microseconds=999)
        zone = "Z" if kind == "timestamptz" else ""
        start, stop = (f'"{end.isoformat(timespec="milliseconds")}{zone}"' for end in (first, last))
        return start, stop
    if kind.startswith("decimal"):
        digits = max(len(Decimal(end).as_tuple().digits) for end in (low, high))
        return (low, high) if digits <= _EXACT_DIGITS else None
    # Bounds on floats leave out NaN, which readers sort last.
    return None if kind in ("real", "double", "boolean") else (low, high)
