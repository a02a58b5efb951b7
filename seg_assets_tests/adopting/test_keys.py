import dagster as dg
import pytest

import seg_assets
from seg_assets_tests.adopting.conftest import launch, materialised, tick
from seg_assets_tests.orchestration.conftest import failure

WITHOUT_SEGMENTS = dg.AssetSelection.all() - dg.AssetSelection.tag("seg_assets/part", "segments")


def key(text):
    return dg.AssetKey.from_user_string(text)


def test_everything_follows_the_keys_that_the_hook_gives(config, instance):
    def shape(spec, of):
        spec = spec.replace_attributes(key=key(f"raw/{of.name}/{of.part}"), owners=["team:data"])
        return spec.merge_attributes(deps=["orders"] if of.name == "countries" else [])

    ours = seg_assets.load_definitions(config, get_asset_spec=shape, group_name="erp")
    defs = dg.Definitions.merge(ours, dg.Definitions(assets=[dg.AssetSpec("orders")]))

    graph = defs.resolve_asset_graph()
    assert graph.get(key("raw/orders/segments")).parent_keys == {key("raw/countries/table")}
    assert graph.get(key("raw/countries/segments")).parent_keys == {key("orders")}
    table = graph.get(key("raw/orders/table"))
    assert (table.owners, table.group_name) == (["team:data"], "erp")
    assert table.kinds == {"sql", "deltalake"}
    assert launch(defs, "load_raw__countries__table", instance).success

    [request] = tick(defs, "load_raw__orders__table_sensor", instance).run_requests
    assert instance.get_dynamic_partitions("raw__orders__segments") == ["DE", "ES", "FR"]
    result = launch(defs, "load_raw__orders__table", instance, request)
    assert ("raw/orders/segments", "FR") in materialised(result)
    assert [(c.asset_key, c.passed) for c in result.get_asset_check_evaluations()] == 2 * [
        (table.key, True)
    ]
    instance.wipe_assets([table.key])
    tick(defs, "seg_assets_mirror", instance)
    assert instance.get_latest_materialization_event(table.key)

    [request] = tick(defs, "seg_assets_transforms", instance).run_requests
    assert request.asset_selection == [key("raw/totals/table")]
    [built] = launch(defs, "seg_assets_transforms", instance).get_asset_materialization_events()
    lineage = built.materialization.metadata["dagster/column_lineage"].value
    assert [dep.asset_key for dep in lineage.deps_by_column["items"]] == [table.key]


def test_two_projects_may_have_tables_of_one_name(config, instance):
    (other := config.with_name("other.yaml")).write_text("lake: other\n" + config.read_text())
    defs = dg.Definitions.merge(
        seg_assets.load_definitions(config, key_prefix="eu"),
        seg_assets.load_definitions(other, key_prefix=["us", "east"]),
    )
    dg.Definitions.validate_loadable(defs)

    assert launch(defs, "load_us__east__countries", instance).success
    assert launch(defs, "load_us__east__orders", instance).success

    assert seg_assets.read_table("orders", other).num_rows == 6
    assert instance.get_dynamic_partitions("us__east__orders_segments") == ["DE", "ES", "FR"]
    assert instance.get_dynamic_partitions("eu__orders_segments") == []


def test_two_projects_do_not_overwrite_each_others_table(config, instance):
    defs = dg.Definitions.merge(
        *(seg_assets.load_definitions(config, key_prefix=prefix) for prefix in ("eu", "us"))
    )

    result = launch(defs, "load_eu__countries", instance)

    assert "eu/countries and us/countries are both the table countries" in failure(result)
    assert not config.with_name("lake").exists()


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda spec, of: None, "gives no AssetSpec"),
        (lambda spec, of: spec.replace_attributes(key=of.name), "a key of its own"),
        (lambda spec, of: dg.AssetSpec(spec.key), "changes the partitions"),
        (lambda spec, of: spec.merge_attributes(deps=["totals"]), "countries below totals"),
    ],
)
def test_a_hook_that_would_break_the_project_is_refused(config, hook, message):
    with pytest.raises(seg_assets.ConfigError, match=message):
        seg_assets.load_definitions(config, get_asset_spec=hook)


def test_a_job_over_everything_but_segments_is_unpartitioned(config, instance):
    @dg.asset(deps=["totals"])
    def report() -> None: ...

    own = dg.Definitions(assets=[report], jobs=[dg.define_asset_job("nightly", WITHOUT_SEGMENTS)])
    defs = dg.Definitions.merge(seg_assets.load_definitions(config), own)

    assert defs.resolve_job_def("nightly").partitions_def is None
    assert materialised(launch(defs, "nightly", instance))[-1] == ("report", None)


def test_an_asset_of_the_users_may_lie_between_two_tables(config, instance):
    @dg.asset(deps=["countries"])
    def approved() -> None: ...

    def shape(spec, of):
        return spec.merge_attributes(deps=[approved] if of.name == "orders" else [])

    assets = seg_assets.load_definitions(config, get_asset_spec=shape).assets

    result = dg.materialize([*assets, approved], selection=WITHOUT_SEGMENTS, instance=instance)

    order = [name for name, partition in materialised(result) if partition is None]
    assert order == ["countries", "approved", "orders", "totals"]
