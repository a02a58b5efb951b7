"""Refuse options that a table cannot take. That is the request's fault, and not the table's."""

from datetime import UTC, date, datetime

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.windows import Calendar
from seg_assets.modes.bounds import Parameter
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.pipeline.options import RunOptions

_BOUNDS = ("lower", "upper")


def check_days(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise ConfigError(f"--from {first} is after --to {last}. Swap them.")


def check_days_fit(project: Project, name: str, options: RunOptions) -> None:
    """Refuse days that the table cannot have. Neither its source nor the lake is opened."""
    first, last, latest = options.first_day, options.last_day, _latest_day(project, name)
    if first and first > latest:
        raise _in_the_future(f"--from {first} is in the future", latest)
    mode = project.tables[name].segmentation if name in project.tables else None
    if not (isinstance(mode, WorkflowDates) and mode.active):
        return
    calendar = Calendar(mode.granularity, project.timezone)
    # A window stays once it is there, even with no rows.
    if last and last > latest and calendar.floor(last) > latest:
        raise _in_the_future(f"--to {last} is in the future", latest)
    if first and mode.start is None:
        mode.check_span(first, latest)
    elif first and mode.start and first < (start := calendar.floor(mode.start)):
        raise ConfigError(
            f"--from {first} is before the first window, {start}. Move `start` back, or choose a "
            "later day.",
            "segmentation.start",
        )


def refuses_option(project: Project, name: str, options: RunOptions, error: SegAssetsError) -> bool:
    """Whether the error is in days or a bound that the run gave, and the column cannot take."""
    if not (isinstance(error, ConfigError) and name in project.tables):
        return False
    table = project.tables[name]
    if error.setting == "perimeter":
        return options.has_dates and table.perimeter is None
    bounds = (getattr(table.segmentation, end, None) for end in _BOUNDS)
    return error.setting.removeprefix("segmentation.") in _BOUNDS and any(
        isinstance(bound, Parameter) and bound.parameter in options.parameters for bound in bounds
    )


def _latest_day(project: Project, name: str) -> date:
    """Today, unless the perimeter of the table, or of one that it is computed from, ends later."""
    today = datetime.now(UTC).astimezone(project.timezone).date()
    if name not in project.tables:
        return max([today, *(_latest_day(project, other) for other in project.upstream(name))])
    perimeter = project.tables[name].perimeter
    days = perimeter.dates(today) if isinstance(perimeter, DatePerimeter) else ()
    return max([today, *filter(None, days)])


def _in_the_future(cause: str, latest: date) -> ConfigError:
    return ConfigError(
        f"{cause}. Choose a day up to {latest}. A table with later rows needs a `perimeter` that "
        "reaches them."
    )
