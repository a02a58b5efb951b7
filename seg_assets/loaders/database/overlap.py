"""Compare slices of one key. Any slice but a range counts as apart from every range."""

from typing import Any

from seg_assets.core.slices import KeyRange, Slice


def overlaps(one: Slice, other: Slice) -> bool:
    if not (isinstance(one, KeyRange) and isinstance(other, KeyRange)):
        return False
    return not (_ends_before(one, other.start) or _ends_before(other, one.start))


def is_within(inner: Slice, outer: Slice) -> bool:
    if not (isinstance(inner, KeyRange) and isinstance(outer, KeyRange)):
        return inner == outer
    start: Any = inner.start
    stop: Any = inner.stop
    from_start = outer.start is None or (start is not None and start >= outer.start)
    to_stop = outer.stop is None or (
        stop is not None and (stop, inner.closed) <= (outer.stop, outer.closed)
    )
    return from_start and to_stop


def _ends_before(piece: KeyRange, value: Any) -> bool:
    if piece.stop is None or value is None:
        return False
    return bool(piece.stop < value if piece.closed else piece.stop <= value)
