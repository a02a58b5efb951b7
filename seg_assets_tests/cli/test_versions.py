"""`log`, `changes`, `query --at` and `restore`, as they are typed."""

import sqlite3
from contextlib import closing

import pytest

from seg_assets_tests.cli.conftest import BY_COUNTRY, BY_DAY, JANUARY


@pytest.fixture
def edited(orders, cli):
    """Version 1 has inserted row 5, updated row 1 and deleted row 3."""
    cli("run")
    orders.execute(
        "insert into t values (5, 'FR', '2024-01-03')",
        "update t set day = '2024-01-02' where id = 1",
        "delete from t where id = 3",
    )
    cli("run")
    return orders


def csv_lines(ended):
    assert ended.status == 0, ended.err
    header, *lines = ended.out.splitlines()
    return [header, *sorted(lines)]


def logged(cli):
    """The log's lines without their times."""
    return [
        " ".join(line.split()[:1] + line.split()[3:])
        for line in cli("log", "t").out.splitlines()[2:]
    ]


def with_destination(sandbox, source, segmentation, **settings):
    """Returns a function that gives the destination's ids."""
    (file := sandbox.folder / "wh.db").touch()
    connections = {"db": {"url": source.url}, "wh": {"url": f"sqlite:///{file}"}}
    top, destination = {"connections": connections}, {"connection": "wh"}
    sandbox.define(source, segmentation, top=top, destination=destination, **settings)

    def ids():
        with closing(sqlite3.connect(file)) as database:
            return [id for (id,) in database.execute("select id from t order by id")]

    return ids


def test_log_says_what_each_version_changed(edited, cli):
    edited.execute("alter table t add column note text", "alter table t drop column day")
    cli("run")
    cli("restore", "t", "--version", "0")

    assert logged(cli) == [
        "3 3 restore of 0 1 inserted, 2 updated, 1 deleted; column note was removed, and day added",
        "2 3 run no row changed; column day was removed, and note added",
        "1 3 run 1 inserted, 1 updated, 1 deleted",
        "0 3 run 3 inserted",
    ]
    latest = cli("log", "t", "--json").table["versions"][0]
    assert (latest["operation"], latest["restored"], latest["rows"]) == ("restore", 0, 3)
    assert latest["changes"] == {"inserted": 1, "updated": 2, "deleted": 1}
    cli("run")
    assert csv_lines(cli("query", "from t", "--format", "csv"))[:2] == ["id,country,note", "1,FR,"]


def test_a_long_log_is_cut_unless_all_is_asked_for(edited, cli, monkeypatch):
    monkeypatch.setattr("seg_assets.cli.log.LISTED", 1)

    assert "--all lists the earlier ones" in cli("log", "t").out.splitlines()[3]
    assert "3 inserted" in cli("log", "t", "--all").out.splitlines()[3]


def test_a_drop_is_logged_and_can_be_undone(daily, cli, sandbox):
    cli("run")
    cli("drop", "t", "--from", "2024-01-02")
    daily.execute("drop table t")

    assert cli("restore", "t", "--version", "0", "--json").table["version"] == 2
    assert logged(cli)[:2] == ["2 4 restore of 0 3 inserted", "1 1 drop 3 deleted"]
    refused = cli("restore", "t", "--version", "1")
    assert refused.status == 1 and "the source cannot be asked" in refused.err
    assert len(sandbox.rows()) == 4


def test_changes_prints_rows_as_a_query_does(edited, cli):
    assert csv_lines(cli("changes", "t", "--format", "csv")) == [
        "_change,id,country,day",
        "delete,3,DE,2024-01-02",
        "insert,5,FR,2024-01-03",
        "update,1,FR,2024-01-02",
    ]
    edited.execute("alter table t add column note text", "update t set note = '=1+1' where id = 5")
    cli("run")

    assert csv_lines(cli("changes", "t", "--format", "csv"))[1:] == ["update,5,FR,2024-01-03,'=1+1"]
    assert ",=1+1" in cli("changes", "t", "--format", "csv", "--exact").out
    since = cli("changes", "t", "--since", "0", "--format", "json")
    assert {row["id"]: row["_change"] for row in since.json} == {
        1: "update",
        3: "delete",
        5: "insert",
    }
    assert "version 2, since version 0" in since.err
    assert "(3 rows)" in cli("changes", "t", "--at", "0").err
    assert "(0 rows)" in cli("changes", "t", "--since", "2").err


def test_the_time_in_the_log_is_in_the_projects_zone_and_gives_its_version(edited, cli, sandbox):
    sandbox.define(edited, BY_COUNTRY, top={"timezone": "Asia/Kathmandu"})
    times = [" ".join(line.split()[1:3]) for line in cli("log", "t").out.splitlines()[2:]]

    found = [
        cli("query", "--at", at, "select max(id) m from t", "--format", "json") for at in times
    ]

    assert [ended.json for ended in found] == [[{"m": 5}], [{"m": 3}]]


