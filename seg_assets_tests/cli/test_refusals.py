"""An option that a table cannot take is refused, and leaves no trace in the lake."""

from datetime import date, timedelta

import pytest

from seg_assets_tests.cli.conftest import BY_COUNTRY, BY_DAY, JANUARY

LATER = date.today() + timedelta(400)
WINDOWS = {"segmentation": BY_DAY, "perimeter": JANUARY}
RANGE = {"type": "range", "column": "day", "lower": {"parameter": "start"}, "upper": "2024-12-31"}
QUARTERS = {"segmentation": RANGE}
NUMBERS = {"segmentation": {"type": "range", "column": "id"}}
VALUES = {"segmentation": BY_COUNTRY, "perimeter": JANUARY | {"column": "day"}}
NO_START = {"segmentation": {"type": "workflow_dates", "column": "day", "granularity": "month"}}
TOP = {
    "parameters": {"start": "2024-01-01"},
    "transforms": {
        "m": {"sql": "select date_trunc('month', day) as m, count(*) from t group by 1"}
    },
}


def lake(sandbox):
    return {path: path.read_bytes() for path in sandbox.folder.glob("lake/**/*") if path.is_file()}


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        (
            WINDOWS,
            "t --from 2023-12-31",
            "--from 2023-12-31 is before the first window, 2024-01-01",
        ),
        (WINDOWS, f"t --from {LATER} --to {LATER}", f"--from {LATER} is in the future"),
        (WINDOWS, f"t --from 2024-01-01 --to {LATER}", f"--to {LATER} is in the future"),
        (QUARTERS, f"t --from {LATER}", "is in the future"),
        (QUARTERS, f"m --from {LATER}", "is in the future"),
        (VALUES, f"t --from {LATER}", "is in the future"),
        (NO_START | {"perimeter": JANUARY}, "t --from 0001-01-01", "the calendar's end"),
        (NUMBERS, "t --from 2024-01-01", "needs a date"),
        (QUARTERS, "t --param start=soon", "soon"),
        (QUARTERS, "t --param start=2025-01-01", "is above the upper bound"),
    ],
)
def test_a_refused_option_changes_nothing(cli, orders, sandbox, settings, arguments, message):
    sandbox.define(orders, top=TOP, **settings).run()
    before = lake(sandbox)

    ended = cli("run", *arguments.split())

    assert (ended.status, message in ended.err) == (2, True), ended.err
    assert lake(sandbox) == before


def test_a_perimeter_that_reaches_the_future_admits_its_days(cli, orders, sandbox):
    today = date.today()
    mode = BY_DAY | {"start": today - timedelta(2)}
    sandbox.define(orders, mode, perimeter={"days": {"min": 0, "max": -9}})
    orders.execute(f"update t set day = '{today + timedelta(5)}' where id = 1")

    ended = cli("run", "--from", str(today + timedelta(4)), "--to", str(today + timedelta(6)))

    assert (ended.status, sandbox.rows("id")) == (0, [(1,)])


def test_a_wrong_parameter_in_the_settings_is_the_tables_failure(cli, orders, sandbox):
    sandbox.define(orders, RANGE, top={"parameters": {"start": "soon"}})

    assert cli("run").status == 2
    assert "The last run failed" in cli("status").out
