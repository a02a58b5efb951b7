"""A failure or a blocking check holds back what is below it, and nothing else."""

import os

import dagster as dg
import pyarrow as pa
import pytest
from dagster._core.remote_representation.external_data import RepositorySnap
from dagster._serdes import serialize_value

import seg_assets
from seg_assets.commands import run as run_command
from seg_assets_tests.orchestration.conftest import BY_REFERENCE, STRICT, failure

EVERYTHING = dg.AssetSelection.all() - dg.AssetSelection.tag("seg_assets/part", "segments")
COUNTRIES = {"source": {"connection": "shop", "table": "countries"}}
TRANSFORMS = {
    "transforms": {
        "sold": {"sql": "select sum(items) as n from orders"},
        "codes": {"sql": "select count(*) as n from countries"},
    }
}


def below(table):
    return dg.asset(name=f"below_{table}", deps=[table])(lambda: None)


def gate(table, passed):
    @dg.asset_check(asset=table, name="gate", blocking=True)
    def check(rows: pa.Table):
        return dg.AssetCheckResult(passed=passed, metadata={"rows": len(rows)})

    return check


def merged(ours, assets=(), checks=()):
    jobs = [dg.define_asset_job("everything", EVERYTHING)]
    return dg.Definitions.merge(ours, dg.Definitions([*assets], asset_checks=checks, jobs=jobs))


def execute(shop, definitions, job="everything", **settings):
    return definitions.resolve_job_def(job).execute_in_process(
        instance=shop.instance, raise_on_error=False, **settings
    )


def materialised(events):
    keys = (event.asset_key.path[-1] for event in events if event.is_step_materialization)
    return {key for key in keys if not key.endswith("_segments")}


def checks_of(result):
    return {(e.asset_key.path[-1], e.check_name): e for e in result.get_asset_check_evaluations()}


@pytest.fixture
def broken(shop):
    """`orders` fails, and `countries` on the same connection does not."""
    shop.database.execute("update orders set items = 'many' where id = 1")
    return shop


@pytest.mark.parametrize("spread", [1, 2])
def test_a_failed_table_holds_back_only_what_is_below_it(broken, spread):
    ours = broken.define(TRANSFORMS | {"spread": spread}, orders=STRICT, countries=COUNTRIES)

    result = execute(broken, merged(ours, map(below, ["orders", "countries", "sold", "codes"])))

    assert materialised(result.all_events) == {
        "countries",
        "below_countries",
        "codes",
        "below_codes",
    }
    assert "many" in failure(result) and not result.success
    assert set(broken.states().values()) == {"FAILED"}
    results = checks_of(result)
    assert not results["orders", "completeness"].passed
    assert results["countries", "completeness"].target_materialization_data
    assert broken.instance.get_run_by_id(result.run_id).tags["dagster/retry_strategy"]


def test_with_nothing_below_the_good_tables_the_loading_step_fails_itself(broken):
    result = execute(broken, merged(broken.define(orders=STRICT, countries=COUNTRIES)))

    assert [event.step_key for event in result.get_step_failure_events()] == ["seg_assets.load"]
    assert materialised(result.all_events) == {"countries"}


def test_a_run_without_our_checks_holds_back_no_more(broken):
    ours = broken.define(orders=STRICT, countries=COUNTRIES)
    job = dg.define_asset_job("unchecked", EVERYTHING.without_checks())
    definitions = dg.Definitions.merge(ours, dg.Definitions([below("countries")], jobs=[job]))

    result = execute(broken, definitions, "unchecked")

    assert "many" in failure(result) and "below_countries" in materialised(result.all_events)


@pytest.mark.parametrize("passed", [True, False])
def test_a_blocking_check_holds_back_only_what_is_below_it(shop, passed):
    shop.database.execute("create table by_code as select * from orders")
    by_code = {"source": {"connection": "shop", "table": "by_code"}, "segmentation": BY_REFERENCE}
    ours = shop.define(TRANSFORMS, orders={}, countries=COUNTRIES, by_code=by_code)

    result = execute(shop, merged(ours, checks=[gate("countries", passed)]))

    held = {"codes", "by_code"} if passed else set()
    assert materialised(result.all_events) == {"orders", "countries", "sold", *held}
    assert result.success == passed


