"""The main job on every engine and in every mode: load, keep what is unchanged, follow changes."""

from datetime import date, timedelta

import pytest

from seg_assets_tests.projects import in_order

MODES = {
    "auto": {"type": "auto"},
    "whole": {"active": False},
    "lines": {"type": "lines", "chunksize": 40},
    "numbers": {"type": "range", "column": "id", "partitions": 4},
    "balanced": {"type": "range", "column": "day", "partitions": 3, "balance": "rows"},
    "quarters": {"type": "range", "column": "day"},
    "manual": {"type": "manual", "filters": ["id < 10", "id >= 10 and id < 50"], "rest": "load"},
    "dates": {
        "type": "workflow_dates",
        "column": "day",
        "start": "2024-01-01",
        "granularity": "month",
    },
    "values": {"type": "predefined_set", "column": "kind", "values": ["a", "b"], "rest": "load"},
    "attributes": {"type": "dwh_attributes", "column": "kind", "object": "t", "attribute": "kind"},
}


@pytest.mark.parametrize(
    ("mode", "workers"), [*((m, None) for m in MODES), ("lines", 2), ("dates", 2), ("manual", 2)]
)
def test_a_table_follows_its_source(database, sandbox, mode, workers):
    database.execute("create table t (id integer primary key, day date, kind varchar(9))")
    first = date(2024, 1, 1)
    database.insert("t", [(n, first + timedelta(n * 2), "abc"[n % 3]) for n in range(120)])
    sandbox.define(database, MODES[mode])

    def source():
        return in_order(database.rows("select id, kind from t"))

    loaded = sandbox.run(workers=workers)
    assert (loaded.rows, loaded.count("unchanged")) == (120, 0)
    assert sandbox.rows("id", "kind") == source()

    again = sandbox.run(workers=workers)
    assert (again.count("read"), again.changed, again.version) == (0, False, loaded.version)

    database.execute("update t set day = '2024-08-26' where id = 118")
    assert not sandbox.verify().ok
    assert sandbox.run(workers=workers).count("read") == 1
    assert (118, date(2024, 8, 26)) in sandbox.rows("id", "day")

    database.execute("delete from t where id in (3, 70)")
    sandbox.run(workers=workers)
    assert sandbox.rows("id", "kind") == source()
    assert sandbox.verify().ok


def test_a_plan_tells_of_rows_before_the_first_window(database, sandbox):
    database.execute("create table t (id integer, day date)")
    database.insert("t", [(1, date(2020, 1, 1)), (2, date(2023, 12, 31)), (3, date(2024, 1, 1))])

    warnings = sandbox.define(database, MODES["dates"]).plan().warnings

    assert any(warning.startswith("2 rows are before `start`") for warning in warnings)


def test_a_plan_tells_that_a_primary_key_leaves_a_full_load_alone(sqlite, sandbox):
    sqlite.execute("create table t (id integer)")

    [warning] = sandbox.define(sqlite, primary_key="id").plan().warnings

    assert "`primary_key` removes no row" in warning


@pytest.mark.parametrize(
    ("columns", "advice"), [("id, day", "a list: [id, day]"), (["u.id"], "Add a `join`")]
)
def test_a_column_that_is_misnamed_gets_the_way_out(sqlite, sandbox, columns, advice):
    sqlite.execute("create table t (id integer, day date)")

    assert advice in sandbox.define(sqlite, source={"columns": columns}).attempt().error
