"""`auto`: page ranges where the table has pages, else quantiles of its key.

The last cut is kept for as long as it is balanced, since only a segment with the same rows as
before can be skipped. Both ends are open, so a stale estimate loses no row.
"""

from collections.abc import Sequence
from math import ceil
from typing import Literal

from seg_assets.core.plan import ROWS_PER_PAGE, Cut, Key, Segment
from seg_assets.core.protocols import Keyed, Versioned
from seg_assets.core.slices import KeyRange, Recent, Value, Whole
from seg_assets.modes.base import WHOLE, Context, Mode
from seg_assets.modes.splitting import (
    MOST_AUTOMATIC_SEGMENTS,
    between,
    numbered,
    rows_per_segment,
)

_TARGET_SEGMENTS = 32
_MIN_PAGES, _MAX_PAGES = 128, 8192
_MIN_ROWS = 10_000
_TOLERANCE = 4
_MIN_PAGES_FOR_RECENT = 8192
_MAX_RECENT_SHARE = 0.04
RECENT_SEGMENT = "(recent)"


class Auto(Mode):
    """The default mode, which splits a table evenly and needs no settings."""

    type: Literal["auto"] = "auto"

    def in_words(self) -> str:
        return "split evenly"

    def _cut(self, source: Keyed, context: Context) -> Cut:
        key = source.sort_key(unique=False)
        if key is None:
            return WHOLE
        previous = context.previous if context.previous_key == key.identity else ()
        earlier = [(s.slice, rows) for s, rows in previous if isinstance(s.slice, KeyRange)]
        pages = source.pages()
        if pages is None:
            return Cut(tuple(numbered(between(KeyRange(), _quantiles(source, key, earlier)))), key)
        edges = _page_edges(pages, earlier)
        segments = numbered(between(KeyRange(), edges))
        is_large = edges and pages >= _MIN_PAGES_FOR_RECENT
        if is_large and isinstance(source, Versioned) and (horizon := source.horizon()):
            segments.append(Segment(RECENT_SEGMENT, _recent(source, horizon, edges[-1], previous)))
        return Cut(tuple(segments), key)


def _recent(
    source: Versioned, horizon: int, last_edge: int, previous: Sequence[tuple[Segment, int]]
) -> Recent:
    """The slice for recently written rows, which starts afresh when it would be too large.

    Rows past the last edge are not in it.
    """
    old = previous[-1][0].slice if previous else None
    if (
        isinstance(old, Recent)
        and 0 <= horizon - old.since < 2**30
        and source.recent_share(old) <= _MAX_RECENT_SHARE
    ):
        return old
    return Recent(horizon, last_edge)


def _page_edges(pages: int, earlier: list[tuple[KeyRange, int]]) -> list[int]:
    """Edges at equal numbers of pages, spaced as in the earlier cut while that is near enough."""
    fitting = min(max(pages // _TARGET_SEGMENTS, _MIN_PAGES), _MAX_PAGES)
    size = 1 << (max(fitting, pages // MOST_AUTOMATIC_SEGMENTS) - 1).bit_length()
    if earlier and isinstance(first_stop := earlier[0][0].stop, int):
        before = first_stop // ROWS_PER_PAGE
        if size // _TOLERANCE <= before <= size * _TOLERANCE:
            size = before
    return [page * ROWS_PER_PAGE for page in range(size, pages, size)]


def _quantiles(source: Keyed, key: Key, earlier: list[tuple[KeyRange, int]]) -> list[Value]:
    """Edges at equal numbers of rows. The earlier cut's stay, and its large ranges are split."""
    rows = source.count(None, Whole())
    size = min(max(ceil(rows / _TARGET_SEGMENTS), _MIN_ROWS), rows_per_segment(rows))
    loaded = sum(count for _, count in earlier)
    if rows <= size and not earlier:
        return []
    if not earlier or len(earlier) > _TOLERANCE * ceil(rows / size):
        return source.every_nth(key, KeyRange(), size)
    edges: list[Value] = []
    for piece, count in earlier:
        if piece.start is not None:
            edges.append(piece.start)
        # New rows mostly come last.
        if count + (max(rows - loaded, 0) if piece.stop is None else 0) > 2 * size:
            edges += source.every_nth(key, piece, size)
    return edges