def test_a_version_number_belongs_to_one_table(edited, cli, sandbox):
    transforms = {name: {"sql": "from t"} for name in ("u", "pg_class", "later")}
    sandbox.define(edited, BY_COUNTRY, top={"transforms": transforms})
    cli("run", "u", "pg_class")
    both = "select (select max(id) from T) a, (select max(id) from u) b"

    def values(sql, *at):
        return csv_lines(cli("query", sql, "--format", "csv", *(f"--at={one}" for one in at)))[1]

    refused = cli("query", both, "--at", "0")
    assert refused.status == 2 and "as in --at t=0, or give a time" in refused.err
    assert values(both, "t=0") == values(both, "T=0", "0") == "3,5"
    assert values(both, "2999-01-01") == "5,5"
    assert values("select max(id) u, 1 later from t", "0") == "3,1"
    assert values("select max(id) from pg_class", "0") == "5"


MISTAKES = [
    (["query", "from t", "--at", "7"], "t has no version 7. It has versions 0 to 1"),
    (["query", "from t", "--at", "yesterday"], "'yesterday' is neither a version nor a time"),
    (["query", "from t", "--at", ""], "'' is neither a version nor a time"),
    (["query", "from t", "--at", "2020-01-01"], "The earliest that it has is version 0"),
    (["query", "from t", "--at", "2030-10-27T02:30"], "as in 2030-10-27T02:30:00+02:00"),
    (["query", "from t", "--at", "tt=0"], "there is no table tt. Did you mean t?"),
    (["query", "from t", "--at", "0", "--at", "1"], "--at is given twice"),
    (["query", "from tt", "--at", "0"], "there is no table tt"),
    (["changes", "t", "--since", "1", "--at", "0"], "version 1 of t is later than version 0"),
    (["changes", "t", "--since", "-1"], "t has no version -1"),
    (["restore", "t", "--version", "7"], "t has no version 7"),
    (["restore", "t"], "Missing option '--version'"),
    (["log", "tt"], "there is no table tt"),
]


def test_each_mistake_is_named(edited, cli, sandbox):
    sandbox.define(edited, BY_COUNTRY, top={"timezone": "Europe/Paris"})

    for arguments, message in MISTAKES:
        ended = cli(*arguments)
        assert (ended.status, ended.out) == (2, "") and message in ended.err


@pytest.mark.parametrize("command", [["log"], ["changes"], ["restore", "--version", "0"]])
def test_a_table_that_is_not_published_has_no_versions(orders, cli, sandbox, command):
    assert "t is not published yet" in cli(*command, "t").err
    assert not (sandbox.folder / "lake").exists()


def test_restoring_twice_makes_one_commit(edited, cli, sandbox):
    first, second = (cli("restore", "t", "--version", "0").out for _ in range(2))

    assert "t: restored version 0 as 2, 3 rows (1 inserted, 1 updated, 1 deleted)" in first
    assert "Its next run loads t from the source again" in first
    assert "t: already as in version 0, 3 rows" in second
    assert sandbox.delta().version() == 2


def test_a_restore_keeps_to_max_shrink(orders, cli, sandbox):
    sandbox.define(orders, max_shrink=0.1)
    cli("run")
    orders.execute("insert into t values (5, 'FR', '2024-01-03')")
    cli("run")

    assert "past `max_shrink`" in cli("restore", "t", "--version", "0").err
    assert cli("restore", "t", "--version", "0", "--allow-shrink").status == 0


def test_a_restore_replaces_a_damaged_file_and_publishes_none(edited, cli, sandbox):
    for uri in sandbox.delta().file_uris():
        with open(uri, "w"):
            pass

    assert cli("restore", "t", "--version", "0").status == 0
    assert "missing or damaged" in cli("restore", "t", "--version", "1").err
    assert sandbox.rows("id") == [(1,), (2,), (3,)]


def test_windows_that_a_restore_takes_out_leave_the_destination(orders, cli, sandbox):
    with_destination(sandbox, orders, BY_DAY, perimeter=JANUARY | {"dateMax": "2024-01-01"})
    cli("run")
    ids = with_destination(sandbox, orders, BY_DAY, perimeter=JANUARY | {"dateMin": "2024-01-03"})
    cli("run", "--from", "2024-01-02", "--to", "2024-01-03")

    assert cli("restore", "t", "--version", "0").status == 0
    assert ids() == [1]

    cli("run", "--from", "2024-01-02", "--to", "2024-01-03")
    assert ids() == [1, 2, 3, 4]


