"""A refresh never skips a change, whether or not a row was written to."""

import os
import shutil
from contextlib import closing

import pytest

from seg_assets.sources.database.view import DatabaseView
from seg_assets_tests.database.scenes import KINDS, RANGES, data_files, fill, keys, loaded, plain
from seg_assets_tests.servers import PASSWORD, USER, Database


def reasons(sandbox, **options):
    return [segment.reason for segment in sandbox.plan(**options).segments]


@pytest.mark.parametrize(
    "source",
    [
        {"table": "v"},
        {"query": "select t.id, t.kind, u.n from t join u on u.id = t.id"},
        {"columns": ["id", "kind", "u.n"], "join": {"table": "u", "condition": "u.id = t.id"}},
    ],
    ids=["view", "query", "join"],
)
def test_a_change_in_a_joined_table_is_seen(database, sandbox, source):
    fill(database)
    fill(database, "u")
    database.execute("create view v as select t.id, t.kind, u.n from t join u on u.id = t.id")
    sandbox.define(database, KINDS, source=source).run()
    database.execute("update u set n = -1 where id = 1")

    assert keys(sandbox.run()) == ["b"]
    assert loaded(sandbox) == plain(database, "select * from v")


def test_a_filter_on_another_table_is_seen_though_the_count_stays(database, sandbox):
    fill(database)
    database.execute("create table u (id integer)", "insert into u values (0)")
    sandbox.define(database, KINDS, source={"where": "id in (select id from u)"}).run()
    database.execute("update u set id = 4")

    sandbox.run()

    assert sandbox.rows("id") == [(4,)]


def test_a_filter_that_reads_the_clock_moves_with_it(database, sandbox, clock, monkeypatch):
    monkeypatch.setattr("seg_assets.sources.database.sqlite.session._SETTLED_SECONDS", 0)
    fill(database, rows=10)
    sandbox.define(database, source={"where": "day = current_date"})
    for day in (1, 2):
        clock(f"2024-01-0{day} 12:00")
        sandbox.run()
        assert sandbox.rows("id") == [(day - 1,)]


def test_values_that_change_places_are_seen(database, sandbox):
    fill(database)
    sandbox.define(database, KINDS).run()
    database.execute("update t set n = 4 - n where id in (0, 4)")

    assert keys(sandbox.run()) == ["a"]
    assert loaded(sandbox) == plain(database)


def test_a_transaction_that_outlasts_a_run_is_seen_by_the_next(database, sandbox):
    fill(database)
    sandbox.define(database, KINDS)
    with closing(database.connect()) as slow:
        slow.cursor().execute("update t set n = -1 where id = 1")
        sandbox.run()
        slow.commit()

    assert keys(sandbox.run()) == ["b"]
    assert loaded(sandbox) == plain(database)


def test_changed_columns_are_seen(database, sandbox):
    fill(database)
    sandbox.define(database, KINDS).run()
    for change in (
        "add column extra integer default 7",
        "drop column extra",
        "add column extra integer default 8",
        "rename column extra to other",
    ):
        database.execute(f"alter table t {change}")
        if "drop" in change:
            assert "extra" in sandbox.verify().problem
            continue
        sandbox.run()
        last = sandbox.table().column_names[-1]
        assert sandbox.rows("id", last) == plain(database, f"select id, {last} from t")
    assert last == "other"


def test_changed_settings_are_seen(database, sandbox):
    fill(database)
    fill(database, "u")
    database.execute("update u set n = -n")
    sandbox.define(database, KINDS).run()

    sandbox.define(database, KINDS, source={"table": "u"}).run()
    assert loaded(sandbox) == plain(database, "select id, kind, n from u")

    sandbox.define(database, KINDS, source={"columns": ["id", "kind"], "where": "id < 2"}).run()
    assert sandbox.rows() == [(0, "a"), (1, "b")]

    sandbox.define(database, KINDS, types={"n": "text"}).run()
    assert sandbox.rows("id", "n")[1] == (1, "1")


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("mood default 'sad'", "alter type mood rename value 'sad' to 'glad'"),
        ("mood[] default '{sad}'", "alter type mood rename value 'sad' to 'glad'"),
        ("pair default '(1,2)'", "alter type pair drop attribute b"),
        ("pair[] default array['(1,2)'::pair]", "alter type pair add attribute c int"),
        ("u default '(1,2)'", "alter table u drop column b"),
        ("regclass default 'u'", "alter table u rename to w"),
        ("numeric(9, 2) default 1.25", "alter table t alter x type numeric(9, 1)"),
        ("text default 'a'", "alter table t alter x type text using 'b'"),
    ],
)
def test_values_that_postgres_changes_without_a_write_are_seen(postgres, sandbox, column, change):
    postgres.execute(
        "create type mood as enum ('sad'); create type pair as (a int, b int);"
        f"create table u (a int, b int); create table t (x {column}); insert into t default values"
    )
    sandbox.define(postgres).run()
    postgres.execute(change)

    sandbox.run()

    assert [(str(x),) for (x,) in sandbox.rows()] == postgres.rows("select x::text from t")


