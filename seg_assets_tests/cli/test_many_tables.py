"""Choosing among many tables, and seeing them on one screen."""

import pytest

import seg_assets
from seg_assets.cli import summary

GOOD, BAD = ["a", "b", "c"], ["x", "y", "z"]


@pytest.fixture
def shop(sandbox, sqlite):
    for name in (*GOOD, *BAD):
        sqlite.execute(
            f"create table {name} (id integer primary key)", f"insert into {name} values (1)"
        )

    def define(entry=None, **top):
        databases = {"shop": {"connection": "db", **(entry or {})}}
        sandbox.write(connections={"db": {"url": sqlite.url}}, databases=databases, **top)

    return define


def test_many_tables_are_summarised_with_each_cause_once_and_last(cli, shop, sqlite, monkeypatch):
    monkeypatch.setattr(summary, "FEW_TABLES", 3)
    broken = {name: {"source": {"columns": ["nil"]}} for name in BAD}
    shop({"tables": broken, "defaults": {"schedule": "0 2 * * *"}})

    planned, ran = cli("plan"), cli("run")

    assert planned.out.startswith("6 tables: 3 to read, 3 failed.")
    assert "shop: Schedule: 0 2 * * *" in planned.out and "Warning" not in planned.out + ran.err
    assert ran.out.startswith("6 tables: 3 published, 3 failed; 3 rows")
    for ended in (planned, ran):
        assert ended.status == 2 and ended.err.count("Error:") == 1
        assert ended.err.endswith("The same for 2 more tables: y, z.\n")
    status = cli("status").out
    assert status.startswith("6 tables: 3 published, 3 not") and status.count("Failed:") == 1
    sqlite.execute("insert into b values (2)")
    verified = cli("verify")
    assert verified.status == 1 and "6 tables: 2 matching, 4 differing." in verified.out
    assert len(cli("plan", "--json").json["tables"]) == 6
    assert cli("plan", "--all").err.count("Error:") == 3
    assert "a: up to date" in cli("run", "--all").out


@pytest.mark.parametrize("command", ["plan", "verify"])
def test_a_failure_or_a_problem_stops_no_other_table(cli, shop, sqlite, command):
    shop({"include": GOOD}, transforms={"report": "select * from nil"})
    cli("run")
    sqlite.execute("drop table a")

    ended = cli(command, "a", "b", "--json") if command == "verify" else cli(command, "a", "b")
    everything = cli(command, "--json")

    assert ended.status == 2 and ('"b"' in ended.out or "b: " in ended.out)
    failed = {table["name"]: "error" in table for table in everything.json["tables"]}
    assert everything.status == 2 and (failed["report"], failed["c"]) == (True, False)


def test_a_plus_takes_what_is_below_or_above(cli, shop, sandbox):
    shop({"include": GOOD}, transforms={"m": "select * from a", "n": "from m union all from b"})

    assert {table.name for table in seg_assets.run("+n")} == {"a", "b", "m", "n"}

    select = sandbox.project.select
    assert select(["a+"]) == ["a", "m", "n"] and select(["+m+"]) == ["a", "m", "n"]
    assert sorted(select(["shop+"])) == [*GOOD, "m", "n"]
    assert [table["name"] for table in cli("status", "b+", "--json").json["tables"]] == ["b", "n"]
    assert "there is no table q" in cli("plan", "q+").err


def test_variables_name_tables_and_schedules(cli, sandbox, orders, monkeypatch):
    orders.execute("create table keys (n integer)", "insert into keys values (1), (2)")
    join = {"table": "${PARTNER}", "condition": "keys.n = t.id"}
    target = {"connection": "db", "table": "${STAGE}_copy"}
    sandbox.define(
        orders, source={"table": "${T}", "join": join}, destination=target, schedule="${CRON}"
    )
    assert not seg_assets.load_definitions(sandbox.file).schedules
    (sandbox.folder / ".env").write_text("T=t\nPARTNER=keys\n")
    assert "STAGE is not set" in cli("run").err
    monkeypatch.setenv("STAGE", "dev")
    assert "CRON is not set" in cli("plan").err
    monkeypatch.setenv("CRON", "0 3 * * *")

    assert cli("run", "--json").table["sent"] == 2

    assert sandbox.project.destination("t") == ("db", "dev_copy")
    assert [s.cron_schedule for s in seg_assets.load_definitions(sandbox.file).schedules] == [
        "0 3 * * *"
    ]


def test_a_listed_name_is_never_a_variable(cli, shop, sqlite, monkeypatch):
    monkeypatch.setenv("WHICH", "a")
    sqlite.execute('create table "${WHICH}" (id int)')
    shop({"include": "*WHICH*"})

    assert cli("run", "--json").table["rows"] == 0
