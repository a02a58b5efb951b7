"""Check a table's `schedule` without importing Dagster.

Dagster parses schedules with a copy of croniter, so this accepts every schedule that it does.
"""

from contextlib import suppress

from croniter import croniter

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.core.settings import expand

_FIELDS = 5  # croniter also takes seconds and years, and Dagster does not


def schedule_of(project: Project, name: str) -> str | None:
    """The schedule of a table or a database. A variable that is empty or not set gives none."""
    with suppress(ConfigError):
        return _schedule(project, name)
    return None


def check_schedule(project: Project, name: str) -> None:
    try:
        schedule = _schedule(project, name)
    except ConfigError as error:
        raise ConfigError(f"{_place(project, name)}: {error}", "schedule") from None
    if schedule is None:
        return
    if not croniter.is_valid(schedule) or len(croniter.expand(schedule)[0]) != _FIELDS:
        raise bad_schedule(project, name)


def bad_schedule(project: Project, name: str) -> ConfigError:
    return ConfigError(
        f"{_place(project, name)}: {_schedule(project, name)!r} is not a cron "
        'schedule. Write minute, hour, day, month and weekday: "0 2 * * *" is every day at 02:00.',
        "schedule",
    )


def _schedule(project: Project, name: str) -> str | None:
    written = (project.databases.get(name) or project.names[name]).schedule
    return written and (expand(written, project.environment).strip() or None)


def _place(project: Project, name: str) -> str:
    return project.place(name, "defaults.schedule" if name in project.databases else "schedule")
