import dagster as dg
import pytest

from seg_assets_tests.orchestration.conftest import BY_COUNTRY, STRICT, failure, logged

SPREAD = {"spread": 2}


def said(shop, result, step):
    entries = shop.instance.all_logs(result.run_id)
    return " ".join(e.user_message for e in entries if e.step_key == f"seg_assets.{step}")


def test_shares_read_and_the_merge_follows_once(shop):
    shop.define(SPREAD, orders={"segmentation": BY_COUNTRY})

    result = shop.load(full=True)

    assert "segments: DE, FR" in said(shop, result, "share_1")
    assert "segments: ES" in said(shop, result, "share_2")
    assert "reading 0 of 3" in said(shop, result, "merge")
    assert logged(result, "orders")[None].metadata["segments_read"].value == 3
    assert set(shop.states().values()) == {"MATERIALIZED"} and shop.ids() == [1, 2, 3, 4, 5, 6]


def test_picked_partitions_are_shared_and_wait_for_their_merge(shop):
    shop.define(SPREAD, orders={"segmentation": BY_COUNTRY})

    result = shop.materialize("orders_segments", keys=("ES", "FR"))

    assert "segments: FR" in said(shop, result, "share_2")
    assert logged(result).keys() == {"ES", "FR"} and shop.status().rows is None
    assert shop.status().picked_at is not None


def test_a_segment_that_fails_in_a_share_is_reported_by_the_merge(shop):
    shop.database.execute("update orders set items = 'many' where id = 1")
    shop.define(SPREAD, orders={"segmentation": BY_COUNTRY, **STRICT})

    result = shop.load()

    assert "DE" in failure(result) and shop.states()["DE"] == "FAILED"


@pytest.mark.parametrize("job", ["load_orders", "load_total", "seg_assets_transforms"])
def test_each_job_takes_the_deployments_executor(shop, job):
    transforms = {"total": {"sql": "select sum(items) as items from orders"}}
    ours = shop.define(SPREAD | {"transforms": transforms}, orders={"segmentation": BY_COUNTRY})

    merged = dg.Definitions.merge(ours, dg.Definitions(executor=dg.multiprocess_executor))

    assert merged.resolve_job_def(job).executor_def.name == "multiprocess"
