import dagster as dg
import pytest

import seg_assets
from seg_assets.config.loader import load_project
from seg_assets_tests.orchestration.conftest import BY_COUNTRY, BY_REFERENCE, COUNTRIES

PROJECT = """\
timezone: Europe/Paris
connections:
  shop: {url: "${URL_THAT_IS_NOT_SET}"}
tables:
  orders:
    source: {connection: shop, table: orders}
    schedule: "0 2 * * *"
    expect_every: 1d
"""


@pytest.fixture
def config(tmp_path):
    (file := tmp_path / "segments.yaml").write_text(PROJECT)
    return file


def test_definitions_load_with_no_source_and_no_secret_and_write_nothing(config):
    definitions = seg_assets.load_definitions(config)

    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert graph.get(dg.AssetKey("orders")).parent_keys == {dg.AssetKey("orders_segments")}
    assert graph.get(dg.AssetKey("orders_segments")).partitions_def.name == "orders_segments"
    assert {key.name for key in graph.asset_check_keys} == {"completeness", "freshness"}
    assert list(config.parent.iterdir()) == [config]


def test_the_job_is_unpartitioned_and_schedules_and_sensors_are_on(config):
    definitions = seg_assets.load_definitions(load_project(config))

    job = definitions.resolve_job_def("load_orders")
    assert (job.partitions_def, job.executor_def.name) == (None, "in_process")
    [schedule] = definitions.schedules
    assert (schedule.job_name, schedule.cron_schedule) == ("load_orders", "0 2 * * *")
    assert schedule.execution_timezone == "Europe/Paris"
    assert {d.default_status.value for d in (schedule, *definitions.sensors)} == {"RUNNING"}


@pytest.mark.parametrize("cron", ["nightly", "0 25 * * *", "0 0 30 2 *", "* * * * * *", ""])
def test_a_bad_schedule_is_told_with_its_line(config, cron):
    config.write_text(PROJECT.replace("0 2 * * *", cron))

    with pytest.raises(seg_assets.ConfigError, match=r"segments.yaml:7: orders: .* not a cron"):
        seg_assets.load_definitions(config)


def test_a_project_with_no_tables_loads(config):
    config.write_text("tables: {}")

    assert not seg_assets.load_definitions(config).resolve_all_asset_specs()


def test_two_projects_merge_with_the_users_own_definitions(config):
    (other := config.with_name("other.yaml")).write_text(PROJECT.replace("  orders:", "  more:"))
    own = dg.Definitions(assets=[dg.AssetSpec("own")], executor=dg.multiprocess_executor)

    merged = dg.Definitions.merge(
        seg_assets.load_definitions(config), seg_assets.load_definitions(other, name="other"), own
    )

    dg.Definitions.validate_loadable(merged)
    assert len(merged.resolve_all_asset_specs()) == 5


def test_listed_values_are_static_partitions(shop):
    shop.define(orders={"segmentation": {**BY_COUNTRY, "rest": "load"}})

    assert list(shop.states()) == [*COUNTRIES, "(rest)"]


def test_a_reference_table_of_the_project_is_upstream(shop):
    reference = {"source": {"connection": "shop", "table": "countries"}}

    definitions = shop.define(orders={"segmentation": BY_REFERENCE}, countries=reference)

    segments = definitions.resolve_asset_graph().get(dg.AssetKey("orders_segments"))
    assert segments.parent_keys == {dg.AssetKey("countries")}


def test_a_table_may_have_a_name_that_dagster_reserves(shop):
    shop.define(config={}, config_completeness={}, **{"class": {}})

    assert shop.load("config").success
    assert shop.ids("config") == [1, 2, 3, 4, 5, 6]
