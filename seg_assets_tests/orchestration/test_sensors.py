from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from seg_assets.orchestration import run_history, sensors
from seg_assets_tests.orchestration.conftest import BY_COUNTRY, BY_REFERENCE, COUNTRIES, STRICT

MERGE = "seg_assets_merge"
KEYS = "load_orders_sensor"


def launch(shop, tick):
    [request] = tick.run_requests
    assert request.job_name in (None, "load_orders")
    return shop.load(tags=request.tags)


def test_the_merge_follows_picked_windows_once_and_reads_no_others(shop):
    start = datetime.now(UTC).date() - timedelta(days=9)
    shop.database.execute(f"update orders set day = date('{start}', id || ' days')")
    shop.define(
        orders={"segmentation": {"type": "workflow_dates", "column": "day", "start": str(start)}}
    )
    assert not shop.tick(MERGE).run_requests
    shop.materialize("orders_segments", keys=[str(start + timedelta(days=n)) for n in (2, 3)])

    tick = shop.tick(MERGE)

    assert not shop.tick(MERGE, tick.cursor).run_requests
    assert launch(shop, tick).success
    assert shop.ids() == [2, 3]
    assert not shop.tick(MERGE, tick.cursor).run_requests


def test_the_merge_waits_for_a_failed_partition(shop):
    shop.define(orders={"segmentation": BY_COUNTRY, **STRICT})
    shop.database.execute("update orders set items = 'many' where id = 2")
    shop.materialize("orders_segments", keys=("DE", "FR"))

    blocked = shop.tick(MERGE)
    shop.database.execute("update orders set items = 20 where id = 2")
    shop.materialize("orders_segments", keys=("ES", "ES"))

    assert not blocked.run_requests
    assert launch(shop, shop.tick(MERGE, blocked.cursor)).success
    assert len(shop.ids()) == 6


def test_no_merge_is_launched_beside_one_that_is_about_to_run(shop):
    definitions = shop.define(orders={"segmentation": BY_COUNTRY})
    shop.materialize("orders_segments", keys=("DE", "DE"))
    queued = shop.instance.create_run_for_job(definitions.resolve_job_def("load_orders"))

    waiting = shop.tick(MERGE)
    shop.instance.report_run_canceled(queued)

    assert not waiting.run_requests
    assert len(shop.tick(MERGE, waiting.cursor).run_requests) == 1


@pytest.mark.parametrize(("others", "merges"), [([], 1), (["orders"], 0)])
def test_a_backfill_that_includes_the_table_is_left_to_merge_it(shop, others, merges):
    shop.define(orders={"segmentation": BY_COUNTRY})
    assets = [dg.AssetKey(name) for name in ("orders_segments", *others)]
    shop.instance.add_backfill(
        PartitionBackfill("b", BulkActionStatus.REQUESTED, False, {}, 0.0, asset_selection=assets)
    )
    picked = shop.materialize("orders_segments", keys=("DE", "ES"))
    shop.instance.add_run_tags(picked.run_id, {"dagster/backfill": "b"})

    assert len(shop.tick(MERGE).run_requests) == merges


def test_a_new_reference_value_gets_a_partition_and_a_run(shop):
    shop.define(orders={"segmentation": BY_REFERENCE})
    launch(shop, shop.tick(KEYS))
    assert not shop.tick(KEYS).run_requests
    shop.database.execute(
        "insert into countries values ('IT')", "insert into orders (id, country) values (7, 'IT')"
    )

    tick = shop.tick(KEYS)

    assert shop.states() == {**dict.fromkeys(COUNTRIES, "MATERIALIZED"), "IT": None}
    assert launch(shop, tick).success
    assert (shop.states()["IT"], shop.ids()[-1]) == ("MATERIALIZED", 7)


def test_values_that_failed_are_tried_again_but_not_at_every_tick(shop, monkeypatch):
    shop.define(orders={"segmentation": BY_REFERENCE, **STRICT})
    shop.database.execute("update orders set items = 'many' where id = 2")
    ticks = 0
    while (tick := shop.tick(KEYS)).run_requests and ticks < 5:
        assert not launch(shop, tick).success
        ticks += 1

    assert ticks <= 2
    assert "tried again" in tick.skip_message
    monkeypatch.setattr(run_history, "RETRY_SECONDS", (0, 0, 0))
    assert len(shop.tick(KEYS).run_requests) == 1


def test_a_tick_that_cannot_read_the_reference_says_why(shop):
    shop.define(orders={"segmentation": {**BY_REFERENCE, "object": "nowhere"}})

    assert "nowhere" in shop.tick(KEYS).skip_message


def test_a_billed_engine_is_polled_only_on_request(shop, monkeypatch):
    looks = []
    monkeypatch.setattr(sensors, "pending_changes", lambda *given: looks.append(given) or ((), ()))

    def define(**settings):
        top = {"connections": {"shop": {"url": "${WAREHOUSE}", **settings}}}
        return shop.define(top, orders={"segmentation": BY_REFERENCE}).resolve_sensor_def(KEYS)

    define()
    monkeypatch.setenv("WAREHOUSE", "bigquery://project/dataset")
    assert "`connections.shop.poll_seconds`" in shop.tick(KEYS).skip_message
    assert not looks

    assert define(poll_seconds=3600).minimum_interval_seconds == 3600
    shop.tick(KEYS)
    assert len(looks) == 1


def test_accounts_are_not_listed_unasked_on_a_billed_engine(shop, monkeypatch):
    monkeypatch.setattr(
        sensors, "pending_changes", lambda *_: pytest.fail("the accounts were listed")
    )
    accounts = {"query": "select name from tenants", "connection": "warehouse"}
    connections = {
        "shop": {"url": "sqlite:///{account}.db", "accounts": accounts},
        "warehouse": {"url": "bigquery://project/dataset"},
    }
    shop.define({"connections": connections}, orders={"segmentation": {"type": "accounts"}})

    assert "`connections.warehouse.poll_seconds`" in shop.tick(KEYS).skip_message
