"""Dagster shows what `status` shows, whichever interface changed the lake."""

import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import EmptyWorkspaceTarget
from dagster_graphql.test.utils import execute_dagster_graphql

from seg_assets.commands.run import run
from seg_assets.config.loader import load_project
from seg_assets.orchestration import mirror_internals, mirror_sensor
from seg_assets_tests.orchestration.conftest import BY_COUNTRY, BY_REFERENCE, COUNTRIES, STRICT
from seg_assets_tests.orchestration.test_files import BAD, FILES, LINES, drop, watch
from seg_assets_tests.orchestration.test_sensors import KEYS, MERGE, launch

MIRROR = "seg_assets_mirror"
FOLLOW = "seg_assets_transforms"
ORDERS = dg.AssetKey("orders")
BREAK = "update orders set items = 'many' where id = 2"
MEND = "update orders set items = 20 where id = 2"


def shell(shop, *names):
    list(run(load_project(shop.config), names))


def mirror(shop):
    tick = shop.tick(MIRROR, getattr(shop, "cursor", None))
    shop.cursor = tick.cursor
    return tick.skip_message


def check(shop, name="completeness", table="orders"):
    key = dg.AssetCheckKey(dg.AssetKey(table), name)
    latest = mirror_internals.latest_checks(shop.instance, [key]).get(key)
    return latest and latest.evaluation


def latest(shop, asset, key=None, fetch="fetch_materializations"):
    which = dg.AssetRecordsFilter(dg.AssetKey(asset), [key] if key else None)
    records = getattr(shop.instance, fetch)(which, limit=1).records
    return records[0].asset_event if records else None


def reason(shop, key, table="orders"):
    return (
        latest(shop, f"{table}_segments", key, "fetch_observations")
        .metadata["failed_because"]
        .value
    )


def stale_causes(shop, table):
    graph, context = shop.definitions.resolve_asset_graph(), LoadingContextForTest(shop.instance)
    return CachingStaleStatusResolver(shop.instance, graph, context).get_stale_causes(
        dg.AssetKey(table)
    )


def last_run(shop, table):
    return mirror_internals.planning_runs(shop.instance, dg.AssetKey(table))[0][1].run


def assert_agrees(shop, table="orders"):
    status = shop.status(table)
    if status.version:
        event = latest(shop, table)
        assert event.tags["dagster/data_version"] == status.version
        assert event.metadata["dagster/row_count"].value == status.rows
    if table.endswith("_history"):
        return
    shown = {key: state for key, state in shop.states(table).items() if state}
    assert shown == {s.key: "FAILED" if s.error else "MATERIALIZED" for s in status.segments}
    for segment in status.segments:
        if segment.error:
            assert reason(shop, segment.key, table) == segment.error
        else:
            event = latest(shop, f"{table}_segments", segment.key)
            assert event.tags["dagster/data_version"] == segment.version
            assert event.metadata["dagster/partition_row_count"].value == segment.rows
    if table == "orders" and status.segments:
        failed = status.failed_runs or "FAILED" in shown.values()
        assert check(shop).passed == bool(status.version and not failed)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_after_any_mix_of_runs_failures_and_ticks_dagster_agrees_with_status(shop, seed):
    transforms = {"transforms": {"doubled": "select id, items * 2 as twice from orders"}}
    shop.define(transforms, orders={"segmentation": BY_REFERENCE, "history": True, **STRICT})
    chance, sql = random.Random(seed), shop.database.execute

    def pick():
        if keys := list(shop.states()):
            shop.materialize("orders_segments", keys=2 * [chance.choice(keys)])

    def follow(sensor):
        if (tick := shop.tick(sensor)).run_requests:
            shop.load("doubled") if sensor == FOLLOW else launch(shop, tick)

    changes = [
        lambda n: sql(f"update orders set items = {n} where id = 4"),
        lambda n: sql(f"insert into countries values ('C{n}')"),
        lambda n: sql("delete from countries where code like 'C%'"),
        lambda n: sql(BREAK),
        lambda n: sql(MEND),
        lambda n: shop.instance.wipe_assets([ORDERS, dg.AssetKey("orders_segments")]),
    ]
    loads = [lambda: shell(shop), lambda: shell(shop, "orders"), shop.load, pick]
    loads += [partial(follow, sensor) for sensor in (KEYS, MERGE, FOLLOW)]
    steps = 15 if seed else 6
    for step in range(steps):
        chance.choice(changes)(step)
        chance.choice(loads)()
        if chance.random() < 0.6 or step == steps - 1:
            mirror(shop)
            for table in ("orders", "orders_history", "doubled"):
                assert_agrees(shop, table)
            assert mirror(shop) == "Nothing to report."


