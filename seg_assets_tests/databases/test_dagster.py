"""A database is one group, job and schedule in Dagster, whose assets follow the lake's listing."""

import dagster as dg
import pytest

import seg_assets
from seg_assets_tests.orchestration.conftest import failure

TOTAL = {"transforms": {"total": "select sum(n) as n from orders"}}


@pytest.fixture
def instance(tmp_path):
    (home := tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        yield instance


def definitions(shop):
    return seg_assets.load_definitions(shop.sandbox.file)


def load(defs, instance, **config):
    return defs.resolve_job_def("load_shop").execute_in_process(
        {"ops": {"seg_assets": {"config": config}}}, instance=instance, raise_on_error=False
    )


def tick(defs, instance, sensor):
    with dg.build_sensor_context(instance=instance, definitions=defs) as context:
        return defs.resolve_sensor_def(f"seg_assets_{sensor}").evaluate_tick(context)


def materialised(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {event.asset_key.path[-1]: event.metadata for event in events if not event.partition}


def test_new_tables_are_loaded_at_once_and_appear_after_a_reload(shop, instance):
    defs = definitions(shop.create("orders", "items").define(TOTAL, defaults={"history": True}))
    assert "shop has not been listed yet" in tick(defs, instance, "databases").skip_message

    first = load(defs, instance)

    assert first.success and (shop.rows("orders"), shop.rows("items_history")) == (2, 2)
    assert materialised(first)["shop"]["without_an_asset"].value == "items, orders"
    assert (
        "Reload the code location, to add items" in tick(defs, instance, "databases").skip_message
    )
    defs = definitions(shop)
    assert "Reload" not in tick(defs, instance, "databases").skip_message
    tick(defs, instance, "mirror")
    shown = instance.get_latest_materialization_event(dg.AssetKey("orders")).asset_materialization
    assert shown.metadata["dagster/row_count"].value == 2
    tables = {"shop", "orders", "items", "orders_history", "items_history"}
    assert materialised(load(defs, instance)).keys() == tables


def test_it_is_one_group_job_and_schedule_and_loads_with_the_source_down(shop):
    settings = {
        "defaults": {"schedule": "0 2 * * *"},
        "tables": {"items": {"schedule": "0 * * * *"}},
    }
    shop.create("orders", "items").define(**settings).run()

    repository = definitions(shop.define(url="${UNSET}", **settings)).get_repository_def()

    repository.load_all_definitions()
    assert {node.group_name for node in repository.asset_graph.asset_nodes} == {"shop"}
    assert {name for name in repository.job_names if name[0] != "_"} == {"load_shop", "load_items"}
    schedules = {each.job_name: each.cron_schedule for each in repository.schedule_defs}
    assert schedules == {"load_shop": "0 2 * * *", "load_items": "0 * * * *"}


def test_a_table_that_fails_or_is_gone_stops_no_other(shop, instance):
    shop.create("a", "b", "c").define(defaults={"types": {"n": "integer"}}).run()
    defs = definitions(shop)
    shop.create("new", '"订单"').database.execute(
        "update a set n = 'many'", "drop table b", "update new set n = 'more'", "update c set n = 1"
    )

    result = load(defs, instance)

    assert materialised(result).keys() == {"b", "c"}
    assert all(word in failure(result) for word in ("many", "more", "订单"))
    assert "no longer has b" in tick(defs, instance, "databases").skip_message


def test_dates_choose_among_the_tables(shop, instance):
    shop.create("items").database.execute("create table orders as select '2024-01-05' as day")
    dated = {"orders": {"segmentation": {"type": "range", "column": "day"}}}
    shop.define(tables=dated).run()

    result = load(definitions(shop), instance, first_day="2024-01-01", last_day="2024-01-31")

    assert result.success and materialised(result).keys() == {"shop", "orders"}


def test_picked_partitions_are_merged_by_the_databases_job(shop, instance):
    shop.create("orders", "items").define().run()
    load(defs := definitions(shop), instance)
    shop.database.execute("delete from orders where id = 1")
    dg.materialize(
        defs.assets, selection="orders_segments", partition_key="part-000", instance=instance
    )

    [request] = tick(defs, instance, "merge").run_requests

    assert (request.job_name, request.asset_selection) == ("load_shop", [dg.AssetKey("orders")])


def test_comments_show_in_dagster(pg_shop, instance):
    pg_shop.create("orders").database.execute(
        "comment on table orders is 'What was sold'", "comment on column orders.n is 'Items'"
    )
    pg_shop.define().run()

    entries = materialised(load(defs := definitions(pg_shop), instance))["orders"]

    assert defs.resolve_asset_graph().get(dg.AssetKey("orders")).description.startswith("What was")
    assert [c.description for c in entries["dagster/column_schema"].schema.columns] == [
        None,
        "Items",
    ]
