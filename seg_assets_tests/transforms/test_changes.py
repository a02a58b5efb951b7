"""Only what changed is recomputed, and the result is that of the whole tables."""

from datetime import date

import pytest

from seg_assets_tests.transforms.shop import BY_ID, BY_KEY, BY_TIME, MONTHLY, Shop, computed

JANUARY, FEBRUARY, MARCH = "2024-01-01", "2024-02-01", "2024-03-01"


def test_a_mapping_recomputes_changed_segments_and_the_same_output_stops_there(shop):
    shop.define(m="select id, x > 0 as good from t", n="select count(*) as n from m where good")
    shop.run()

    assert shop.run() == {"m": [], "n": []}
    assert shop.run("update t set x = 9 where id = 1") == {"m": ["a"], "n": []}
    assert not shop.reports["m"].changed
    assert shop.run("update t set x = -9 where id = 2") == {"m": ["b"], "n": ["all"]}
    shop.check()


@pytest.mark.parametrize("cut", [BY_KEY, BY_ID, BY_TIME])
def test_granules_that_rows_left_or_entered_are_recomputed(shop, cut):
    shop.define(cut, m=MONTHLY).run()

    assert shop.run("update t set ts = '2024-02-02' where id = 1") == {"m": [JANUARY, FEBRUARY]}
    assert shop.run("delete from t where id = 5") == {"m": []}
    assert MARCH not in [segment.key for segment in shop.reports["m"].segments]
    assert len(shop.run("update t set x = 0 where ts is null")["m"]) == 1
    shop.check()


def test_a_granule_is_kept_when_its_rows_are_cut_anew(shop):
    shop.define(BY_KEY, m=MONTHLY).run()

    assert shop.run("update t set k = iif(k = 'a', 'b', 'a') where id = 3") == {"m": []}
    assert shop.define(BY_TIME, m=MONTHLY).run() == {"m": []}
    shop.check()


def test_a_change_of_sql_or_of_used_columns_recomputes_everything(shop):
    joined = "select * from t left join l using (k)"
    everything = shop.define(j=joined, m=MONTHLY).run()

    shop.define(j=joined, m=MONTHLY.replace("sum", "max"))
    assert shop.run() == {"j": [], "m": everything["m"]}
    assert shop.run("alter table t add column y int default 7") == {"j": everything["j"], "m": []}
    shop.check()


def test_a_wide_number_that_goes_from_zero_to_minus_one_is_a_change(shop):
    shop.define(wide="select ts, (x - 1)::hugeint as x from t", m=MONTHLY.replace(" t ", " wide "))
    shop.run()

    assert shop.run("update t set x = 0 where id = 1")["m"] == [JANUARY]
    shop.check()


def test_a_zero_that_changes_its_sign_is_a_change(shop):
    signs = "select ts::date as day, max(y::text) as y from zeros group by 1"
    shop.define(zeros="select ts, x * 0::double as y from t", m=signs).run()

    assert shop.run("update t set x = -1 where id = 1")["m"] == ["2024-01-05"]
    shop.check()


def test_windows_subqueries_and_self_joins_see_the_whole_table(shop):
    shop.define(
        BY_TIME,
        lagged="select id, lag(x) over (partition by k order by id) as before from t",
        folded="select (select sum(t.x)) as total from t",
        unique_keys="with c as (select distinct k from t) select * from c",
        first_two="select * from (select id from t order by id limit 2)",
        pairs="select a.id, b.id as other from t a join t b using (k)",
        wide="pivot (select k, x from t) on k using sum(x)",
    ).run()
    shop.run("update t set ts = '2024-09-01', k = 'c' where id = 1")

    shop.check()


def test_a_granule_that_is_not_in_the_result_is_still_a_partition(sandbox, sqlite):
    rows = [(n, f"2024-01-{n % 9 + 1:02}" if n else None, "ab"[n % 2], n) for n in range(30)]
    shop = Shop(sandbox, sqlite).fill(rows).define(m="select sum(x) as s from t group by ts::date")

    assert len(shop.run()["m"]) == 10
    shop.check()
    assert shop.run("update t set x = 0 where id = 9") == {"m": [JANUARY]}
    shop.check()


def test_the_time_column_of_an_input_passes_through_a_mapping(shop):
    shop.define(BY_TIME, m="select ts, x from t", n="select ts, sum(x) as s from m group by ts")
    shop.run()

    assert shop.run("update t set x = 0 where id = 1")["n"] == [JANUARY]
    shop.check()


