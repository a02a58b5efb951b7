"""`range` and `time_filter`."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from seg_assets_tests.modes.tables import fill, filled, ids, sizes

RANGE = {"type": "range", "column": "k"}
MONTHS = [date(2024, month, 1) for month in range(1, 13)]


@pytest.mark.parametrize(
    ("keys", "settings", "expected"),
    [
        ([1, 2, None], {"partitions": 2}, [1, 1, 1]),
        (range(21), {"partitions": 2, "lower": 0, "upper": 20}, [10, 11, 0]),
        (range(21), {"partitions": 2, "lower": "4.5", "upper": "8.5"}, [2, 2, 0]),
        (range(2**62 - 1, 2**62 + 99), {"partitions": 4}, [25, 25, 25, 25, 0]),
        ([-(2**63), 2**63 - 1], {"partitions": 2}, [1, 1, 0]),
        ([*range(99), 10**12], {"partitions": 4, "balance": "rows"}, [25, 25, 25, 25, 0]),
        ([7], {"partitions": 5}, [1, 0]),
        ([7, 7, 8], {"partitions": 50}, [2, 1, 0]),
        ([7, 7, 7, 8], {"partitions": 50, "balance": "rows"}, [3, 1, 0]),
        ([], {"partitions": 3}, [0, 0]),
    ],
)
def test_integer_borders(database, sandbox, keys, settings, expected):
    fill(database, "bigint", keys)
    assert list(sizes(sandbox.define(database, RANGE | settings).run()).values()) == expected
    assert sandbox.table().column_names == ["id", "k"]


def test_unsigned_keys_are_exact(mariadb, sandbox):
    fill(mariadb, "bigint unsigned", [1, 2**63, 2**64 - 2, 2**64 - 1])
    sandbox.define(mariadb, RANGE | {"partitions": 3, "upper": 2**64 - 2}).run()
    assert sandbox.rows("k") == [(1,), (2**63,), (2**64 - 2,)]


def test_decimal_bounds_are_inclusive(database, sandbox):
    fill(database, "decimal(6,2)", [Decimal(n) / 10 for n in range(10)])
    sandbox.define(database, RANGE | {"lower": "0.1", "upper": "0.7", "partitions": 3}).run()
    assert ids(sandbox) == [1, 2, 3, 4, 5, 6, 7]


def test_a_date_as_upper_bound_takes_in_its_whole_day(database, sandbox):
    day, tick = datetime(2024, 3, 31), timedelta(microseconds=1)
    end = day + timedelta(1)
    fill(database, "timestamp", [day - tick, day, day.replace(hour=12), end - tick, end])
    sandbox.define(database, RANGE | {"lower": "2024-03-31", "upper": "2024-03-31"}).run()
    assert ids(sandbox) == [1, 2, 3]
    sandbox.define(database, RANGE | {"upper": "2024-03-31 12:00", "partitions": 3}).run()
    assert ids(sandbox) == [0, 1, 2]


def test_quarters_are_calendar_quarters(database, sandbox):
    fill(database, "date", [*MONTHS, None])
    report = sandbox.define(database, RANGE | {"lower": "2024-02-01"}).run()
    assert sizes(report) == {"2024-Q1": 2, "2024-Q2": 3, "2024-Q3": 3, "2024-Q4": 3, "(null)": 1}
    report = sandbox.define(database, RANGE | {"lower": "2024-03-01"}).run()
    assert [s.key for s in report.segments if s.outcome == "read"] == ["2024-Q1"]


@pytest.mark.parametrize(
    ("bounds", "parameters", "expected"),
    [
        ({"lower": "now-30d", "upper": "now"}, {}, [1, 2]),
        ({"lower": "NOW() - 1y"}, {}, [0, 1, 2, 3]),
        ({"upper": "now-2w"}, {}, [0]),
        ({"lower": {"parameter": "start"}}, {}, [1, 2, 3]),
        ({"lower": {"parameter": "start"}}, {"start": "now-5d"}, [2, 3]),
        ({"upper": {"query": "select max(k) from t where id < 2;"}}, {}, [0, 1]),
    ],
)
def test_every_kind_of_bound(database, sandbox, bounds, parameters, expected):
    now = datetime.now(UTC).replace(tzinfo=None)
    fill(database, "timestamp", [now + timedelta(days) for days in (-100, -10, -1, 10)])
    top = {"parameters": {"start": (now - timedelta(20)).date()}}
    sandbox.define(database, RANGE | bounds, top=top).run(parameters=parameters)
    assert ids(sandbox) == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lower": "2025-01-01", "upper": "2024-01-01"}, "above the upper bound"),
        ({"lower": "01.02.2024"}, "Write it as 2024-12-31"),
        ({"lower": "now-3"}, "Write now-365d"),
        ({"lower": "now-99999y"}, "outside the calendar"),
        ({"lower": {"parameter": "begin"}}, "--param begin=VALUE"),
        ({"lower": {"query": "select k from t"}}, "more than one value"),
        ({"lower": {"query": "select max(k) from t where id < 0"}}, "COALESCE"),
        ({"partitions": 10**12}, "the limit is 100,000"),
    ],
)
def test_a_bad_bound_is_refused(sqlite, sandbox, settings, words):
    fill(sqlite, "date", MONTHS)
    report = sandbox.define(sqlite, RANGE | settings).attempt()
    assert report.misconfigured
    assert words in report.error


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Chicago"])
def test_bounds_at_the_ends_of_the_calendar(postgres, sandbox, zone):
    fill(postgres, "timestamptz", MONTHS)
    mode = RANGE | {"lower": "0001-01-01", "upper": "9999-12-31 23:59:59", "partitions": 3}
    assert sandbox.define(postgres, mode, top={"timezone": zone}).run().rows == 12


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("k >= '2024-03-01' and k < '2024-07-01'", {"2024-Q1": 1, "2024-Q2": 3}),
        ("id > 1 and k between '2024-01-01' and '2024-04-01'", {"2024-Q1": 1, "2024-Q2": 1}),
        ("'2024-11-01' < k or k is null", {"2024-Q4": 1, "(null)": 1}),
        ("t.k >= (select max(k) from t) and k <= current_date", {"2024-Q4": 1}),
    ],
)
def test_time_filter_takes_its_range_from_the_filter(database, sandbox, where, expected):
    fill(database, "date", [*MONTHS, None])
    report = sandbox.define(database, "time_filter", source={"where": where}).run()
    assert filled(report) == expected
    assert ("(null)" in sizes(report)) == ("(null)" in expected)


def test_time_filter_leaves_a_bound_that_it_cannot_read_to_the_source(postgres, sandbox):
    fill(postgres, "date", MONTHS)
    where = "k >= 'Nov 1 2024' and k < 'infinity'"
    assert sizes(sandbox.define(postgres, "time_filter", source={"where": where}).run()) == {
        "2024-Q4": 2
    }


def test_time_filter_finds_the_date_among_other_text_columns(database, sandbox):
    database.execute(
        "create table t (company char(4), day char(8))",
        "insert into t values ('1000', '20240101'), ('1000', '20240701'), ('0001', '20240701')",
    )
    source = {"where": "company >= '1000' and day >= '20240101'", "date_format": "YYYYMMDD"}
    report = sandbox.define(database, "time_filter", source=source).run()
    assert filled(report) == {"2024-Q1": 1, "2024-Q3": 1}


def test_time_filter_needs_a_filter(sqlite, sandbox):
    fill(sqlite, "date", MONTHS)
    assert "use `type: range`" in sandbox.define(sqlite, "time_filter").attempt().error
