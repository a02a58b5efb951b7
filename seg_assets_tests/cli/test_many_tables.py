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


def test_what_takes_one_table_refuses_a_database_and_a_selector(cli, shop):
    shop({"include": ["a"]})
    assert "List its tables first" in cli("log", "shop").err
    cli("run")
    commands = ["log", "changes", "restore --version 0", "drop --where id=1", "drop --file f"]

    for name, message in {"shop": "shop is a database", "a+": "is a selector"}.items():
        for command, *rest in map(str.split, [*commands, "export out.csv"]):
            ended = cli(command, name, *rest)
            assert ended.status == 2 and message in ended.err, command
        for read in (seg_assets.read_table, seg_assets.read_changes):
            with pytest.raises(seg_assets.ConfigError, match=message):
                read(name)
    assert "shop is a database" in cli("remove", "shop", "--yes").err


def test_failed_takes_up_what_was_held_back(cli, shop, sqlite):
    checked = {"a": {"checks": {"small": {"rows": "id < 5"}}}}
    shop({"include": ["a", "b"], "tables": checked}, transforms={"m": "from a", "n": "from m"})
    assert cli("run").status == 0
    sqlite.execute("insert into a values (2), (9)")
    assert cli("run").status == 1
    sqlite.execute("delete from a where id = 9")

    assert cli("plan", "a", "--failed", "--json").table["name"] == "a"
    planned, ran = cli("plan", "--failed", "--json"), cli("run", "--failed", "--json")

    assert planned.status == 0 and [t["name"] for t in planned.json["tables"]] == ["a", "m", "n"]
    assert {t["name"]: t["rows"] for t in ran.json["tables"]} == {"a": 2, "m": 2, "n": 2}


def test_the_summary_counts_a_new_history_and_the_rows_sent(cli, shop, monkeypatch):
    monkeypatch.setattr(summary, "FEW_TABLES", 1)
    shop({"include": ["a", "b"]})
    cli("run")
    added = {"history": True, "destination": {"connection": "db", "table": "copy"}}
    shop({"include": ["a", "b"], "tables": {"a": added}})

    first, second = cli("run").out, cli("run").out

    assert first.startswith("3 tables: 1 published, 2 up to date; 3 rows; 1 row sent to 1 dest")
    assert "a_history: published, 1 row (1 added" in first
    assert second.startswith("3 tables: 3 up to date; 3 rows (")
