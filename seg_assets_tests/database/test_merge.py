"""What a merge of a full load keeps, refuses and reports."""

from datetime import date

import pytest

from seg_assets.commands.status import status
from seg_assets.sources.database.session import Session
from seg_assets_tests.database.scenes import KINDS, RANGES, data_files, fill, keys, loaded, plain

BY_DAY = {"type": "range", "column": "day", "partitions": 3}
TWO_DAYS = {"first_day": date(2024, 1, 2), "last_day": date(2024, 1, 3)}


def kinds(*values):
    return {"type": "predefined_set", "column": "kind", "values": values}


def pick(sandbox, *picked, **options):
    return sandbox.attempt(picked={"t": picked}, stage_only=frozenset("t"), **options)


def test_segments_read_at_different_times_merge_into_one_instant(database, sandbox):
    fill(database)
    sandbox.define(database, KINDS)
    pick(sandbox, "a", "c")
    database.execute("update t set kind = 'b' where id = 0")
    pick(sandbox, "b")
    waiting = data_files(sandbox)
    assert status(sandbox.project)[0].rows is None

    assert keys(sandbox.run()) == ["a", "d"]

    assert loaded(sandbox) == plain(database)
    assert len({str(path) for path in waiting} & set(sandbox.delta().file_uris())) == 2


def test_rows_cut_by_position_come_from_one_scan(database, sandbox):
    database.execute("create table u (id integer)", "create view t as select * from u")
    database.insert("u", [(n,) for n in range(10)])
    sandbox.define(database, {"type": "lines", "chunksize": 4})
    assert pick(sandbox, sandbox.plan().keys[1]).loaded_rows == 4
    database.execute("update u set id = id where id = 0")

    sandbox.run()

    assert sandbox.rows() == [(n,) for n in range(10)]


def test_full_applies_to_the_picked_segments(sqlite, sandbox):
    fill(sqlite)
    sandbox.define(sqlite, KINDS).run()

    assert keys(pick(sandbox, "b")) == []
    assert keys(pick(sandbox, "b", full=True)) == ["b"]
    assert keys(sandbox.run(picked={"t": ["c"]}, full=True)) == ["c"]
    assert "no such segment" in pick(sandbox, "z").error


@pytest.mark.parametrize("mode", [None, RANGES, KINDS, {"type": "lines", "chunksize": 7}])
def test_a_perimeter_never_deletes_a_row_outside_it(database, sandbox, mode):
    fill(database)
    sandbox.define(database, mode).run()
    expected = {row[0]: row for row in loaded(sandbox)}
    two_days = {"column": "day", "dateMin": "2024-01-02", "dateMax": "2024-01-03"}
    for perimeter, inside in (
        (kinds("a"), lambda i: i % 4 == 0),
        (kinds("a"), lambda i: i % 4 == 0),
        (two_days, lambda i: i % 10 in (1, 2)),
    ):
        database.execute("update t set n = n + 1", "delete from t where n % 7 = 0")
        expected = {i: row for i, row in expected.items() if not inside(i)}
        expected |= {row[0]: row for row in plain(database) if inside(row[0])}

        sandbox.define(database, mode, perimeter=perimeter).run(allow_shrink=perimeter == two_days)

        assert loaded(sandbox) == sorted(expected.values())
    assert sandbox.verify().ok


def test_dates_narrow_one_run_of_a_full_load(database, sandbox):
    fill(database)
    database.execute("insert into t values (40, null, 'a', 0)")
    sandbox.define(database, BY_DAY).run()
    assert sandbox.verify(**TWO_DAYS).ok
    database.execute("update t set n = -1 where id = 1")
    assert not sandbox.verify(**TWO_DAYS).ok

    assert sandbox.run(**TWO_DAYS).loaded_rows == 8
    assert loaded(sandbox) == plain(database)
    assert sandbox.verify().ok

    database.execute("delete from t where id = 9")
    sandbox.run()
    assert loaded(sandbox) == plain(database)


def test_a_row_that_enters_the_perimeter_is_there_once(database, sandbox):
    fill(database)
    sandbox.define(database, primary_key="id").run()
    database.execute("update t set kind = 'a' where id = 1")

    sandbox.define(database, perimeter=kinds("a"), primary_key="id").run()

    assert loaded(sandbox) == plain(database)


