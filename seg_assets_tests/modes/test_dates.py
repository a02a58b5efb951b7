"""`workflow_dates`."""

from datetime import UTC, date, datetime, timedelta

import pytest

from seg_assets_tests.modes.tables import fill, filled, sizes

DATES = {"type": "workflow_dates", "column": "k"}
PARIS = {"timezone": "Europe/Paris"}


def days(first, last=None):
    return {"dateMin": first, "dateMax": last or first}


@pytest.mark.parametrize("column", ["k", "DATE(k)"])
@pytest.mark.parametrize(
    ("granularity", "expected"),
    [
        ("day", {"2024-02-29": 3, "2024-03-01": 1, "2024-03-04": 1}),
        ("week", {"2024-02-26": 4, "2024-03-04": 1}),
        ("month", {"2024-02-01": 3, "2024-03-01": 2}),
    ],
)
def test_a_row_is_in_the_window_of_its_day(database, sandbox, column, granularity, expected):
    leap = datetime(2024, 2, 29)
    last = leap.replace(hour=23, minute=59, second=59, microsecond=999_999)
    times = [leap, leap.replace(hour=12), last, datetime(2024, 3, 1), datetime(2024, 3, 4), None]
    fill(database, "timestamp", times)
    mode = DATES | {"column": column, "granularity": granularity, "chunksize": 2}
    report = sandbox.define(database, mode, perimeter=days("2024-02-29", "2024-03-04")).run()
    assert (filled(report), report.left_out) == (expected, 1)


@pytest.mark.parametrize(("day", "hours"), [(date(2024, 10, 27), 25), (date(2024, 3, 31), 23)])
def test_a_day_on_which_clocks_change_has_its_own_number_of_hours(database, sandbox, day, hours):
    start = datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(hours=6)
    moments = [start + timedelta(minutes=30 * n) for n in range(72)]
    if database.engine == "mariadb":
        database.execute(
            "create table t (k timestamp)",
            "set time_zone = '+00:00'",
            *(f"insert into t values ('{moment:%F %T}')" for moment in moments),
        )
    else:
        fill(database, "timestamptz", moments)
    mode = DATES | {"granularity": "hour"}
    report = sandbox.define(database, mode, perimeter=days(day), top=PARIS).run()
    assert list(sizes(report).values()) == [2] * hours


@pytest.mark.parametrize(
    ("zone", "day", "granularity"),
    [
        ("Europe/Paris", date(2024, 10, 27), "hour"),
        ("Europe/Paris", date(2024, 3, 31), "hour"),
        ("America/Santiago", date(2024, 9, 8), "day"),  # has no midnight
        ("America/Santiago", date(2024, 9, 8), "hour"),
        ("America/Santiago", date(2024, 4, 6), "hour"),
    ],
)
def test_wall_clock_times_stay_in_their_day(sqlite, sandbox, zone, day, granularity):
    start = datetime(day.year, day.month, day.day)
    fill(sqlite, "timestamp", [start + timedelta(minutes=30 * n) for n in range(-6, 54)])
    mode = DATES | {"granularity": granularity}
    sandbox.define(sqlite, mode, perimeter=days(day), top={"timezone": zone}).run()
    assert sandbox.rows("id") == [(n,) for n in range(6, 54)]


def test_with_no_perimeter_dates_run_from_start_through_today(database, sandbox):
    today = datetime.now(UTC).date()
    fill(database, "date", [today + timedelta(n) for n in (-3, -2, 0, 2)])
    sandbox.define(database, DATES | {"start": today - timedelta(2)}).run()
    assert sandbox.rows("id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        ("date", {}, "Add `start"),
        ("date", {"start": "2024-01-01", "granularity": "hour"}, "no time of day"),
        ("timestamp", {"start": "1900-01-01", "granularity": "hour"}, "`granularity: day`"),
        ("date", {"start": "9999-12-31"}, "the calendar's end"),
        ("timestamp", {"start": "0001-01-01"}, "`granularity: month`"),
    ],
)
def test_windows_that_cannot_be_made_are_refused(sqlite, sandbox, kind, settings, words):
    fill(sqlite, kind, [date(2024, 1, 1)])
    report = sandbox.define(sqlite, DATES | settings).attempt()
    assert report.misconfigured
    assert words in report.error