@pytest.mark.parametrize(
    "change",
    [
        "alter table t1 drop n; alter table t1 add n int default 7",
        "alter table t1 rename n to x; alter table t1 rename id to n;alter table t1 rename x to id",
    ],
    ids=["added again", "names swapped"],
)
def test_columns_that_changed_while_their_partition_was_detached_are_seen(
    postgres, sandbox, change
):
    postgres.execute(
        "create table t (id int, kind text, n int) partition by list (kind);"
        "create table t1 partition of t for values in ('a');"
        "create table t2 partition of t for values in ('b');"
        "insert into t values (1, 'a', 10), (2, 'b', 20)"
    )
    sandbox.define(postgres, KINDS).run()
    postgres.execute(
        f"alter table t detach partition t1; {change};"
        "alter table t attach partition t1 for values in ('a')"
    )

    assert keys(sandbox.run()) == ["a"]
    assert loaded(sandbox) == plain(postgres)

    postgres.execute(
        "create table t3 (n int, kind text, id int); insert into t3 values (30, 'c', 3);"
        "alter table t attach partition t3 for values in ('c')"
    )
    assert keys(sandbox.run()) == ["c"]


def test_a_changed_row_security_policy_is_seen(postgres, sandbox):
    fill(postgres)
    role = postgres.url.rsplit("/", 1)[1]
    postgres.execute(
        f"create role {role} login password '{PASSWORD}'; grant select on t to {role};"
        "alter table t enable row level security; create policy few on t using (id = 0)"
    )
    sandbox.define(Database("postgres", postgres.url.replace(USER, role, 1))).run()
    postgres.execute("alter policy few on t using (id = 1)")

    sandbox.run()

    assert sandbox.rows("id") == [(1,)]


def test_a_rewrite_or_a_restart_is_read_again_and_commits_nothing(
    postgres, postgres_server, sandbox
):
    fill(postgres)
    first = sandbox.define(postgres, KINDS).run()
    files = data_files(sandbox)
    for upheaval in (lambda: postgres.execute("vacuum full t"), postgres_server.restart):
        upheaval()
        assert "rewritten or altered, or its server restarted" in reasons(sandbox)[0]
        again = sandbox.run()
        assert (again.count("read"), again.changed, again.version) == (4, False, first.version)
        assert sandbox.run().count("read") == 0
    assert (sandbox.delta().version(), data_files(sandbox)) == (0, files)


def test_vacuum_and_analyze_cost_no_read(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres, KINDS).run()
    postgres.execute("vacuum (freeze, analyze) t")

    assert sandbox.run().count("read") == 0


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_untouched_sqlite_file_is_not_hashed(sqlite, sandbox, monkeypatch, journal):
    monkeypatch.setattr("seg_assets.sources.database.sqlite.session._SETTLED_SECONDS", 0)
    sqlite.execute(f"pragma journal_mode = {journal}")
    fill(sqlite)
    proved, survey = [], DatabaseView.survey

    def watched(self, cut, indexes, *, prove, connections):
        proved.append(prove)
        return survey(self, cut, indexes, prove=prove)

    monkeypatch.setattr(DatabaseView, "survey", watched)
    with closing(sqlite.connect(autocommit=True)) as writer:
        writer.execute("select * from t").fetchall()
        sandbox.define(sqlite, KINDS).run()
        assert (sandbox.run().count("read"), proved) == (0, [False, False])

        writer.execute("update t set n = 2 where id = 1")
        assert keys(sandbox.run()) == ["b"]
        assert loaded(sandbox) == plain(sqlite)


