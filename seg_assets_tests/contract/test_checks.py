"""`checks` stop a bad table before its commit, and every interface says so."""

import json
import sys

import dagster as dg
import pyarrow as pa
import pytest

import seg_assets
from seg_assets.commands.status import status
from seg_assets.core.errors import LoadError
from seg_assets.pipeline.check_queries import CheckQueries
from seg_assets_tests.adopting.conftest import launch, tick
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import Feed, Kafka

CHECKS = {
    "one_id": {"unique": "ID"},
    "dated": {"not_null": ["id", "day"]},
    "fine": {"rows": "note <> 'bad'"},
    "some": {"table": "count(*) > 3"},
}
WARNING = CHECKS | {"fine": {"rows": "note <> 'bad'", "warn": True}}


def counts(results):
    return {result.name: result.failed_rows for result in results if not result.passed}


@pytest.fixture
def scans(monkeypatch):
    """The number of data files in each query of a check."""
    seen, show = [], CheckQueries._show

    def counted(self, files):
        seen.append(len(files))
        show(self, files)

    monkeypatch.setattr(CheckQueries, "_show", counted)
    return seen


@over()
def test_a_failure_changes_nothing_and_keeps_the_reads(kind, sandbox):
    kind.define(checks=CHECKS, history=True)
    assert [result.passed for result in sandbox.run().checks] == [True] * 4
    before = sandbox.delta().version(), sandbox.delta("t_history").version()
    kind.add(1, ["bad", "bad", "good"])

    stopped = sandbox.attempt(allow_shrink=True)

    assert not stopped.published and counts(stopped.checks) == {"fine": 2}
    assert "check fine (rows: note <> 'bad') failed for 2 rows" in stopped.error
    assert stopped.error.count("note = 'bad'") == 2
    assert (sandbox.delta().version(), sandbox.delta("t_history").version()) == before
    [shown] = status(sandbox.project, ["t"])
    assert counts(shown.checks) == {"fine": 2} and "note = 'bad'" not in shown.failed_runs[0].error

    kind.define(checks=WARNING, history=True)
    warned = sandbox.run()
    assert kind.is_current() and "failed for 2 rows" in warned.warnings[0]
    assert warned.count("read") == 0 or isinstance(kind, Feed)  # an account is read in every run


@over(where=lambda kind: kind is not Kafka)
def test_a_run_passes_once_the_source_is_corrected(kind, sandbox):
    kind.define(checks=CHECKS)
    kind.add(1, ["bad"])
    assert counts(sandbox.attempt().checks) == {"fine": 1}
    kind.rows.pop()
    kind.store([], 1)

    sandbox.run()

    assert kind.is_current() and not counts(status(sandbox.project, ["t"])[0].checks)


@over()
def test_only_changed_segments_are_checked_and_the_count_is_the_tables(kind, sandbox, scans):
    kind.define(checks={"fine": {"rows": "note <> 'plain'", "warn": True}})
    assert counts(sandbox.run().checks) == {"fine": 3}
    scans.clear()
    assert counts(sandbox.run().checks) == {"fine": 3} and not scans

    kind.add(1, ["plain"])
    assert counts(sandbox.run().checks) == {"fine": 4} and set(scans) == {1}


@pytest.mark.parametrize("kind", ["database"], indirect=True)
def test_an_edited_or_volatile_check_runs_though_nothing_changed(loaded, sandbox, scans):
    loaded.define(checks=CHECKS | {"past": {"rows": "day < current_date"}})
    sandbox.run()
    scans.clear()
    assert not sandbox.run().changed and scans == [3]

    loaded.define(checks={"fine": {"rows": "note <> 'plain'"}})
    assert status(sandbox.project)[0].checks[0].passed is None
    assert counts(sandbox.attempt().checks) == {"fine": 3}


@pytest.mark.parametrize("kind", ["database"], indirect=True)
def test_the_command_line_shows_the_results(kind, cli, monkeypatch):
    kind.define(checks=WARNING)
    kind.add(0, ["bad"])

    shown = cli("run", "t")

    assert "checks: 3 passed, 1 warned" in shown and "note = 'bad'" in shown
    assert "check fine (rows: note <> 'bad') failed for 1 row" in cli("status", "t")
    for command in ("run", "status"):
        [table] = json.JSONDecoder().raw_decode(cli(command, "--json"))[0]["tables"]
        assert [check["failed_rows"] for check in table["checks"]] == [0, 0, 1, None]
    monkeypatch.setattr("seg_assets.cli.summary.FEW_TABLES", 0)
    assert "Checks: 3 passed, 1 warned." in cli("run")
    assert "Checks warn: t." in cli("status")