def test_only_the_rows_outside_a_perimeter_have_to_fit_a_new_type(postgres, sandbox):
    fill(postgres)
    postgres.execute("alter table t alter n type text", "update t set n = 'none' where id = 0")
    sandbox.define(postgres).run()
    postgres.execute("alter table t alter n type integer using id")

    assert "column n holds 'none'" in sandbox.define(postgres, perimeter=kinds("b")).attempt().error
    sandbox.define(postgres, perimeter=kinds("a")).run()

    assert loaded(sandbox) == plain(postgres)


def test_a_perimeter_follows_the_collation_of_the_source(mariadb, sandbox):
    fill(mariadb)
    mariadb.execute("update t set kind = 'A' where id = 0")
    sandbox.define(mariadb).run()

    sandbox.define(mariadb, perimeter=kinds("a")).run()

    assert loaded(sandbox) == plain(mariadb)


def test_a_perimeter_on_a_column_that_is_not_loaded_is_refused(sqlite, sandbox):
    fill(sqlite)

    report = sandbox.define(sqlite, source={"columns": ["id"]}, perimeter=kinds("a")).attempt()

    assert "kind is not loaded" in report.error


def test_rest_is_skipped_loaded_or_refused(database, sandbox):
    fill(database)
    database.execute("update t set kind = null where id = 1")

    skipped = sandbox.define(database, kinds("a")).run()
    assert (skipped.rows, skipped.left_out) == (10, 30)
    failed = sandbox.define(database, kinds("a") | {"rest": "fail"}).attempt()
    assert "no segment matches 30 of the rows" in failed.error
    assert sandbox.define(database, kinds("a") | {"rest": "load"}).run().rows == 40


def test_shrinking_and_emptying_wait_for_consent(sqlite, sandbox):
    fill(sqlite)
    sandbox.define(sqlite, KINDS, max_shrink="25%").run()
    sqlite.execute("delete from t where kind = 'a'")
    assert sandbox.run().rows == 30

    sqlite.execute("delete from t where id > 20")
    assert "from 30 to 15 rows, past `max_shrink`" in sandbox.attempt().error
    assert len(loaded(sandbox)) == 30
    consented = sandbox.run(allow_shrink=True)
    assert (consented.rows, consented.count("read")) == (15, 0)

    sqlite.execute("delete from t")
    assert "would empty the table" in sandbox.define(sqlite, KINDS).attempt().error
    sandbox.run(allow_shrink=True)
    assert (sandbox.rows(), sandbox.table().column_names) == ([], ["id", "day", "kind", "n"])


def test_a_table_is_overdue_until_a_run_checks_it(sqlite, sandbox, clock):
    fill(sqlite)
    sandbox.define(sqlite, expect_every="6h")
    for moment in ("2024-01-01 00:00", "2024-01-01 06:01"):
        clock(moment)
        assert status(sandbox.project)[0].overdue
        sandbox.run()
        assert not status(sandbox.project)[0].overdue


def test_segments_on_an_unindexed_key_share_one_scan(database, sandbox, monkeypatch):
    monkeypatch.setattr("seg_assets.lake.row_sorter._HELD_BYTES", 1)
    fill(database, rows=600)
    sandbox.define(database, {**RANGES, "column": "n", "upper": 599, "partitions": 50})
    scans, reading = [], Session.reading
    monkeypatch.setattr(Session, "reading", lambda self: scans.append(1) or reading(self))

    assert sandbox.run().count("read") == 51
    assert len(scans) == 2

    database.execute("update t set kind = 'z' where id in (1, 300, 599)")
    assert sandbox.run().count("read") == 3
    assert len(scans) == 4
    assert loaded(sandbox) == plain(database)


def test_the_plan_warns_of_skew_no_index_and_too_many_workers(postgres, sandbox):
    fill(postgres, rows=200)
    assert sandbox.define(postgres, RANGES | {"upper": 199}).plan().warnings == ()

    sandbox.define(postgres, RANGES | {"column": "n", "upper": 9_999})
    skew, index, crowd = sandbox.plan(workers=200).warnings

    assert "100% of the rows" in skew
    assert "no index on n" in index
    assert "more than the database can serve" in crowd


def test_verify_names_the_segments_that_differ(database, sandbox):
    fill(database)
    assert "not published yet" in sandbox.define(database, KINDS).verify().problem
    sandbox.run()
    database.execute("update t set n = -1 where id = 1", "delete from t where id = 2")

    problems = [segment.problem for segment in sandbox.verify().segments]

    assert problems == [None, "values differ", "row counts differ", None]
