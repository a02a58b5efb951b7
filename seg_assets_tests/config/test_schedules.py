"""The command line judges a schedule as Dagster does."""

import dagster as dg
import pytest

from seg_assets import ConfigError, models
from seg_assets.config.schedules import check_schedule

VALID = [
    "0 2 * * *",
    "@daily",
    "*/20 * * * 7",
    "0 0 L * ?",
    "0 22-2 * nov-feb FRI-MON",
    "0 9 * * 1#2",
]
INVALID = ["@reboot", "a b c d e", "0 0 0 * *", "*/0 * * * *", "0 24 * * *", "0 0 2 * * *", "daily"]


def check(schedule):
    table = {"source": {"path": "inbox"}, "schedule": schedule}
    check_schedule(models.Project(tables={"t": table}), "t")


def in_dagster(schedule):
    return dg.ScheduleDefinition(name="s", job_name="j", cron_schedule=schedule)


@pytest.mark.parametrize("schedule", VALID)
def test_what_dagster_accepts_is_accepted(schedule):
    check(schedule)

    assert in_dagster(schedule).cron_schedule == schedule


@pytest.mark.parametrize("schedule", INVALID)
def test_what_dagster_refuses_is_refused(schedule):
    with pytest.raises(ConfigError, match="is not a cron schedule"):
        check(schedule)
    with pytest.raises(dg.DagsterInvalidDefinitionError):
        in_dagster(schedule)
