"""A history is an asset below its table, and is materialised with it."""

import dagster as dg
import pyarrow as pa

import seg_assets
from seg_assets_tests.orchestration.conftest import BY_COUNTRY, logged

HISTORY = {"segmentation": BY_COUNTRY, "history": True}


def parents(definitions, *key):
    return definitions.resolve_asset_graph().get(dg.AssetKey(key)).parent_keys


def test_it_lies_between_its_table_and_the_transforms_that_read_it(shop):
    edits = {"sql": "select count(*) as n from orders_history", "history": True}
    definitions = shop.define({"transforms": {"edits": edits}}, orders=HISTORY)
    assert parents(definitions, "orders_history") == {dg.AssetKey("orders")}
    assert parents(definitions, "edits") == {dg.AssetKey("orders_history")}
    assert shop.load().success
    shop.database.execute("update orders set items = 0 where id = 1")

    result = shop.load()

    metadata = logged(result, "orders_history")[None].metadata
    assert metadata["dagster/row_count"].value == 7
    assert "2024-01-15" in metadata["preview"].value
    assert {"dagster/column_schema", "dagster/uri"} <= metadata.keys()
    [request] = shop.tick("seg_assets_transforms").run_requests
    assert logged(shop.materialize(dg.AssetSelection.assets(*request.asset_selection)), "edits")
    assert shop.status("edits_history").rows == 1


def test_it_follows_its_table_though_it_is_not_selected_and_not_a_picked_partition(shop):
    shop.define(orders=HISTORY)

    picked = shop.materialize("orders_segments", keys=("DE", "DE"))
    table = shop.materialize("orders")
    together = shop.materialize("orders_segments", "orders", "orders_history", keys=("DE", "FR"))
    alone = shop.materialize("orders_history")

    assert picked.success and not logged(picked, "orders_history")
    for result in (table, together, alone):
        assert result.success
        assert logged(result, "orders_history")[None].metadata["dagster/row_count"].value == 6


def test_a_decorated_function_has_a_history_under_its_prefix(tmp_path):
    @seg_assets.segmented_asset(key_prefix="crm", history=True, lake=str(tmp_path))
    def people(segment):
        return pa.table({"id": [1]})

    result = dg.materialize([people], selection=["crm/people", "crm/people_history"])

    assert people.key == dg.AssetKey(["crm", "people"])
    assert parents(people.definitions, "crm", "people_history") == {people.key}
    assert result.asset_materializations_for_node("crm__people")[-1].asset_key.path[-1] == (
        "people_history"
    )
    assert seg_assets.read_table("crm__people_history", people.project)["id"].to_pylist() == [1]