def test_a_tables_job_runs_the_users_checks_on_it(shop):
    definitions = merged(shop.define(orders={}, countries=COUNTRIES), checks=[gate("orders", True)])

    result = execute(shop, definitions, "load_orders")

    assert checks_of(result)["orders", "gate"].metadata["rows"].value == 6
    assert materialised(result.all_events) == {"orders"}


@pytest.mark.parametrize("table", ["orders", "countries", "sold"])
def test_each_tables_job_takes_the_same_run_config(shop, table):
    shop.define(TRANSFORMS, orders={}, countries=COUNTRIES)
    shop.definitions.get_repository_def().load_all_definitions()
    assert shop.load("orders").success and shop.load(table).success

    [event] = shop.load(table, full=True).get_asset_materialization_events()[-1:]

    assert event.materialization.metadata["segments_read"].value == 1


@pytest.mark.parametrize("spread", [1, 2])
def test_a_check_in_a_shared_step_can_be_executed_alone(shop, spread):
    definitions = shop.define({"spread": spread}, orders={}, countries=COUNTRIES)
    assert shop.load().success

    snapshot = RepositorySnap.from_def(definitions.get_repository_def())
    result = shop.materialize(dg.AssetSelection.checks_for_assets("orders"))

    assert [check.execution_set_identifier for check in snapshot.asset_check_nodes] == [None] * 2
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True]
    assert not result.get_asset_materialization_events()


def test_tables_of_one_connection_show_one_instant(shop, monkeypatch):
    shop.database.execute("pragma journal_mode = wal")
    ours = shop.define(orders={}, countries=COUNTRIES)
    deliver = run_command._deliver

    def write_after_each_table(*arguments):
        shop.database.execute(
            "insert into countries values ('x')", "delete from orders where id = 1"
        )
        return deliver(*arguments)

    monkeypatch.setattr(run_command, "_deliver", write_after_each_table)

    assert execute(shop, merged(ours)).success
    assert (shop.status("orders").rows, shop.status("countries").rows) == (6, 3)


@pytest.mark.parametrize(("above", "spread"), [("countries", 1), ("codes", 1), ("countries", 2)])
def test_a_users_asset_may_stand_between_two_of_ours(shop, above, spread):
    shop.define(TRANSFORMS | {"spread": spread}, orders={}, countries=COUNTRIES)

    def after_theirs(spec, of):
        return spec.merge_attributes(deps=[f"below_{above}"] if of.name == "orders" else [])

    ours = seg_assets.load_definitions(shop.config, get_asset_spec=after_theirs)
    result = execute(shop, merged(ours, [below(above)]))

    order = [e.asset_key.path[-1] for e in result.get_asset_materialization_events()]
    assert result.success and len(checks_of(result)) == 2
    assert order.index(above) < order.index(f"below_{above}") < order.index("orders")
    assert execute(shop, merged(ours, [below(above)]), "load_orders").success


def with_default_executor():
    ours = seg_assets.load_definitions(os.environ["SEG_ASSETS_CONFIG"])
    return merged(ours, map(below, ["orders", "countries"])).resolve_job_def("everything")


def test_the_default_executor_starts_no_process_for_each_table(broken, monkeypatch):
    broken.define(orders=STRICT, countries=COUNTRIES, more=COUNTRIES, yet_more=COUNTRIES)
    monkeypatch.setenv("SEG_ASSETS_CONFIG", str(broken.config))
    job = dg.reconstructable(with_default_executor)

    with dg.execute_job(job, broken.instance) as result:
        started = {e.step_key for e in result.all_events if e.is_step_start}
        assert started == {"seg_assets.load", "seg_assets.report_failures", "below_countries"}
        assert "many" in failure(result)
    again = dg.ReexecutionOptions.from_failure(result.run_id, broken.instance)
    with dg.execute_job(job, broken.instance, reexecution_options=again) as result:
        assert "From asset failure" in failure(result)


def test_definitions_grow_in_line_with_the_tables(shop):
    def size(tables):
        repository = shop.define(**{f"t{n}": {} for n in range(tables)}).get_repository_def()
        return len(serialize_value(RepositorySnap.from_def(repository)))

    assert size(40) < 10 * size(4)
