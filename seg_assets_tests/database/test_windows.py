"""Date windows accumulate: a run replaces those in its perimeter and keeps all the others."""

from datetime import datetime
from decimal import Decimal

import pytest

from seg_assets.commands.drop import drop_dates
from seg_assets.commands.status import status
from seg_assets.core.errors import LoadError
from seg_assets_tests.database.scenes import (
    DAYS,
    RECENT,
    day,
    days_in,
    failing,
    fill,
    keys,
    loaded,
    only,
    plain,
)

pytestmark = pytest.mark.usefixtures("on_the_tenth")


def test_one_day_touches_no_other(database, sandbox):
    fill(database)
    sandbox.define(database, DAYS).run()
    files, then = set(sandbox.delta().file_uris()), loaded(sandbox)
    database.execute("update t set n = -1")

    assert keys(sandbox.run(**only(3))) == ["2024-01-03"]

    assert len(files - set(sandbox.delta().file_uris())) == 1
    assert loaded(sandbox) == [(i, kind, -1 if i % 10 == 2 else n) for i, kind, n in then]


def test_an_absolute_perimeter_takes_both_its_days_and_keeps_the_rest(database, sandbox):
    fill(database)
    sandbox.define(database, DAYS, perimeter={"dateMin": day(2), "dateMax": day(3)}).run()
    assert days_in(sandbox) == [2, 3]

    database.execute("delete from t where day <= '2024-01-03'")
    sandbox.define(database, DAYS, perimeter={"dateMin": day(3), "dateMax": day(5)}).run()
    assert days_in(sandbox) == [2, 4, 5]


def test_a_relative_perimeter_fills_what_an_outage_left(database, sandbox, clock):
    fill(database)
    sandbox.define(database, DAYS, perimeter=RECENT)
    clock("2024-01-03 23:59")
    sandbox.run()
    database.execute("insert into t values (40, '2024-01-03', 'late', 0)")
    clock("2024-01-08 02:00")

    report = sandbox.run()

    assert keys(report) == [str(day(n)) for n in range(3, 9)]
    assert loaded(sandbox) == plain(database, "select id, kind, n from t where day < '2024-01-09'")
    assert [s.key for s in sandbox.plan().segments] == ["2024-01-07", "2024-01-08"]


def test_a_failed_window_is_tried_again_after_it_left_the_perimeter(
    sqlite, sandbox, clock, monkeypatch
):
    fill(sqlite)
    sandbox.define(sqlite, DAYS, perimeter=RECENT).run()
    sqlite.execute("update t set n = -1 where day in ('2024-01-02', '2024-01-03')")
    clock("2024-01-10 13:00")
    with monkeypatch.context() as patch:
        failing(patch, LoadError("broken"), lambda keys: "2024-01-02" in keys)
        assert sandbox.attempt(**only(2, 3)).error
    clock("2024-01-10 14:00")

    assert [s.key for s in sandbox.plan(failed=True).segments] == ["2024-01-02", "2024-01-03"]
    assert keys(sandbox.run()) == ["2024-01-02"]
    assert keys(sandbox.run(**only(3))) == []
    assert loaded(sandbox) == plain(sqlite)


def test_picked_windows_wait_and_merge_into_one_instant(database, sandbox):
    fill(database)
    sandbox.define(database, DAYS)
    for number in (1, 2, 3):
        report = sandbox.run(picked={"t": [str(day(number))]}, stage_only=frozenset("t"))
        assert (report.published, keys(report)) == (False, [str(day(number))])
        database.execute(f"update t set day = '2024-01-02' where id = {number}0")
    assert status(sandbox.project)[0].picked_at

    report = sandbox.run(waiting_only=True)

    assert (keys(report), keys(report, "unchanged")) == (
        ["2024-01-01", "2024-01-02"],
        [str(day(3))],
    )
    assert loaded(sandbox) == plain(database, "select id, kind, n from t where day < '2024-01-04'")
    assert status(sandbox.project)[0].picked_at is None
    assert not sandbox.run(waiting_only=True).changed


