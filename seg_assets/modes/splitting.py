"""Cut the stretch between two bounds into adjacent ranges.

The first and last range carry the bounds and all ranges share their edges, so no choice of
edges can lose a row or hold it twice. Edges only decide the balance.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor, log10
from typing import Any, Literal, cast

from seg_assets.core.errors import ConfigError
from seg_assets.core.plan import NUMBER_KINDS, TIME_KINDS, Key, Segment, check_count
from seg_assets.core.protocols import Keyed
from seg_assets.core.slices import KeyRange, Value
from seg_assets.core.values import as_text, local, time_for
from seg_assets.modes.base import Context

ROWS_PER_SEGMENT = 250_000
MOST_AUTOMATIC_SEGMENTS = 1_000

Balance = Literal["width", "rows"]


def range_key(source: Keyed, column: str, mode: str, kinds: Sequence[str] = ()) -> Key:
    """The column as a split key. Refused, with the columns that would do, if it has no ranges."""
    key = source.key(column, ordered=True)
    if key.kind in (kinds or TIME_KINDS + NUMBER_KINDS):
        return key
    fits = [name for name in source.range_columns() if not kinds or source.key(name).kind in kinds]
    raise ConfigError(
        f"cannot split on {column}: it is {key.kind}, and `{mode}` needs "
        f"{'a date' if kinds else 'a date or a number'}. If it holds dates as text or digits, "
        "give the source a `date_format`, such as YYYYMMDD.\n"
        f"Columns that would work: {', '.join(fits) or 'none'}."
    )


def span(key: Key, lower: Value | None, upper: Value | None, context: Context) -> KeyRange:
    """The keys between two inclusive bounds. A date as upper bound takes in its whole day."""
    if key.kind in NUMBER_KINDS:
        return KeyRange(lower, upper, closed=upper is not None)
    # The calendar's first and last day stand for no bound.
    start = None
    if isinstance(lower, date) and lower.toordinal() != date.min.toordinal():
        start = time_for(key, lower, context.zone)
    if not isinstance(upper, date) or upper.toordinal() == date.max.toordinal():
        return KeyRange(start)
    if isinstance(upper, datetime) and key.kind != "date":
        return KeyRange(start, time_for(key, upper, context.zone), closed=True)
    next_day = local(upper, context.zone).date() + timedelta(days=1)
    return KeyRange(start, time_for(key, next_day, context.zone))


def between(whole: KeyRange, edges: Sequence[Value]) -> list[KeyRange]:
    """The adjacent ranges into which these edges cut `whole`."""
    ranges = [KeyRange(a, b) for a, b in pairwise([whole.start, *edges, whole.stop])]
    return [*ranges[:-1], replace(ranges[-1], closed=whole.closed)]


def numbered(ranges: Sequence[KeyRange]) -> list[Segment]:
    return [Segment(f"part-{number:03}", piece) for number, piece in enumerate(ranges)]


def rows_per_segment(rows: int) -> int:
    return max(ROWS_PER_SEGMENT, ceil(rows / MOST_AUTOMATIC_SEGMENTS))


def split(
    source: Keyed,
    key: Key,
    whole: KeyRange,
    parts: int | Literal["auto"],
    balance: Balance,
    context: Context,
) -> list[Segment]:
    """Cut `whole` into `parts` segments of equal width, or of equal numbers of rows."""
    if parts == "auto" and key.kind in TIME_KINDS and balance == "width":
        return _quarters(source, key, whole, context)
    if parts == "auto" or balance == "rows":
        rows = source.count(key, whole)
        parts = ceil(rows / rows_per_segment(rows)) if parts == "auto" else parts
    check_count(parts, "Lower `partitions`.", "partitions")
    if parts <= 1:
        return numbered([whole])
    if balance == "rows":
        return numbered(between(whole, source.every_nth(key, whole, ceil(rows / parts) or 1)))
    ends = _ends(source, key, whole, context)
    return numbered(between(whole, _even_edges(key, *ends, parts) if ends else []))


def _ends(source: Keyed, key: Key, whole: KeyRange, context: Context) -> tuple[Any, Any] | None:
    """The first key and the one after the last, taken from the rows where an end is open."""
    first: Any = whole.start
    last: Any = whole.stop
    included = whole.closed
    if first is None or last is None:
        # Stand-ins such as 9999-12-31 and infinity fall in the open ends, and stretch no range.
        least: Value = Decimal("-1e38")
        most: Value = Decimal("1e38")
        if key.kind in TIME_KINDS:
            least = time_for(key, date(1901, 1, 1), context.zone)
            most = time_for(key, date(context.today.year + 100, 1, 1), context.zone)
        elif key.kind == "integer":
            least, most = -(2**63), 2**64
        likely = KeyRange(least if first is None else first, most if last is None else last, True)
        if not (extremes := source.extremes(key, likely)):
            return None
        first = extremes[0] if first is None else first
        last, included = (extremes[1], True) if last is None else (last, included)
    if included and key.kind == "integer":
        last += 1
    elif included and key.kind in TIME_KINDS:
        last += timedelta(days=1) if key.kind == "date" else timedelta(microseconds=1)
    return first, last


def _even_edges(key: Key, first: Any, stop: Any, parts: int) -> list[Value]:
    # No floats: they lose keys above 2**53.
    edges: set[Any]
    if key.kind in TIME_KINDS:
        unit = timedelta(days=1) if key.kind == "date" else timedelta(seconds=1)
        origin = first if key.kind == "date" else first.replace(microsecond=0)
        units = (stop - origin) // unit
        edges = {origin + unit * (units * i // parts) for i in range(1, parts)}
    elif (width := Fraction(stop) - Fraction(first)) <= 0:
        return []
    else:
        places = 0 if key.kind == "integer" else max(0, 2 - floor(log10(width / parts)))
        steps = (floor((Fraction(first) + width * i / parts) * 10**places) for i in range(1, parts))
        edges = {Decimal(f"{step}e-{places}") if places else step for step in steps}
    return sorted(edge for edge in edges if first < edge < stop)


def _quarters(source: Keyed, key: Key, whole: KeyRange, context: Context) -> list[Segment]:
    """One segment for each calendar quarter."""
    ends = _ends(source, key, whole, context)
    if ends is None:
        known = whole.start or whole.stop or context.now.astimezone(UTC)
        ends = (known, known)
    first, stop = (local(cast(date, end), context.zone).replace(tzinfo=None) for end in ends)
    last = stop - timedelta(microseconds=1) if stop > first else first
    numbers = range(*(t.year * 4 + (t.month - 1) // 3 + n for n, t in enumerate((first, last))))
    edges = [time_for(key, date(n // 4, n % 4 * 3 + 1, 1), context.zone) for n in numbers[1:]]
    return [
        Segment(f"{n // 4:04}-Q{n % 4 + 1}", piece)
        for n, piece in zip(numbers, between(whole, edges), strict=True)
    ]


def check_order(lower: Any, upper: Any, context: Context) -> None:
    """Refuse a lower bound that is above the upper one."""
    if lower is None or upper is None:
        return
    first, last = lower, upper
    if isinstance(lower, date):
        first, last = local(lower, context.zone), local(upper, context.zone)
        if not isinstance(upper, datetime):
            first, last = first.date(), upper
    if first > last:
        raise ConfigError(
            f"the lower bound {as_text(lower)} is above the upper bound {as_text(upper)}. "
            "Swap or correct them.",
            "segmentation.lower",
        )
