import os
import subprocess
import sys

import dagster as dg

import seg_assets
from seg_assets.config.loader import load_project
from seg_assets.loaders.transforms.inputs import code_version
from seg_assets.orchestration import run_history, transform_sensor
from seg_assets_tests.orchestration.conftest import BY_COUNTRY, COUNTRIES, failure, logged

FOLLOW = "seg_assets_transforms"
CHAIN = {
    "doubled": "select id, day, items * 2 as twice from orders",
    "monthly": "select date_trunc('month', day) as month, sum(twice) as n from doubled group by 1",
    "total": "select sum(n) as n from monthly",
}


def define(shop, transforms=CHAIN):
    return shop.define({"transforms": transforms}, orders={"segmentation": BY_COUNTRY})


def asked(tick):
    return [sorted(k.to_user_string() for k in run.asset_selection) for run in tick.run_requests]


def launch(shop, tick):
    [request] = tick.run_requests
    return shop.definitions.resolve_job_def(FOLLOW).execute_in_process(
        instance=shop.instance,
        asset_selection=request.asset_selection,
        tags=request.tags,
        raise_on_error=False,
    )


def total(shop):
    return seg_assets.read_table("total", config=shop.config)["n"].to_pylist()


def test_transforms_hang_below_published_tables_and_tell_their_strategy(shop):
    scheduled = {**CHAIN, "total": {"sql": CHAIN["total"], "schedule": "0 2 * * *"}}
    definitions = define(shop, scheduled)

    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    deps = {name: {d.asset_key.to_user_string() for d in s.deps} for name, s in specs.items()}
    assert deps == {
        "orders_segments": set(),
        "orders": {"orders_segments"},
        "doubled_segments": {"orders"},
        "doubled": {"orders", "doubled_segments"},
        "monthly_segments": {"doubled"},
        "monthly": {"doubled", "monthly_segments"},
        "total": {"monthly"},
    }
    strategies = [specs[name].metadata["strategy"] for name in CHAIN]
    assert strategies == ["mapping", "timestamp", "full_reduction"]
    assert "month" in specs["monthly"].metadata["reason"].lower()
    assert CHAIN["total"] in specs["total"].metadata["sql"].value
    assert specs["total"].code_version == code_version(load_project(shop.config), "total")
    assert definitions.resolve_schedule_def("load_total_schedule").job_name == "load_total"


def test_everything_materialises_on_an_empty_lake_with_lineage_and_profiles(shop):
    define(shop)

    result = shop.materialize("orders", *CHAIN)

    assert result.success
    assert total(shop) == [420]
    assert shop.states("doubled") == dict.fromkeys(COUNTRIES, "MATERIALIZED")
    assert (
        "| twice | 0 | 40 | 60 |"
        in logged(result, "doubled_segments")["ES"].metadata["profile"].value
    )
    assert "| n | 0 | 420 | 420 |" in logged(result, "total")[None].metadata["profile"].value
    shown = logged(result, "doubled")[None].metadata
    assert shown["strategy"].value == "mapping"
    assert shown["dagster/column_lineage"].value.deps_by_column["twice"] == [
        dg.TableColumnDep(dg.AssetKey("orders"), "items")
    ]
    assert not shop.tick(FOLLOW).run_requests


def test_one_click_works_on_a_fresh_instance_and_dates_recompute_granules(shop):
    define(shop)
    assert "not published yet" in failure(shop.materialize("monthly"))
    seg_assets.run("orders", "doubled", config=shop.config)

    assert shop.materialize("monthly").success
    again = shop.load("monthly", first_day="2024-02-10", last_day="2024-03-01")

    assert list(shop.states("monthly").values()) == ["MATERIALIZED"] * 6
    assert logged(again, "monthly")[None].metadata["segments_read"].value == 2


def test_the_merge_follows_picked_partitions_of_a_transform(shop):
    define(shop)
    shop.materialize("orders", "doubled")
    shop.database.execute("delete from orders where id = 2")
    shop.load()

    assert shop.materialize("doubled_segments", keys=("ES", "ES")).success

    assert 2 in shop.ids("doubled")
    assert [run.job_name for run in shop.tick("seg_assets_merge").run_requests] == ["load_doubled"]


