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
