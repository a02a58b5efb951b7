"""Calendar windows in a time zone. Their keys are the ones that Dagster gives its partitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from seg_assets.core.values import local

Granularity = Literal["hour", "day", "week", "month"]
HOURS: dict[Granularity, int] = {"hour": 1, "day": 24, "week": 168, "month": 730}
_STEPS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
}


@dataclass(frozen=True, slots=True)
class Window:
    """One hour, day, week or month: its segment key, and its ends in UTC."""

    key: str
    start: datetime
    stop: datetime


@dataclass(frozen=True)
class Calendar:
    """The windows of one granularity in one time zone.

    Weeks start on Monday. A day has 23, 24 or 25 hourly windows.
    """

    granularity: Granularity
    zone: ZoneInfo

    @property
    def key_format(self) -> str:
        if self.granularity != "hour":
            return "%Y-%m-%d"
        # The offset tells apart the two hours that share a name when clocks go back.
        return "%Y-%m-%d-%H:%M" if self.zone.key == "UTC" else "%Y-%m-%d-%H:%M%z"

    def floor(self, day: date) -> date:
        """The first day of the window that holds this day's start."""
        if self.granularity == "week":
            return day - timedelta(days=day.weekday())
        return day.replace(day=1) if self.granularity == "month" else day

    def windows(self, first_day: date, last_day: date) -> Iterator[Window]:
        """Each window that touches these days, with its ends in UTC."""
        day = self.floor(first_day)
        start, end = self._midnight(day), self._midnight(last_day + timedelta(days=1))
        while start < end:
            if self.granularity == "hour":
                stop = start + timedelta(hours=1)
            else:
                day += _STEPS[self.granularity]
                stop = self._midnight(day)
            if stop > start:
                yield Window(start.astimezone(self.zone).strftime(self.key_format), start, stop)
            start = stop

    def _midnight(self, day: date) -> datetime:
        return local(day, self.zone).astimezone(UTC)