def test_transforms_can_share_a_run_with_partitions_of_their_table(shop):
    define(shop)
    shop.materialize("orders", *CHAIN)
    shop.database.execute("delete from orders where id = 1")

    result = shop.materialize("orders_segments", "orders", *CHAIN, keys=("DE", "DE"))

    assert (result.success, total(shop)) == (True, [400])


def test_one_run_takes_a_chain_after_a_load_from_outside_dagster(shop, monkeypatch):
    define(shop)
    assert not shop.tick(FOLLOW).run_requests
    seg_assets.run("orders", config=shop.config)

    first = shop.tick(FOLLOW)
    assert asked(first) == [sorted(CHAIN)]
    assert launch(shop, first).success
    idle = shop.tick(FOLLOW, first.cursor)
    with monkeypatch.context() as patch:
        patch.delattr(transform_sensor, "pending_changes")  # an idle tick opens no table
        assert not shop.tick(FOLLOW, idle.cursor).run_requests

    shop.database.execute("update orders set items = 0 where id = 1")
    seg_assets.run("orders", config=shop.config)
    second = launch(shop, shop.tick(FOLLOW, idle.cursor))
    assert (total(shop), list(logged(second, "doubled_segments"))) == ([400], ["DE"])

    idle = shop.tick(FOLLOW, idle.cursor)
    define(shop, {**CHAIN, "total": "select max(n) as n from monthly"})
    assert asked(shop.tick(FOLLOW, idle.cursor)) == [["total"]]


def test_nothing_is_launched_beside_a_run_that_includes_the_transform(shop):
    definitions = define(shop)
    shop.load()
    queued = shop.instance.create_run_for_job(definitions.resolve_job_def("load_doubled"))

    waiting = shop.tick(FOLLOW)
    shop.instance.report_run_canceled(queued)

    assert (asked(waiting), queued.run_id in waiting.skip_message) == ([], True)
    assert asked(shop.tick(FOLLOW, waiting.cursor)) == [sorted(CHAIN)]


def test_a_failing_transform_is_not_launched_at_every_tick_and_stops_no_other(shop, monkeypatch):
    broken = {"bad": "select country::integer as n from orders", "below": "from bad"}
    define(shop, {**broken, "good": "select id from orders"})
    shop.load()

    first = shop.tick(FOLLOW)
    assert "bad" in failure(launch(shop, first))
    second = shop.tick(FOLLOW, first.cursor)

    assert len(shop.ids("good")) == 6
    assert set(shop.states("bad").values()) == {"FAILED"}
    assert (asked(second), "tried again" in second.skip_message) == ([], True)
    monkeypatch.setattr(run_history, "RETRY_SECONDS", (0,))
    assert asked(shop.tick(FOLLOW, second.cursor)) == [["bad", "below"]]


def test_a_transform_follows_the_good_files_of_a_failed_run(shop):
    shop.define(
        {"transforms": {"copied": "select id from inbox"}},
        inbox={"source": {"path": "inbox/"}, "segmentation": {"type": "files", "values": ["*"]}},
    )
    (inbox := shop.config.with_name("inbox")).mkdir()
    for name, text in {"a.csv": "id,n\n1,1\n", "b.csv": "id,n\n2,2\n3,3,3\n"}.items():
        (inbox / name).write_text(text)
        os.utime(inbox / name, (1e9, 1e9))

    assert not shop.load("inbox").success

    assert launch(shop, shop.tick(FOLLOW)).success
    assert shop.ids("copied") == [1]


def test_a_project_without_transforms_does_not_load_their_code(shop):
    definitions = define(shop, {})
    program = (
        "import sys, seg_assets; seg_assets.load_definitions(sys.argv[1]); print(*sys.modules)"
    )

    modules = subprocess.check_output([sys.executable, "-c", program, shop.config], text=True)

    assert "seg_assets.query_analysis.query" not in modules
    assert "seg_assets.loaders.transforms" not in modules
    assert FOLLOW not in [sensor.name for sensor in definitions.sensors]
