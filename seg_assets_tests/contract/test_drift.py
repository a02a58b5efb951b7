"""A run names the columns that changed, and `on_schema_change: fail` stops it."""

import json

import dagster as dg
import pyarrow as pa
import pytest

import seg_assets
from seg_assets.lake.commits import ColumnChanges
from seg_assets_tests.adopting.conftest import launch, tick
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import Kafka, Sqlite, Transform, day

ADDED = "column extra was added"


def alter(kind, *changes):
    kind.database.execute(*(f"alter table t {change}" for change in changes))
    if isinstance(kind, Transform):
        kind.sandbox.run("input")


def add_column(kind):
    if isinstance(kind, Sqlite):
        alter(kind, "add extra text default 'x'")
    elif isinstance(kind, Kafka):
        message = {"id": 1, "day": str(day(1)), "extra": "x"}
        kind.cluster.send(json.dumps(message).encode(), partition=1)
    else:
        rows = kind.as_arrow(1)
        kind.as_arrow = lambda _: rows.append_column("extra", pa.array(["x"] * len(rows)))
        kind.store([], 1)


@over()
def test_a_new_column_stops_the_run_if_asked_and_is_named_once(kind, sandbox, cli):
    kind.define(on_schema_change="fail")
    assert sandbox.run().columns == ColumnChanges()
    add_column(kind)
    if isinstance(kind, Sqlite):  # of the others, only reading tells
        shown = cli("plan", "t")
        assert f"Since the last run, {ADDED}" in shown and "a run would stop" in shown

    stopped = sandbox.attempt()

    assert ADDED in stopped.error and "--allow-shrink" in stopped.error
    assert not stopped.published and "extra" not in sandbox.table().column_names
    report = sandbox.run(allow_shrink=True)
    assert report.columns == ColumnChanges(added=("extra",))
    assert report.as_json()["columns"]["added"] == ("extra",)
    assert "x" in sandbox.table()["extra"].to_pylist()
    # An account is read in every run.
    assert report.count("read") == 0 or "api" in kind.connections()
    assert "columns" not in sandbox.run().as_json()


@over(where=lambda kind: not kind.keeps_rows)
def test_the_summary_and_the_log_name_removed_and_retyped_columns(loaded, sandbox, cli):
    alter(loaded, "add n integer")
    sandbox.run()
    alter(loaded, "drop note", "drop n", "add n text")
    said = "column note was removed, and n changed from bigint to text"

    assert said in cli("run", "t")
    assert said in cli("log", "t")


@pytest.mark.parametrize("kind", ["database"], indirect=True)
def test_a_summary_of_many_tables_names_them(loaded, cli, monkeypatch):
    monkeypatch.setattr("seg_assets.cli.summary.FEW_TABLES", 0)
    add_column(loaded)

    for command in ("plan", "run"):
        assert f"Warning: t: {ADDED}" in cli(command)


@pytest.mark.parametrize("kind", ["windows"], indirect=True)
def test_a_column_that_only_kept_rows_still_have_is_named_once(loaded, sandbox):
    loaded.first_day = 1
    loaded.define(on_schema_change="fail")
    alter(loaded, "drop note")
    said = "column note is no longer in the source"

    assert said in sandbox.attempt().error
    loaded.define()
    assert said in sandbox.run().warnings[0]
    loaded.define(on_schema_change="fail")
    assert not sandbox.run().warnings and not sandbox.plan().columns


@pytest.mark.parametrize("kind", ["database"], indirect=True)
def test_dagster_names_them_for_its_own_run_and_for_one_from_a_shell(
    loaded, sandbox, tmp_path_factory
):
    definitions = seg_assets.load_definitions(sandbox.file)
    with dg.instance_for_test(temp_dir=str(tmp_path_factory.mktemp("home"))) as instance:

        def shown():
            event = instance.get_latest_materialization_event(dg.AssetKey("t"))
            return event.asset_materialization.metadata["column_changes"].value

        add_column(loaded)
        result = launch(definitions, "load_t", instance)
        assert shown() == ADDED
        assert f"t: {ADDED}." in [entry.user_message for entry in instance.all_logs(result.run_id)]

        for change in ("drop extra", "add more text"):
            alter(loaded, change)
            sandbox.run()
        tick(definitions, "seg_assets_mirror", instance)
        assert shown() == "column extra was removed, and more added"


@pytest.mark.parametrize("kind", ["feed"], indirect=True)
def test_a_destinations_key_lets_two_accounts_have_one_value(kind, sandbox, sqlite):
    connections = kind.connections() | {"wh": {"url": sqlite.url}}
    kind.connections = lambda: connections
    kind.define(primary_key="id", destination={"connection": "wh"})
    sandbox.run()
    kind.stored[1] = pa.concat_tables([kind.stored[1], kind.stored[0]])

    assert not sandbox.run().warnings

    key = "select c.name from pragma_index_list('t') i, pragma_index_info(i.name) c"
    assert sqlite.rows(key) == [("id",), ("_account",)]
    assert sqlite.rows("select count(*), count(distinct id) from t") == [(32, 24)]
