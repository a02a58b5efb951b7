from seg_assets_tests.cli.conftest import BY_COUNTRY


def test_plan_lists_segments_and_filters_and_writes_nothing(cli, orders, sandbox):
    ended = cli("plan")

    assert (ended.status, ended.err) == (0, "")
    assert "t: predefined_set, 2 segments, 3 rows" in ended.out
    assert "'FR'" in ended.out
    assert "no segment matches: 1 row" in ended.out
    assert "Warning: there is no index on country" in ended.out
    assert not (sandbox.folder / "lake").exists()


def test_plan_as_json(cli, orders):
    table = cli("plan", "--json").table

    assert (table["name"], table["strategy"], table["tasks"]) == ("t", "predefined_set", 2)
    assert {s["key"]: s["rows"] for s in table["segments"]} == {"FR": 2, "DE": 1}


def test_a_long_plan_is_cut_unless_all_is_asked_for(cli, daily):
    year = ("plan", "--from", "2024-01-01", "--to", "2024-12-31")

    short = cli(*year).out

    assert "326 more not listed" in short
    assert "\n  2024-12-31 " in short
    assert cli(*year, "--all").out.count("\n  2024-") == 366


def test_run_keeps_progress_on_stderr_and_its_result_on_stdout(cli, orders, sandbox):
    ended = cli("run")

    assert ended.status == 0
    [summary] = ended.out.splitlines()
    assert summary.startswith(
        "t: published, 3 rows (3 added, 0 changed, 0 removed); segments: 2 read, 0 unchanged; "
        "1 row left out"
    )
    assert "t: FR read, 2 rows" in ended.err
    assert "\x1b" not in ended.err
    assert sandbox.rows("id") == [(1,), (2,), (3,)]


def test_a_run_with_nothing_to_read_says_only_that(cli, orders):
    orders.execute("create index by_country on t (country)")
    cli("run")

    ended = cli("run")

    assert ended.out.startswith("t: up to date, 3 rows; segments: 0 read, 2 unchanged")
    assert ended.err == ""
    assert "Nothing to read." in cli("plan").out
    assert cli("run", "--full", "--json").table["segments"]["read"] == 2


def test_run_as_json(cli, orders):
    expected = {
        "name": "t",
        "published": True,
        "rows": 3,
        "changes": {"inserted": 3, "updated": 0, "deleted": 0},
        "left_out": 1,
        "segments": {"read": 2, "unchanged": 0, "failed": 0},
    }

    ended = cli("run", "--json")

    assert {key: ended.table[key] for key in expected} == expected
    assert ended.json["error"] is None


def test_a_failed_segment_gives_status_1_and_still_one_object(cli, broken):
    ended = cli("run", "--json")

    assert (ended.status, ended.table["published"]) == (1, False)
    assert ended.table["segments"] == {"read": 1, "unchanged": 0, "failed": 1}
    assert list(ended.table["failures"]) == ["DE"]
    cause = ended.table["failures"]["DE"]
    assert cause in ended.json["error"] and ended.err.count(cause) == 1


def test_failed_takes_up_what_failed(cli, broken, sandbox):
    cli("run")
    assert "seg-assets run t --failed" in cli("status").out
    broken.execute("update t set n = 2 where country = 'DE'")

    assert cli("run", "--failed").status == 0
    assert sandbox.rows("n") == [(1,), (2,)]
    assert cli("run", "--failed").err == "No segment has failed.\n"


def test_a_misconfigured_table_stops_no_other(cli, orders, sandbox):
    tables = {name: {"source": {"connection": "db", "table": name}} for name in ("absent", "t")}
    sandbox.define(orders, top={"tables": tables})

    ended = cli("run", "--json")

    assert ended.status == 2
    assert {t["name"]: t["published"] for t in ended.json["tables"]} == {"absent": False, "t": True}


def test_from_and_to_load_exactly_those_days(cli, daily, sandbox):
    assert cli("run", "--from", "2024-01-02", "--to", "2024-01-02").status == 0
    assert sandbox.rows("id") == [(2,), (3,)]


def test_a_parameter_replaces_the_projects(cli, orders, sandbox):
    by_id = {"type": "range", "column": "id", "lower": {"parameter": "first"}, "partitions": 2}
    sandbox.define(orders, by_id, top={"parameters": {"first": 1}})

    assert cli("run", "--param", "first=3").status == 0
    assert sandbox.rows("id") == [(3,), (4,)]


def test_emptying_a_table_waits_for_allow_shrink(cli, orders):
    cli("run")
    orders.execute("delete from t")

    refused = cli("run")

    assert refused.status == 1
    assert "--allow-shrink" in refused.err
    assert cli("run", "--allow-shrink", "--json").table["rows"] == 0


def test_a_value_sends_no_escape_sequence_to_the_terminal(cli, orders, sandbox):
    sandbox.define(orders, BY_COUNTRY | {"values": ["FR", "red\x1b[31m"]})

    said = [cli(command) for command in ("plan", "run", "status")]

    assert "\\x1b[31m" in said[0].out
    assert not any("\x1b" in ended.out + ended.err for ended in said)