def test_hours_and_days_follow_the_clocks_of_the_project(sandbox, sqlite):
    times = ["2024-10-26 21:59", "2024-10-26 22:00", "2024-10-27 00:30", "2024-10-27 01:30"]
    shop = Shop(sandbox, sqlite).fill(
        [(n, f"{t}:00Z", "ab"[n % 2], n) for n, t in enumerate(times)]
    )
    queries = {
        "days": "select ts::date as g, sum(x) as s from t group by 1",
        "hours": "select date_trunc('hour', ts) as g, sum(x) as s from t group by 1",
        "walls": "select date_trunc('hour', ts::timestamp) as g, sum(x) as s from t group by 1",
    }

    keys = shop.define(zone="Europe/Paris", **queries).run()
    assert keys["days"] == ["2024-10-26", "2024-10-27"]
    assert keys["walls"] == ["2024-10-26 23:00:00", "2024-10-27", "2024-10-27 02:00:00"]
    shop.check()
    assert shop.define(zone="Asia/Kolkata", **queries).run()["days"] == ["2024-10-27"]
    shop.check()


def test_infinite_ancient_and_text_dates_have_granules(shop):
    odd = "case id when 1 then 'infinity' when 2 then '-infinity' when 3 then '0044-03-15 (BC)'"
    dmy = "strftime(ts, '%d%m%Y')"
    shop.define(
        texts=f"select {odd} else ts::date::text end as day, {dmy} as dmy, x from t",
        days="select day::date as ts, x from texts",
        months=MONTHLY.replace(" t ", " days "),
        cast_text="select day::date as day, sum(x) as s from texts group by 1",
        parsed="select strptime(dmy, '%d%m%Y')::date as day, sum(x) as s from texts group by 1",
    )

    assert {"infinity", "-infinity"} < set(shop.run()["months"])
    shop.check()
    assert shop.run("update t set x = 0 where id = 1")["months"] == ["infinity"]
    shop.check()


def test_dates_and_full_recompute_what_they_name(shop):
    text = "select date_trunc('month', strptime(ts::date::text, '%Y-%m-%d')) from t group by 1"
    shop.define(
        m=MONTHLY,
        texts="select ts::date::text as day from t",
        n=text.replace("ts::date::text", "day").replace(" t ", " texts "),
    ).run()
    days = {"first_day": date(2024, 2, 15), "last_day": date(2024, 3, 1)}

    assert computed(shop.sandbox.run("m", **days)) == [FEBRUARY, MARCH]
    assert computed(shop.sandbox.run("n", **days)) == [FEBRUARY, MARCH]
    assert len(computed(shop.sandbox.run("m", full=True))) == 4
    assert not shop.sandbox.run("m", full=True).changed


def test_years_formatted_times_and_buckets_are_granules(shop):
    times = {
        "years": "year(ts)",
        "texts": "strftime(ts, '%m/%Y')",
        "stamps": "strftime(ts, '%Y-%m-%d %H:00:00')",
        "buckets": "time_bucket(interval 2 month, ts)",
        "zoned": "time_bucket('1 month', ts::timestamptz, 'America/New_York')",
    }
    queries = {n: f"select {g} as g, sum(x) as s from t group by 1" for n, g in times.items()}
    shop.define(BY_ID, **queries).run()
    expected = {
        "years": ["2024"],
        "texts": ["03/2024"],
        "stamps": ["2024-03-10"],
        "buckets": [MARCH],
        "zoned": ["2024-03-01 05:00:00+00"],
    }

    assert shop.run("update t set x = 0 where id = 5") == expected
    shop.check()
    for first in (date(2024, 3, 2), date(2024, 3, 10)):
        days = {"first_day": first, "last_day": date(2024, 3, 11)}
        assert {name: computed(shop.sandbox.run(name, **days)) for name in times} == expected


def test_picked_partitions_wait_for_the_merge(shop):
    shop.define(m=MONTHLY)
    shop.sandbox.run("t")

    picked = shop.sandbox.run("m", picked={"m": [MARCH]}, stage_only=frozenset("m"))

    assert (computed(picked), picked.published) == ([MARCH], False)
    assert MARCH not in shop.run()["m"]
    shop.check()


@pytest.mark.parametrize(("sql", "key"), [("select {} from t", "a"), (MONTHLY, JANUARY)])
def test_a_failing_partition_keeps_the_table_and_the_work_of_the_others(shop, sql, key):
    fails = "if(x = 99, error('too much'), x)"
    shop.define(m=sql.replace("(x)", "({})").format(fails)).run()
    before = shop.sandbox.rows(name="m")
    shop.database.execute(
        "update t set x = if(id = 1, 99, 0) where id in (1, 4)".replace("if", "iif")
    )
    shop.sandbox.run("t")

    failed = shop.sandbox.attempt("m")

    assert [s.key for s in failed.segments if s.outcome == "failed"] == [key]
    assert "too much" in failed.error
    assert shop.sandbox.rows(name="m") == before
    assert computed(shop.sandbox.attempt("m", failed=True)) == []
    assert shop.run("update t set x = 98 where id = 1") == {"m": [key]}
    shop.check()


def test_an_empty_result_is_a_table_with_its_columns(shop):
    shop.define(m=MONTHLY, e="select * from t where x > 99", s="select * from e order by x").run()
    shop.check()
    shop.run("delete from t")

    assert shop.sandbox.table("m").shape == (0, 2)
    shop.check()
