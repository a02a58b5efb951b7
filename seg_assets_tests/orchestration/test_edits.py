"""An edit of the project's files that Dagster has not loaded."""

import dagster as dg
import pytest
from dagster._core.test_utils import poll_for_finished_run
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster_graphql.test.utils import execute_dagster_graphql

import seg_assets
from seg_assets_tests.orchestration.test_mirror import FOLLOW, MIRROR, shell

LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "here", repositoryName: "__repository__", jobName: "load_total"
}}) { ... on LaunchRunSuccess { run { id } } } }"""


@pytest.fixture
def sql(shop):
    (file := shop.config.with_name("total.sql")).write_text("select count(*) as n from orders")
    shop.define({"transforms": {"total": "total.sql"}}, orders={})
    shell(shop, "orders")
    return file


def test_sensors_name_the_edit_and_hold_only_what_it_changes(shop, sql):
    shop.config.write_text(shop.config.read_text() + "\n# a comment")
    assert shop.tick(FOLLOW).run_requests
    assert "An edit of segments.yaml is pending" in shop.tick(MIRROR).skip_message

    sql.write_text("select 7 as n from orders limit 1")
    shell(shop)

    skipped = shop.tick(FOLLOW).skip_message
    assert "segments.yaml, total.sql is pending" in skipped
    assert "total: It waits, since it was edited." in skipped


@pytest.mark.slow
def test_a_run_of_a_code_server_uses_the_loaded_text_after_a_half_finished_edit(
    shop, sql, monkeypatch
):
    monkeypatch.setenv("SEG_ASSETS_CONFIG", str(shop.config))
    target = ModuleTarget("seg_assets.orchestration.location", None, None, "here")
    text = shop.config.read_text()
    no_queue = {"module": "dagster._core.run_coordinator", "class": "DefaultRunCoordinator"}
    with (
        dg.instance_for_test({"run_coordinator": no_queue}) as instance,
        WorkspaceProcessContext(instance, target) as workspace,
    ):
        shop.config.write_text(text[:-9])
        sql.write_text("select from")

        launched = execute_dagster_graphql(workspace.create_request_context(), LAUNCH)
        run = poll_for_finished_run(instance, launched.data["launchRun"]["run"]["id"], timeout=60)

        assert run.is_success
        log = "\n".join(entry.user_message for entry in instance.all_logs(run.run_id))
        assert "An edit of segments.yaml, total.sql is pending" in log
        plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
        assert shop.database.url not in dg.serialize_value(plan)
    shop.config.write_text(text)
    sql.write_text("select 1 from orders")
    assert seg_assets.read_table("total", config=shop.config)["n"].to_pylist() == [6]