@pytest.mark.parametrize("segmentation", [BY_COUNTRY, BY_DAY], ids=["full", "windows"])
def test_a_restore_that_would_empty_a_column_of_the_destination_can_be_repeated(
    orders, cli, sandbox, segmentation
):
    settings = {"perimeter": JANUARY} if segmentation is BY_DAY else {}
    ids = with_destination(sandbox, orders, segmentation, **settings)
    cli("run")
    first = ids()
    orders.execute(
        "alter table t add column note text", "insert into t values (5, 'FR', '2024-01-03', 'x')"
    )
    cli("run")

    stopped = cli("restore", "t", "--version", "0")
    assert stopped.status == 1 and "version 0 is restored in the lake. Repeat" in stopped.err
    assert cli("restore", "t", "--version", "0", "--allow-shrink").status == 0
    assert ids() == first


def test_another_tools_optimize_changes_no_rows(edited, cli, sandbox):
    changes = csv_lines(cli("changes", "t", "--format", "csv"))
    edited.execute("insert into t values (6, 'DE', '2024-01-03')")
    cli("run")
    sandbox.delta().optimize.compact()

    assert logged(cli)[0] == "3 4 OPTIMIZE no row changed"
    assert csv_lines(cli("changes", "t", "--format", "csv"))[1:] == ["insert,6,DE,2024-01-03"]
    assert csv_lines(cli("changes", "t", "--at", "1", "--format", "csv")) == changes
    cli("restore", "t", "--version", "0")
    assert "(4 rows)" in cli("query", "from t", "--at", "3").err
    assert cli("restore", "t", "--version", "3").status == 0
    assert sandbox.rows("id") == [(1,), (2,), (5,), (6,)]


def test_a_restore_undoes_what_another_tool_did_to_the_rows(edited, cli, sandbox):
    sandbox.delta().update({"id": "9"}, predicate="id = 2")

    assert logged(cli)[0] == "2 3 UPDATE not counted"
    for refused in (cli("changes", "t"), cli("restore", "t", "--version", "2")):
        assert "version 2 of t has changes by another tool (UPDATE in version 2)" in refused.err
    assert "another tool added or changed 1 row" in cli("restore", "t", "--version", "1").err

    cli("restore", "t", "--version", "1", "--allow-shrink")
    assert sandbox.rows("id") == [(1,), (2,), (5,)]
    assert logged(cli)[0] == "3 3 restore of 1 no row changed; another tool's changes undone"
    assert "9" in cli("query", "select max(id) from t", "--at", "2").out


def test_a_history_records_a_drop_and_a_restore_and_takes_neither(daily, cli, sandbox):
    top = {"transforms": {"ended": {"sql": "from t_history where _valid_to is not null"}}}
    sandbox.define(daily, BY_DAY, perimeter=JANUARY, history=True, top=top)
    cli("run")
    cli("drop", "t", "--from", "2024-01-03")

    assert "seg-assets run ended" in cli("restore", "t", "--version", "0").out

    ends = [end for id, end in sandbox.rows("id", "_valid_to", name="t_history") if id == 4]
    assert [end is None for end in ends] == [False, True]
    for command in (["restore", "--version", "0"], ["drop", "--from", "2024-01-01"]):
        refused = cli(*command, "t_history")
        assert refused.status == 2 and "t_history is a history" in refused.err
    assert len(cli("log", "t_history", "--json").table["versions"]) == 3
    assert cli("changes", "t_history", "--format", "json").json[0]["id"] == 4


def test_a_restore_does_not_remove_rows_from_outside_the_perimeter_unasked(orders, cli, sandbox):
    for country in ("DE", "FR", "US"):
        perimeter = BY_COUNTRY | {"values": [country]}
        sandbox.define(orders, perimeter=perimeter).run()

    assert "rows from outside the perimeter" in cli("restore", "t", "--version", "0").err
    assert cli("restore", "t", "--version", "0", "--allow-shrink").status == 0
    sandbox.run()
    assert sandbox.rows("country") == [("DE",), ("US",)]


def test_a_restore_undoes_a_file_that_replaced_rows_by_key(cli, sandbox):
    (inbox := sandbox.folder / "inbox").mkdir()
    source = {"path": "inbox/", "settle_seconds": 0}
    sandbox.write(
        tables={"t": {"source": source, "segmentation": {"type": "files"}, "primary_key": "id"}}
    )
    for name, rows in (("a.csv", "1,10\n2,20"), ("bad.csv", "2,0")):
        (inbox / name).write_text(f"id,n\n{rows}\n")
        sandbox.run()

    assert "(1 updated)" in cli("restore", "t", "--version", "0").out
    (inbox / "bad.csv").unlink()

    assert not sandbox.run().changed
    assert sandbox.rows("id", "n") == [(1, 10), (2, 20)]