@pytest.mark.parametrize(
    "settings",
    [
        {"source": {"where": "expires > 0+strftime('%s')"}},
        {"source": {"where": "expires > 0+strftime(format, moment)"}},
        {"source": {"table": "outer_view"}},
        {"segmentation": {"type": "manual", "filters": {"all": "id in (select id from live)"}}},
    ],
    ids=["no time given", "'now' in a column", "view on a view", "filter"],
)
def test_an_untouched_sqlite_file_is_hashed_if_rows_can_expire(
    sqlite, sandbox, monkeypatch, settings
):
    monkeypatch.setattr("seg_assets.sources.database.sqlite.session._SETTLED_SECONDS", 0)
    sqlite.execute(
        "create table t (id integer, expires integer, format text, moment text)",
        "create view live as select * from t where expires > 0+strftime(format, moment)",
        "create view outer_view as select * from live",
        "insert into t values (1, 1e10, '%s', 'now')",
    )
    sandbox.define(sqlite, **settings).run()
    proved, survey = [], DatabaseView.survey

    def watched(self, cut, indexes, *, prove, connections):
        proved.append(prove)
        return survey(self, cut, indexes, prove=prove)

    monkeypatch.setattr(DatabaseView, "survey", watched)
    sandbox.run()

    assert proved == [True]


def test_sqlite_takes_the_runs_now_for_a_missing_time(sqlite, sandbox, clock, monkeypatch):
    monkeypatch.setattr("seg_assets.sources.database.sqlite.session._SETTLED_SECONDS", 0)
    fill(sqlite, rows=10)
    today = "day = strftime('%Y-%m-%d') and day = date(julianday())"
    sandbox.define(sqlite, source={"where": today})
    for day in (1, 2):
        clock(f"2024-01-0{day} 12:00")
        sandbox.run()
        assert sandbox.rows("id") == [(day - 1,)]


def test_a_sqlite_file_restored_with_its_size_and_time_is_seen(sqlite, sandbox, monkeypatch):
    monkeypatch.setattr("seg_assets.sources.database.sqlite.session._SETTLED_SECONDS", 0)
    fill(sqlite)
    path = sqlite.url.removeprefix("sqlite:///")
    shutil.copy(path, f"{path}.backup")
    sqlite.execute("update t set n = 2 where id = 1")
    sandbox.define(sqlite, KINDS).run()
    times = os.stat(path)
    shutil.copyfile(f"{path}.backup", path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

    assert keys(sandbox.run()) == ["b"]


def test_the_plan_says_why_and_changes_nothing(database, sandbox):
    fill(database)
    sandbox.define(database, KINDS)
    assert set(reasons(sandbox)) == {"not loaded yet"}
    assert not (sandbox.folder / "lake").exists()

    sandbox.run()
    database.execute(
        "insert into t values (40, null, 'a', 0)",
        "delete from t where id = 1",
        "update t set n = -1 where id = 2",
    )
    assert reasons(sandbox) == ["rows were added", "rows were removed", "rows changed", "unchanged"]
    assert set(reasons(sandbox, full=True)) == {"a full read was asked for"}
    assert sandbox.run(full=True).count("read") == 4

    database.execute("alter table t add column extra integer")
    assert set(reasons(sandbox)) == {"column extra was added"}


def test_fewer_segments_leave_nothing_of_the_earlier_load(database, sandbox):
    fill(database)
    first = sandbox.define(database, RANGES | {"partitions": 8}).run()

    second = sandbox.define(database, RANGES | {"partitions": 2}).run()

    assert (len(sandbox.delta().file_uris()), second.version) == (2, first.version)
    assert loaded(sandbox) == plain(database)


def test_a_new_order_of_columns_reaches_delta_readers(sqlite, sandbox):
    fill(sqlite)
    for columns in (["id", "n"], ["n", "id"], ["id", "n"]):
        sandbox.define(sqlite, source={"columns": columns}).run()
        sqlite.execute("update t set n = n + 1 where id = 1")

        assert not sandbox.run().warnings
        assert sandbox.table().column_names == columns and sandbox.verify().ok
