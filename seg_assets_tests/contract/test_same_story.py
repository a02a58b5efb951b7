"""The lake, `status`, `plan`, `verify` and Dagster agree about a table."""

import dagster as dg
import pytest

import seg_assets
from seg_assets.commands.plan import pending_changes
from seg_assets.commands.status import status
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import Feed


def status_of(sandbox):
    return status(sandbox.project, ["t"])[0]


@over()
def test_every_interface_gives_the_same_rows_and_segments(loaded, sandbox, tmp_path_factory):
    loaded.add(1)
    planned = [segment.key for segment in sandbox.plan().segments if segment.read]
    definitions = seg_assets.load_definitions(sandbox.file)

    with dg.instance_for_test(temp_dir=str(tmp_path_factory.mktemp("home"))) as instance:
        result = definitions.resolve_job_def("load_t").execute_in_process(instance=instance)

    events = [event.materialization for event in result.get_asset_materialization_events()]
    [table] = [event for event in events if event.asset_key == dg.AssetKey("t")]
    partitions = {
        event.partition: event.metadata["dagster/partition_row_count"].value
        for event in events
        if event.asset_key == dg.AssetKey("t_segments")
    }
    shown = status_of(sandbox)
    assert loaded.is_current() and sandbox.verify().ok
    assert table.metadata["dagster/row_count"].value == shown.rows == len(loaded.rows)
    counts = [table.metadata[f"rows_{kind}"].value for kind in ("inserted", "updated", "deleted")]
    assert counts == [1, 0, 0]
    assert partitions == {segment.key: segment.rows for segment in shown.segments}
    assert len(planned) == (3 if isinstance(loaded, Feed) else 1)
    assert set(planned) <= partitions.keys()


@over()
def test_status_and_plan_show_a_failed_run_until_one_succeeds(loaded, sandbox, cli):
    mend = loaded.spoil()
    error = sandbox.attempt().error

    assert [run.error for run in status_of(sandbox).failed_runs] == [error]
    assert "failed" in cli("status", "t")
    mend()
    shown = cli("plan", "t")
    assert "The last run failed" in shown and "Nothing to read" not in shown

    assert sandbox.run(failed=True).published
    assert "failed" not in cli("status", "t") + cli("plan", "t")


@over()
def test_a_failed_merge_into_a_destination_shows_until_it_is_made(kind, sandbox, cli):
    def define(url):
        connections = kind.connections()
        kind.connections = lambda: connections | {"wh": {"url": url}}
        kind.define(destination={"connection": "wh"})

    (sandbox.folder / "wh.db").write_text("not a database, and long enough to show it")
    define(f"sqlite:///{sandbox.folder}/wh.db")
    assert sandbox.attempt().published

    for command in ("status", "plan"):
        assert "Its destination is not up to date" in cli(command, "t")

    (sandbox.folder / "wh.db").write_text("")
    assert sandbox.run(failed=True).sent == len(kind.rows)
    assert "destination" not in cli("status", "t") + cli("plan", "t")


@pytest.mark.parametrize("kind", ["files", "transform"], indirect=True)
def test_a_sensor_clears_a_failure_whose_cause_is_gone(loaded, sandbox):
    mend = loaded.spoil()
    sandbox.attempt()
    mend()

    assert pending_changes(sandbox.project, "t")[1]
    sandbox.run()
    assert not pending_changes(sandbox.project, "t")[1]


@pytest.mark.parametrize("kind", ["transform"], indirect=True)
def test_segments_do_not_show_the_failure_of_sql_that_was_taken_back(loaded, sandbox):
    mend = loaded.spoil()
    sandbox.attempt()
    mend()

    shown = status_of(sandbox)

    assert {segment.state for segment in shown.segments} == {"published"}
    assert [run.settings_changed for run in shown.failed_runs] == [True]
