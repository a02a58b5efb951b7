"""Which date windows a run's perimeter takes in."""

from datetime import timedelta

from seg_assets.config.table import Table
from seg_assets.core.plan import Segment
from seg_assets.core.values import local
from seg_assets.modes.base import Context
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.pipeline.options import RunOptions


def windows_asked(
    segments: tuple[Segment, ...], context: Context
) -> tuple[tuple[Segment, ...], set[str]]:
    """The windows up to the perimeter's end, and the keys of those in it."""
    first_day, last_day = context.first_day, context.last_day or context.today
    start = segments[0].key[:10]
    end = local(last_day + timedelta(days=1), context.zone)
    # Windows are adjacent, so the last one to touch the perimeter is the first to reach its end.
    count = sum(bool(s.closes_at and s.closes_at < end) for s in segments) + 1
    so_far = segments[:count] if str(last_day) >= start else ()
    begin = first_day and local(first_day, context.zone)
    keys = {s.key for s in so_far if not (begin and s.closes_at and s.closes_at <= begin)}
    return so_far, keys


def fills_holes(table: Table, options: RunOptions) -> bool:
    """Whether the run also reads missing windows before its perimeter, as a relative one does."""
    perimeter = table.perimeter
    return isinstance(perimeter, DatePerimeter) and bool(perimeter.days) and not options.has_dates