def test_a_segment_that_fails_in_the_shell_is_red_until_it_is_mended(shop):
    @dg.asset(deps=["orders"], automation_condition=dg.AutomationCondition.eager())
    def report(): ...

    ours = shop.define(orders={"segmentation": BY_COUNTRY, **STRICT})
    both = dg.Definitions.merge(ours, dg.Definitions(assets=[report]))
    cursor = dg.evaluate_automation_conditions(both, shop.instance).cursor
    fired = []
    for sql in (MEND, BREAK, MEND, "delete from orders where id = 6"):
        shop.database.execute(sql)
        shell(shop)
        mirror(shop)
        assert_agrees(shop)
        assert (shop.states()["ES"] == "FAILED") == (sql == BREAK)
        result = dg.evaluate_automation_conditions(both, shop.instance, cursor=cursor)
        cursor = result.cursor
        fired.append(result.total_requested)
        if result.total_requested:
            shop.instance.report_runless_asset_event(dg.AssetMaterialization("report"))

    assert fired == [1, 0, 0, 1]
    [recorded] = shop.instance.get_runs()
    assert (recorded.job_name, recorded.is_failure) == ("recorded_from_the_lake", True)
    assert "ES: " in shop.instance.all_logs(recorded.run_id)[-1].get_dagster_event().message


def test_the_ui_gets_a_failed_day_with_its_recorded_run(shop):
    start = datetime.now(UTC).date() - timedelta(days=3)
    shop.database.execute(f"update orders set day = date('{start}', (id % 3) || ' days')", BREAK)
    by_day = {"type": "workflow_dates", "column": "day", "start": str(start)}
    shop.define(orders={"segmentation": by_day, **STRICT})
    shell(shop)

    mirror(shop)

    assert_agrees(shop)
    assert shop.states()[str(start + timedelta(days=2))] == "FAILED"
    with WorkspaceProcessContext(shop.instance, EmptyWorkspaceTarget()) as workspace:
        fields = "status startTime endTime hasReExecutePermission executionPlan { steps { key } }"
        query = f"{{ runsOrError {{ ... on Runs {{ results {{ {fields} }} }} }} }}"
        found = execute_dagster_graphql(workspace.create_request_context(), query).data
    [recorded] = found["runsOrError"]["results"]
    assert recorded["status"] == "FAILURE" and recorded["startTime"] <= recorded["endTime"]


def test_a_quiet_tick_opens_no_table_and_a_late_one_is_carried_on(shop, monkeypatch):
    shop.define(orders={"segmentation": BY_COUNTRY}, other={})
    shell(shop)
    monkeypatch.setattr(mirror_sensor, "BUDGET_SECONDS", -1)

    assert "time is used up" in mirror(shop)
    for _ in range(10):
        mirror(shop)

    assert_agrees(shop)
    assert_agrees(shop, "other")
    monkeypatch.setattr(mirror_sensor, "BUDGET_SECONDS", 30)
    mirror(shop)
    monkeypatch.setattr(mirror_sensor, "read_state", lambda *_: pytest.fail("a table was opened"))
    assert mirror(shop) == "Nothing to report."


def test_a_run_under_way_is_left_alone_and_a_picked_run_still_gets_its_merge(shop):
    job = shop.define(orders={"segmentation": BY_COUNTRY}).resolve_job_def("load_orders")
    shell(shop)
    started = shop.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)

    assert mirror(shop) == "Nothing to report."
    shop.instance.report_run_canceled(started)
    shop.database.execute("delete from orders where id = 6")
    shop.materialize("orders_segments", keys=("FR", "FR"))
    mirror(shop)

    assert_agrees(shop)
    assert launch(shop, shop.tick(MERGE)).success


