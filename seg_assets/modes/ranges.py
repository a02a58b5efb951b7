"""`range` and `time_filter`: adjacent ranges of a date or a number, cut before each run."""

from dataclasses import replace
from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.plan import TIME_KINDS, Cut, Key, Segment
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import code
from seg_assets.core.slices import NULL_KEY, Value
from seg_assets.core.values import NULL_SEGMENT, time_for
from seg_assets.modes.base import Context, Mode
from seg_assets.modes.bounds import Bound, resolve, typed
from seg_assets.modes.splitting import Balance, check_order, range_key, span, split

Count = Annotated[int, Field(ge=1)] | Literal["auto"]
_NULLS = Segment(NULL_SEGMENT, NULL_KEY)


class Range(Mode):
    """Adjacent ranges of a date or a number, from `lower` through `upper`."""

    type: Literal["range"] = "range"
    column: str
    lower: Bound | None = None
    upper: Bound | None = None
    partitions: Count = "auto"
    balance: Balance = "width"

    @property
    def date_column(self) -> str:
        return self.column

    def in_words(self) -> str:
        return f"by ranges of {code(self.column)}"

    def _cut(self, source: Keyed, context: Context) -> Cut:
        with blaming("segmentation.column"):
            key = range_key(source, self.column, self.type)
        with blaming("segmentation.lower"):
            lower = resolve(self.lower, key, source, context)
        with blaming("segmentation.upper"):
            upper = resolve(self.upper, key, source, context)
        check_order(lower, upper, context)
        whole = span(key, lower, upper, context)
        return Cut(
            (*split(source, key, whole, self.partitions, self.balance, context), _NULLS), key
        )


class TimeFilter(Mode):
    """Adjacent ranges between the bounds that the source's `where` sets."""

    type: Literal["time_filter"] = "time_filter"
    partitions: Count = "auto"
    balance: Balance = "width"

    def in_words(self) -> str:
        return "by ranges within its filter"

    def _cut(self, source: Keyed, context: Context) -> Cut:
        with blaming("source.where"):
            bounds = source.time_filter()
            key = range_key(source, bounds.key.name, self.type)
        lower, upper = (_readable(bound, key, context) for bound in (bounds.lower, bounds.upper))
        whole = span(key, lower, upper, context)
        if whole.stop is not None and not bounds.upper_included:
            if key.kind in TIME_KINDS and isinstance(upper, date):
                upper = time_for(key, upper, context.zone)
            whole = replace(whole, stop=upper, closed=False)
        segments = split(source, key, whole, self.partitions, self.balance, context)
        # The `where` itself bounds the rows. With open ends, how we read it cannot lose one.
        for at, end in ((0, {"start": None}), (-1, {"stop": None, "closed": False})):
            segments[at] = replace(segments[at], slice=replace(segments[at].slice, **end))
        return Cut((*segments, _NULLS) if bounds.admits_null else tuple(segments), key)


def _readable(bound: Value | None, key: Key, context: Context) -> Value | None:
    """A bound of the `where` in the key's type, or None if only the source can parse it.

    With None, the caller takes the key's least or greatest value at the source instead.
    """
    try:
        return None if bound is None else typed(bound, key, context)
    except ConfigError:
        return None