def test_a_row_whose_date_changed_is_there_once(database, sandbox, clock):
    fill(database)
    sandbox.define(database, DAYS, perimeter=RECENT, primary_key="id").run()
    database.execute("update t set day = '2024-01-10', n = -1 where id = 0")
    clock("2024-01-10 13:00")

    sandbox.run()
    assert loaded(sandbox) == plain(database)
    assert sandbox.verify().ok

    database.execute("update t set day = '2024-01-01', n = -2 where id = 0")
    sandbox.run(**only(1))
    assert loaded(sandbox) == plain(database)


def test_of_rows_with_one_key_the_later_day_wins_and_stays(sqlite, sandbox):
    fill(sqlite, rows=10)
    sandbox.define(sqlite, DAYS, primary_key="kind").run()

    assert sandbox.rows("id") == [(6,), (7,), (8,), (9,)]
    assert not sandbox.run().changed
    assert sandbox.verify().ok


def test_a_key_that_repeats_within_a_window_is_refused(sqlite, sandbox):
    fill(sqlite)

    report = sandbox.define(sqlite, DAYS, primary_key="kind").attempt()

    assert report.misconfigured
    assert "several rows with kind" in report.error


@pytest.mark.parametrize(
    "change",
    [
        {"granularity": "week"},
        {"granularity": "hour"},
        {"column": "DATE(at)"},
        {"timezone": "Asia/Tokyo"},
        {"start": "2024-01-05", "granularity": "week"},
    ],
    ids=lambda change: "-".join(change.values()),
)
def test_a_new_cut_keeps_the_rows_that_the_source_has_purged(database, sandbox, change):
    kind = {"postgres": "timestamptz", "mariadb": "timestamp", "sqlite": "timestamp"}
    database.execute(f"create table t (id integer, at {kind[database.engine]})")
    database.insert("t", [(n, datetime(2024, 1, 1 + n // 2, n % 2 * 18)) for n in range(19)])
    mode = DAYS | {"column": "at"}
    sandbox.define(database, mode, perimeter=RECENT).run()
    database.execute("delete from t where at < '2024-01-07'")
    top = {"timezone": change.get("timezone", "UTC")}
    mode |= {name: value for name, value in change.items() if name != "timezone"}
    sandbox.define(database, mode, perimeter=RECENT, top=top)

    for _ in range(2):
        sandbox.run()
        assert sandbox.rows("id") == [(n,) for n in range(19)]


def test_a_new_cut_hides_no_hole(sqlite, sandbox, clock):
    fill(sqlite)
    clock("2024-01-20 12:00")
    sandbox.define(sqlite, DAYS).run(**only(1, 3))
    sandbox.define(sqlite, DAYS | {"granularity": "week"}, perimeter=RECENT)
    sandbox.run(**only(20))

    sandbox.run()

    assert loaded(sandbox) == plain(sqlite)


def test_a_later_start_keeps_the_earlier_rows(sqlite, sandbox):
    fill(sqlite)
    sandbox.define(sqlite, DAYS).run()
    for mode in ({"start": day(8)}, {"start": day(8), "granularity": "week"}, {}):
        sandbox.define(sqlite, DAYS | mode).run()
        assert loaded(sandbox) == plain(sqlite)


def test_rows_of_a_full_load_are_no_hole_and_days_that_it_left_out_are(database, sandbox):
    fill(database)
    sandbox.define(database, {"type": "range", "column": "day", "lower": "2024-01-03"}).run()
    then = plain(database)
    database.execute("delete from t where day between '2024-01-03' and '2024-01-06'")
    sandbox.define(database, DAYS | {"start": day(5)}, perimeter=RECENT).run()

    report = sandbox.define(database, DAYS, perimeter=RECENT).run()

    assert (keys(report), loaded(sandbox)) == (["2024-01-01", "2024-01-02"], then)


def test_kept_windows_follow_the_columns(database, sandbox):
    fill(database, rows=10)
    sandbox.define(database, DAYS, perimeter=RECENT).run()
    database.execute("delete from t where id < 8", "alter table t add column x integer default 7")

    sandbox.run()
    assert sandbox.rows("id", "x") == [(n, 7 if n >= 8 else None) for n in range(10)]

    database.execute("alter table t drop column kind")
    sandbox.run()
    assert sandbox.rows("id", "kind")[7:] == [(7, "d"), (8, None), (9, None)]

    sandbox.define(database, DAYS, perimeter=RECENT, types={"n": "decimal(12,2)"}).run()
    assert sandbox.table().schema.field("n").type.scale == 2
    assert sandbox.rows("n") == [(Decimal(n),) for n in range(10)]


def test_kept_rows_that_do_not_fit_a_new_type_stop_the_merge(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres, DAYS, perimeter=RECENT).run()
    then = loaded(sandbox)
    postgres.execute("alter table t alter kind type integer using 1")

    assert "column kind holds" in sandbox.attempt().error
    assert loaded(sandbox) == then

    sandbox.define(postgres, DAYS, perimeter=RECENT, types={"kind": "text"}).run()
    assert sandbox.rows("id", "kind")[7:9] == [(7, "d"), (8, "1")]


def test_a_purged_source_narrows_no_column(sqlite, sandbox):
    fill(sqlite)
    sqlite.execute("update t set n = 'none' where id = 1")
    sandbox.define(sqlite, DAYS, perimeter=RECENT).run()
    sqlite.execute("delete from t where id = 1")

    sandbox.run()

    assert sandbox.rows("id", "n")[:2] == [(0, "0"), (1, "none")]


def test_a_key_that_gains_a_time_of_day_keeps_its_windows(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres, DAYS, perimeter=RECENT).run()
    postgres.execute("alter table t alter day type timestamp")

    assert sandbox.run().count("read") == 2
    assert sandbox.verify().ok
    assert drop_dates(sandbox.project, "t", day(5), day(5)) == 4


@pytest.mark.parametrize("way_out", ["declare", "read"])
@pytest.mark.parametrize("kinds", [("timestamp", "timestamptz"), ("timestamptz", "timestamp")])
def test_the_zone_of_kept_times_is_never_guessed(postgres, sandbox, kinds, way_out):
    fill(postgres)
    postgres.execute(f"alter table t alter day type {kinds[0]}", "delete from t where id % 10 = 0")
    settings = {"perimeter": RECENT, "top": {"timezone": "America/Chicago"}}
    sandbox.define(postgres, DAYS, **settings).run()
    postgres.execute(f"alter table t alter day type {kinds[1]}")
    assert "in a time zone that is not known" in sandbox.attempt().error

    if way_out == "declare":
        sandbox.define(postgres, DAYS, types={"day": kinds[1]}, **settings).run()
    else:
        sandbox.run(first_day=day(1))
    sandbox.run(**only(3))

    assert sandbox.rows("id", "day") == plain(postgres, "select id, day from t")


def test_a_new_zone_forgets_no_earlier_day(sqlite, sandbox, clock):
    fill(sqlite)
    mode = {"type": "workflow_dates", "column": "day"}
    clock("2024-01-03 12:00")
    sandbox.define(sqlite, mode, perimeter=RECENT).run()
    clock("2024-01-10 12:00")

    sandbox.define(sqlite, mode, perimeter=RECENT, top={"timezone": "Asia/Tokyo"}).run()

    assert days_in(sandbox) == list(range(2, 11))


def test_a_daily_sum_equals_the_whole_query(database, sandbox):
    fill(database)
    query = "select day as aggr_date, sum(n) as total from t group by day"
    sandbox.define(database, DAYS | {"column": "aggr_date"}, source={"query": query}).run()
    database.execute("update t set n = 0 where id = 14")

    assert keys(sandbox.run()) == ["2024-01-05"]
    assert sandbox.rows("total") == plain(database, f"select total from ({query}) q")
