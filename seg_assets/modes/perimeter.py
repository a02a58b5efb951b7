"""A table's `perimeter`: the rows that a run replaces. It filters, where a mode splits."""

from datetime import date, timedelta
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from seg_assets.core.errors import ConfigError
from seg_assets.core.settings import Settings
from seg_assets.modes.attributes import DwhAttributes
from seg_assets.modes.base import Mode
from seg_assets.modes.value_list import PredefinedSet

_DaysAgo = Annotated[int, Field(ge=-36_500, le=36_500)]


class Days(Settings):
    """A span of days relative to today: from `min` days ago through `max` days ago."""

    min: _DaysAgo
    max: _DaysAgo = 0

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min < self.max:
            raise ValueError(
                "`min` is the first day and `max` the last, both in days ago, so `min` is the "
                "greater: {min: 2, max: 0} is two days ago through today"
            )
        return self


class DatePerimeter(Settings):
    """A perimeter of days: either fixed dates, or `days` relative to today."""

    column: str | None = None
    dateMin: date | None = None
    dateMax: date | None = None
    days: Days | None = None

    def dates(self, today: date) -> tuple[date | None, date | None]:
        if self.days is None:
            return self.dateMin, self.dateMax
        return today - timedelta(days=self.days.min), today - timedelta(days=self.days.max)

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if bool(self.days) == bool(self.dateMin or self.dateMax):
            raise ValueError("give either `days`, or `dateMin` and `dateMax`")
        if self.dateMin and self.dateMax and self.dateMin > self.dateMax:
            raise ValueError("`dateMin` is after `dateMax`. Swap them")
        return self


def _kind(given: Any) -> str:
    kind = given.get("type") if isinstance(given, dict) else getattr(given, "type", None)
    return str(kind or "dates")


Perimeter = Annotated[
    Annotated[DatePerimeter, Tag("dates")]
    | Annotated[PredefinedSet, Tag("predefined_set")]
    | Annotated[DwhAttributes, Tag("dwh_attributes")],
    Discriminator(_kind),
]


def check_fits(perimeter: Perimeter, mode: Mode, setting: str) -> None:
    """Refuse a perimeter if the mode could not keep the rows outside it."""
    if not isinstance(perimeter, DatePerimeter):
        if extra := sorted(perimeter.model_fields_set & {"chunksize", "rest"}):
            raise ConfigError(
                f"a perimeter filters and does not split, so it takes no `{extra[0]}`. Remove it.",
                f"{setting}.{extra[0]}",
            )
        if mode.accumulates:
            raise ConfigError(
                f"`{mode.type}` replaces whole windows, which would delete the rows of other "
                "values. Use a perimeter of dates, or filter with the source's `where`.",
                setting,
            )
    elif mode.accumulates and perimeter.column not in (None, mode.date_column):
        raise ConfigError(
            f"`{mode.type}` replaces whole windows of {mode.date_column}, which would delete rows "
            f"outside a perimeter on {perimeter.column}. Remove the perimeter's `column`.",
            f"{setting}.column",
        )
    elif not (perimeter.column or mode.type == "workflow_dates"):
        raise ConfigError(
            "this perimeter needs a `column`: the date that it applies to. Add one.", setting
        )