@pytest.mark.parametrize("kind", ["windows"], indirect=True)
def test_drop_and_restore_are_checked_too(kind, sandbox, cli):
    kind.add(0, ["bad"])
    sandbox.run()
    drop = ("drop", "t", "--from", "2024-01-03", "--to", "2024-01-03", "--allow-shrink")
    kind.define(checks={"many": {"table": "count(*) > 20"}})
    assert "check many (table: count(*) > 20) failed" in cli(*drop)

    kind.define(checks=CHECKS)
    cli(*drop)
    assert counts(status(sandbox.project)[0].checks) == {"fine": 1}
    assert "check fine" in cli("restore", "t", "--version", "0", "--allow-shrink")
    assert len(kind.published()) == 17


@pytest.mark.parametrize(
    "kind", ["database", pytest.param("transform", marks=pytest.mark.slow)], indirect=True
)
def test_each_is_an_asset_check(kind, sandbox, tmp_path_factory):
    kind.define(checks=CHECKS)
    definitions = seg_assets.load_definitions(sandbox.file)
    key = dg.AssetCheckKey(dg.AssetKey("t"), "fine")
    with dg.instance_for_test(temp_dir=str(tmp_path_factory.mktemp("home"))) as instance:

        def shown():
            latest = instance.event_log_storage.get_latest_asset_check_execution_by_key([key])
            return latest[key].evaluation

        assert launch(definitions, "load_t", instance).success and shown().passed
        kind.add(1, ["bad"])
        assert not launch(definitions, "load_t", instance).success
        assert not shown().passed and shown().metadata["sample"].value[0]["note"] == "bad"

        job = definitions.resolve_implicit_global_asset_job_def()
        alone = job.get_subset(asset_selection=set(), asset_check_selection={key})
        assert alone.execute_in_process(instance=instance).success
        tick(definitions, "seg_assets_mirror", instance)
        assert shown().passed  # the published table has no such row

        kind.add(2, ["bad"])
        sandbox.attempt()
        tick(definitions, "seg_assets_mirror", instance)
        assert not shown().passed and shown().metadata["failed_rows"].value == 2


@pytest.mark.parametrize("kind", ["files"], indirect=True)
def test_a_file_that_failed_a_check_can_be_taken_away(loaded, sandbox):
    loaded.define(checks=CHECKS)
    loaded.add(3, ["bad"])
    assert counts(sandbox.attempt().checks) == {"fine": 1}
    loaded.rows.pop()
    (loaded.inbox / "2024-01-04.parquet").unlink()

    sandbox.run()

    assert loaded.is_current()


@pytest.mark.parametrize("kind", ["feed"], indirect=True)
def test_a_window_that_failed_a_check_can_be_read_again(kind, sandbox):
    sys.modules["contract_feed"].read = lambda segment: kind.stored[0]
    mode = {"type": "workflow_dates", "column": "day", "start": "2024-01-01"}
    table = {"source": {"function": "contract_feed:read"}, "segmentation": mode, "checks": CHECKS}
    perimeter = {"dateMin": "2024-01-01", "dateMax": "2024-01-01"}
    sandbox.write(tables={"t": table | {"perimeter": perimeter}})
    kind.add(0, ["bad"])
    assert counts(sandbox.attempt().checks) == {"fine": 1}
    kind.rows.pop()
    kind.store([], 0)

    assert sandbox.run().rows == len(kind.of_day(0))


@pytest.mark.parametrize("kind", ["feed"], indirect=True)
def test_an_account_that_failed_a_check_can_be_removed(loaded, sandbox):
    loaded.define(checks=CHECKS, on_delete="remove")
    loaded.add(3, ["bad"])
    assert counts(sandbox.attempt().checks) == {"fine": 1}
    del loaded.stored[3], loaded.rows[-1]

    sandbox.run()

    assert loaded.is_current()


def test_a_failure_holds_back_a_small_tables_transform_and_destination(sandbox, sqlite):
    sqlite.execute("create table t (id integer primary key)", "insert into t values (1)")
    top = {"transforms": {"below": "select count(*) as n from t"}}
    destination = {"connection": "db", "table": "copy"}
    sandbox.define(sqlite, top=top, destination=destination, checks={"low": {"rows": "id < 2"}})
    seg_assets.run(config=sandbox.file)
    sqlite.execute("insert into t values (2)")

    with pytest.raises(LoadError, match="id = '2'"):
        seg_assets.run(config=sandbox.file)

    assert sandbox.rows(name="below") == sqlite.rows("select id from copy") == [(1,)]
    assert [s.state for s in status(sandbox.project, ["t"])[0].segments] == ["waiting"]


def test_a_segmented_asset_takes_checks(tmp_path):
    @seg_assets.segmented_asset(lake=str(tmp_path), checks={"one": {"unique": "id", "warn": True}})
    def twice(segment):
        return pa.table({"id": [1, 1]})

    results = dg.materialize([twice]).get_asset_check_evaluations()

    [one] = [result for result in results if result.check_name == "one"]
    assert (one.passed, one.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert twice.read().num_rows == 2
