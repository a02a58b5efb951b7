"""`workflow_dates`: one segment for each hour, day, week or month. The segments accumulate."""

from datetime import date, datetime, timedelta
from typing import ClassVar, Literal
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.partitions import Partitions, WindowKeys
from seg_assets.core.plan import MAX_SEGMENTS, TIME_KINDS, Cut, Key, Segment, check_count
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import Texts, code
from seg_assets.core.slices import NULL_KEY, KeyRange
from seg_assets.core.values import time_for
from seg_assets.core.windows import HOURS, Calendar, Granularity
from seg_assets.modes.base import ChunkSize, Context, Mode
from seg_assets.modes.splitting import range_key

_TICK = timedelta(microseconds=1)


class WorkflowDates(Mode):
    """One segment for each hour, day, week or month. Earlier ones stay in the table."""

    type: Literal["workflow_dates"] = "workflow_dates"
    column: str = ""
    start: date | None = None
    granularity: Granularity = "day"
    chunksize: ChunkSize = 1
    values: Texts = ()
    """Narrows the accounts, if the source has any."""

    _accumulates: ClassVar[bool] = True

    @property
    def date_column(self) -> str:
        return self.column

    def layout(self) -> str:
        return f"{super().layout()} by {self.granularity}"

    def in_words(self) -> str:
        return f"by the {self.granularity}" + (f" of {code(self.column)}" if self.column else "")

    def first_day(self, context: Context) -> date | None:
        """The first day to load: `start`, or else the earliest that a perimeter has asked for."""
        loaded = [date.fromisoformat(s.key[:10]) for s, _ in context.previous[:1] if s.closes_at]
        return self.start or min(filter(None, (context.first_day, *loaded)), default=None)

    def _keys(self, context: Context) -> Partitions:
        calendar = Calendar(self.granularity, context.zone)
        ahead = ((context.last_day or context.today) - context.today).days
        start = calendar.floor(self.first_day(context) or context.today)
        return WindowKeys(calendar, start, max(ahead, 0))

    def _cut(self, source: Keyed, context: Context) -> Cut:
        first_day = self.first_day(context)
        if first_day is None:
            raise ConfigError(
                "`workflow_dates` needs a first day. Add `start: 2024-01-01` or a `perimeter`, "
                "or run with --from.",
                "segmentation",
            )
        with blaming("segmentation.column"):
            key = range_key(source, self.column, self.type, TIME_KINDS)
        if self.granularity == "hour" and key.kind == "date":
            raise ConfigError(
                f"{self.column} has no time of day, so it cannot be split by the hour. "
                "Use `granularity: day`, or a timestamp column.",
                "segmentation.granularity",
            )
        loaded = [date.fromisoformat(s.key[:10]) for s, _ in context.previous[-1:] if s.closes_at]
        last_day = max(context.today, context.last_day or first_day, first_day, *loaded)
        self.check_span(first_day, last_day)
        segments = self._windows(key, first_day, last_day, context)
        return Cut(segments, key, leftover=NULL_KEY, segments_per_task=self.chunksize)

    def check_span(self, first_day: date, last_day: date) -> None:
        """Refuse days that cannot be cut into windows."""
        self._check_size((last_day - first_day).days + 1)
        if first_day.year == date.min.year or last_day.year == date.max.year:
            raise ConfigError(
                f"windows from {first_day} to {last_day} reach the calendar's end. Use real dates: "
                "with no `dateMax`, windows run through today.",
                "segmentation",
            )

    def _check_size(self, days: int) -> None:
        enough = next((g for g, h in HOURS.items() if days * 24 // h <= MAX_SEGMENTS), "month")
        check_count(
            days * 24 // HOURS[self.granularity],
            f"Each window is a segment whatever the `chunksize`, so set `granularity: {enough}` "
            "or choose fewer days.",
            "granularity",
        )

    def _windows(self, key: Key, first: date, last: date, context: Context) -> tuple[Segment, ...]:
        zone = context.zone
        return tuple(
            Segment(w.key, KeyRange(_edge(key, w.start, zone), _edge(key, w.stop, zone)), w.stop)
            for w in Calendar(self.granularity, zone).windows(first, last)
        )


def _edge(key: Key, moment: datetime, zone: ZoneInfo) -> date:
    """A window's edge as a value of the key.

    Wall-clock times that clocks skip, such as some midnights, go with the window after.
    """
    edge = time_for(key, moment, zone)
    if key.kind != "timestamp":
        return edge
    return min(edge, time_for(key, moment - _TICK, zone) + _TICK)
