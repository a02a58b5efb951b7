"""Check a table's `schedule` without importing Dagster.

Dagster parses schedules with a copy of croniter, so this accepts every schedule that it does.
"""

from croniter import croniter

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError

_FIELDS = 5  # croniter also takes seconds and years, and Dagster does not


def check_schedule(project: Project, name: str) -> None:
    schedule = _schedule(project, name) or ""
    if not croniter.is_valid(schedule) or len(croniter.expand(schedule)[0]) != _FIELDS:
        raise bad_schedule(project, name)


def bad_schedule(project: Project, name: str) -> ConfigError:
    setting = "defaults.schedule" if name in project.databases else "schedule"
    return ConfigError(
        f"{project.place(name, setting)}: {_schedule(project, name)!r} is not a cron "
        'schedule. Write minute, hour, day, month and weekday: "0 2 * * *" is every day at 02:00.',
        "schedule",
    )


def _schedule(project: Project, name: str) -> str | None:
    return (project.databases.get(name) or project.names[name]).schedule