def test_freshness_fails_and_passes_with_no_run(shop):
    shop.define(orders={"expect_every": "1s"})
    shell(shop)
    mirror(shop)
    mirror(shop)
    time.sleep(1.1)
    mirror(shop)
    assert "over 1 second ago. Materialise orders" in check(shop, "freshness").description

    shop.define(orders={"expect_every": "1d"})
    mirror(shop)
    assert check(shop, "freshness").passed
    assert "within the 1 day" in check(shop, "freshness").description


def test_a_source_that_is_down_is_the_reason_on_checks_and_picked_partitions(shop):
    shop.define(orders={"segmentation": BY_COUNTRY, "expect_every": "1d"})
    shop.load()
    shop.database.execute("alter table orders rename to away")

    shop.materialize(dg.AssetSelection.checks_for_assets("orders"))
    mirror(shop)
    assert "could not be compared with its source" in check(shop).description
    assert (check(shop).passed, check(shop, "freshness").passed) == (False, True)

    shop.materialize("orders_segments", keys=("ES", "ES"))
    assert not shop.load().success
    mirror(shop)
    assert shop.states()["ES"] == "FAILED"
    assert reason(shop, "ES") == shop.status().failed_runs[0].error

    shop.database.execute("alter table away rename to orders")
    shell(shop)
    mirror(shop)
    assert_agrees(shop)
    assert last_run(shop, "orders").is_success
    assert len(shop.instance.fetch_materializations(ORDERS, limit=9).records) == 1


def test_a_transform_is_unsynced_only_while_it_lags(shop):
    transforms = {"total": "select max(items) as most from orders"}
    shop.define({"transforms": transforms}, orders={"segmentation": BY_COUNTRY})
    shell(shop)
    mirror(shop)
    assert not stale_causes(shop, "total") and not stale_causes(shop, "orders")

    shop.database.execute("delete from orders where id = 1")
    shell(shop, "orders")
    mirror(shop)
    assert stale_causes(shop, "total")
    shell(shop)
    mirror(shop)
    assert not stale_causes(shop, "total")

    shop.database.execute("delete from orders where id = 6")
    shell(shop, "orders")
    shop.load("total")
    assert mirror(shop) == "Reported changes of orders."
    assert not stale_causes(shop, "total")


def test_a_transform_whose_sql_was_broken_and_put_back_is_run_again(shop):
    def define(column):
        shop.define({"transforms": {"total": f"select sum({column}) n from orders"}}, orders={})

    define("items")
    shell(shop)
    cursor = shop.tick(FOLLOW).cursor
    define("itemz")
    shell(shop)
    mirror(shop)
    assert last_run(shop, "total").is_failure
    define("items")

    assert shop.tick(FOLLOW, cursor).run_requests


@pytest.mark.parametrize("segmentation", [FILES, {"type": "auto"}, LINES])
def test_bad_files_are_all_named_and_removing_them_clears_the_failure(shop, segmentation):
    watch(shop, segmentation)
    inbox = drop(shop, z="id,x\n9,z\n")
    shell(shop)
    drop(shop, b=BAD, c=BAD)
    launch(shop, shop.tick(KEYS))
    assert all(f"{name}.csv, line 3" in check(shop).description for name in "bc")
    assert not shop.tick(KEYS).run_requests
    mirror(shop)

    for name in "bc":
        (inbox / f"{name}.csv").unlink()

    assert launch(shop, shop.tick(KEYS)).success
    assert_agrees(shop)


def test_partitions_stay_while_an_emptied_inbox_leaves_their_rows(shop):
    watch(shop, on_delete="remove")
    inbox = drop(shop, a="id\n1\n")
    shop.load()
    (inbox / "a.csv").unlink()

    assert not launch(shop, shop.tick(KEYS)).success
    assert (shop.ids(), shop.states()) == ([1], {"a.csv": "MATERIALIZED"})
    assert shop.load(allow_shrink=True).success
    assert (shop.ids(), shop.states()) == ([], {})


def test_unchanged_partitions_say_that_no_merge_follows(shop):
    shop.define(orders={"segmentation": BY_COUNTRY})
    shop.materialize("orders_segments", keys=COUNTRIES[::2])
    shell(shop)
    assert "no merge follows" not in shop.everything_logged()

    shop.materialize("orders_segments", keys=("DE", "ES"))

    assert "no merge follows" in shop.everything_logged()
