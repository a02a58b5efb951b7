from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from seg_assets.orchestration import step
from seg_assets_tests.orchestration.conftest import (
    BY_COUNTRY,
    BY_REFERENCE,
    COUNTRIES,
    STRICT,
    Deployment,
    failure,
    fill,
    logged,
)
from seg_assets_tests.servers import PASSWORD, Database

ALL = [1, 2, 3, 4, 5, 6]
BY_QUARTER = {"type": "range", "column": "day", "lower": {"parameter": "start"}}
START = {"parameters": {"start": "2024-01-01"}}
GREEN = dict.fromkeys(COUNTRIES, "MATERIALIZED")


def days_ago(days):
    return str(datetime.now(UTC).date() - timedelta(days=days))


@pytest.fixture
def daily(shop):
    """Order n is n - 1 days old, and a run looks at yesterday and today."""
    shop.database.execute(
        *(f"update orders set day = '{days_ago(n - 1)}' where id = {n}" for n in ALL)
    )
    segmentation = {"type": "workflow_dates", "column": "day", "start": days_ago(5)}
    shop.define(orders={"segmentation": segmentation, "perimeter": {"days": {"min": 1}}})
    return shop


def test_one_run_on_a_fresh_instance_publishes_and_describes_each_partition(shop):
    shop.define(START, orders={"segmentation": BY_QUARTER})

    result = shop.load()

    assert result.success
    assert shop.ids() == ALL
    assert shop.states() == dict.fromkeys(["2024-Q1", "2024-Q2", "(null)"], "MATERIALIZED")
    events = logged(result)
    versions = {key: event.tags["dagster/data_version"] for key, event in events.items()}
    assert versions == {segment.key: segment.version for segment in shop.status().segments}
    second = events["2024-Q2"].metadata
    assert second["dagster/partition_row_count"].value == 3
    assert "2024-04-01" in second["filter"].value
    assert "| items | 0 | 40 | 60 |" in second["profile"].value


def test_the_merge_shows_schema_rows_preview_and_segment_sizes(shop):
    shop.database.execute("update orders set country = '<b>|*' where id = 1")
    shop.define(orders={"segmentation": {**BY_COUNTRY, "rest": "load"}})

    result = shop.load()

    merge = logged(result, "orders")[None]
    shown = {name: entry.value for name, entry in merge.metadata.items()}
    columns = [column.name for column in shown["dagster/column_schema"].columns]
    assert columns == ["id", "country", "day", "items"]
    assert shown["dagster/row_count"] == 6
    assert r"| 1 | \<b\>\|\* | 2024-01-15 | 10 |" in shown["preview"]
    assert "| FR | 3 |" in shown["rows_per_segment"]
    assert merge.tags["dagster/data_version"] == shop.status().version
    [check] = result.get_asset_check_evaluations()
    assert (check.check_name, check.passed) == ("completeness", True)
    assert check.metadata["source_rows"].value == check.metadata["loaded_rows"].value == 6


def test_without_previews_no_value_is_logged(shop):
    shop.database.execute("update orders set country = 'planted'")
    shop.define({"preview": False}, orders={"history": True})

    events = shop.load().get_asset_materialization_events()

    shown = [event.step_materialization_data.materialization.metadata for event in events]
    assert any("profile" in entries for entries in shown)
    assert "planted" not in str(shown)


def test_only_partitions_that_changed_are_logged(shop):
    shop.define(orders={"segmentation": BY_COUNTRY})
    first = logged(shop.load(), "orders")[None]

    unchanged = shop.load()
    shop.database.execute("update orders set items = 0 where country = 'ES'")
    changed = shop.load()

    assert (list(logged(unchanged)), list(logged(changed))) == ([], ["ES"])
    version = "dagster/data_version"
    assert logged(unchanged, "orders")[None].tags[version] == first.tags[version]
    assert logged(changed, "orders")[None].tags[version] != first.tags[version]


def test_a_wiped_instance_is_refilled_beyond_the_perimeter(daily):
    daily.load()
    daily.instance.wipe_assets([dg.AssetKey("orders_segments")])
    assert set(daily.states().values()) == {None}

    result = daily.load()

    assert daily.states() == {days_ago(n): "MATERIALIZED" for n in range(6)}
    refilled = logged(result)[days_ago(5)].metadata
    assert refilled["dagster/partition_row_count"].value == 1
    assert f"| day | 0 | {days_ago(5)} | {days_ago(5)} |" in refilled["profile"].value


def test_a_range_takes_one_run_and_leaves_the_table_alone(shop):
    shop.define(orders={"segmentation": BY_COUNTRY})

    result = shop.materialize("orders_segments", keys=("ES", "FR"))

    assert result.success
    rows = {k: e.metadata["dagster/partition_row_count"].value for k, e in logged(result).items()}
    assert rows == {"ES": 2, "FR": 3}
    assert shop.states() == {**GREEN, "DE": None}
    assert shop.status().rows is None


def test_picked_partitions_are_logged_even_if_unchanged(shop):
    """A backfill waits for an event from each."""
    shop.define(orders={"segmentation": BY_COUNTRY})
    shop.load()

    assert set(logged(shop.materialize("orders_segments", keys=("DE", "ES")))) == {"DE", "ES"}


def test_windows_picked_with_their_table_are_merged_in_the_same_run(daily):
    result = daily.materialize("orders_segments", "orders", keys=(days_ago(4), days_ago(3)))

    assert result.success
    assert daily.ids() == [4, 5]


@pytest.mark.parametrize("picked", [True, False])
def test_a_failed_partition_alone_shows_as_failed_until_it_is_loaded(shop, picked):
    shop.define(orders={"segmentation": BY_COUNTRY, **STRICT})
    shop.load()
    shop.database.execute("update orders set items = 'many' where id = 2")

    result = shop.materialize("orders_segments", keys=("DE", "FR")) if picked else shop.load()

    assert failure(result).count("ES failed: ") == 1
    assert shop.states() == {**GREEN, "ES": "FAILED"}
    [seen] = shop.instance.fetch_observations(dg.AssetKey("orders_segments"), limit=9).records
    why = seen.asset_observation
    assert why.partition == "ES"
    assert failure(result).count(why.metadata["failed_because"].value) == 1
    assert logged(result, "orders") == {}
    assert [c.passed for c in result.get_asset_check_evaluations()] == ([] if picked else [False])

    # The rows are as they were, so the data version is too.
    shop.database.execute("update orders set items = 20 where id = 2")
    assert shop.load().success
    assert shop.states() == GREEN


def test_keys_that_leave_the_plan_leave_the_instance(shop):
    shop.define(START, orders={"segmentation": BY_QUARTER})
    shop.load()

    shop.load(parameters={"start": "2024-04-01"})

    assert set(shop.states()) == {"2024-Q2", "(null)"}
    assert shop.ids() == [4, 5, 6]


def test_a_picked_key_that_has_left_the_plan_fails_by_name(shop):
    shop.define(START, orders={"segmentation": BY_QUARTER})
    shop.instance.add_dynamic_partitions("orders_segments", ["1999-Q1"])

    result = shop.materialize("orders_segments", keys=("1999-Q1", "1999-Q1"))

    assert "1999-Q1" in failure(result)
    assert shop.load().success
    assert "1999-Q1" not in shop.states()


def test_awkward_values_are_partitions_of_their_own(shop):
    values = ["a|b", "a,b", "a...b", "O'Hara", "100%", "[x]"]
    shop.database.execute("delete from countries", "delete from orders")
    shop.database.insert("countries", [(value,) for value in values])
    shop.database.insert("orders (id, country)", enumerate(values, 1))
    shop.define(orders={"segmentation": BY_REFERENCE})

    assert shop.load().success
    assert list(shop.states().values()) == ["MATERIALIZED"] * 6


def test_dates_and_full_come_from_the_run_config(daily):
    asked = {"first_day": days_ago(3), "last_day": days_ago(2), "workers": 1}
    daily.load(**asked)

    again = daily.load(**asked, full=True)

    assert daily.ids() == [3, 4]
    assert logged(again, "orders")[None].metadata["segments_read"].value == 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"first_day": days_ago(9)}, f"`first_day` {days_ago(9)} is before the first window"),
        ({"last_day": days_ago(-400)}, f"`last_day` {days_ago(-400)} is in the future"),
    ],
)
def test_refused_days_leave_the_check_and_the_table_alone(daily, config, message):
    result = daily.load(**config)

    assert message in failure(result)
    assert not result.get_asset_check_evaluations()
    assert not daily.status().failed_runs


def test_days_of_one_quarter_leave_the_partitions_their_rows(shop):
    shop.define(START, orders={"segmentation": BY_QUARTER})
    shop.load()
    shop.database.execute("update orders set items = 0")

    events = logged(shop.load(first_day="2024-05-01", last_day="2024-05-31"))

    rows = {
        key: event.metadata["dagster/partition_row_count"].value for key, event in events.items()
    }
    assert rows == {"2024-Q2": 3}


def test_a_refused_parameter_leaves_the_check_alone(shop):
    shop.define(START, orders={"segmentation": BY_QUARTER})

    result = shop.load(parameters={"start": "soon"})

    assert "soon" in failure(result)
    assert not result.get_asset_check_evaluations()


def test_emptying_a_table_waits_for_allow_shrink(shop):
    shop.define(orders={"segmentation": BY_COUNTRY})
    shop.load()
    shop.database.execute("delete from orders")

    assert "repeat with `allow_shrink: true`." in failure(shop.load())
    assert shop.ids() == ALL
    assert shop.load(allow_shrink=True).success
    assert shop.ids() == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"first_day": "31/01/2024"}, "`first_day`: 31/01/2024 is not a date"),
        ({"first_day": "2024-02-01", "last_day": "2024-01-01"}, "Swap them"),
        ({"workers": -1}, "Use 1 or more"),
        ({"parameters": {"start": [1, 2]}}, "needs one value"),
        ({}, "Did you mean country?"),
    ],
)
def test_a_mistake_is_told_in_words(shop, config, message):
    shop.define(orders={"segmentation": {**BY_COUNTRY, "column": "contry"}})

    told = failure(shop.load(**config))

    assert message in told
    assert "Traceback" not in told


def test_a_failed_table_stops_no_other(shop):
    broken = {"source": {"connection": "shop", "table": "missing"}}
    shop.define(broken=broken, orders={"segmentation": BY_COUNTRY})

    result = shop.materialize("broken", "orders")

    assert "missing" in failure(result)
    assert (list(logged(result, "broken")), list(logged(result, "orders"))) == ([], [None])
    assert shop.states() == GREEN


def test_a_users_asset_below_the_table_runs_after_the_merge(shop):
    @dg.asset(deps=["orders"])
    def report():
        return dg.MaterializeResult(metadata={"rows": len(shop.ids())})

    ours = shop.define(orders={"segmentation": BY_COUNTRY})
    shop.definitions = dg.Definitions.merge(ours, dg.Definitions(assets=[report]))

    result = shop.materialize("orders", "report")

    assert logged(result, "report")[None].metadata["rows"].value == 6


def test_a_reference_table_and_its_dependant_load_in_one_run(shop):
    reference = {"source": {"connection": "shop", "table": "countries"}}
    shop.define(a_orders={"segmentation": BY_REFERENCE}, countries=reference)

    result = shop.materialize("a_orders", "countries")

    assert len(result.get_step_success_events()) == 2
    assert shop.states("a_orders") == GREEN


def test_checks_run_alone_compare_with_the_source_and_load_nothing(shop):
    shop.define(orders={"segmentation": BY_COUNTRY, "expect_every": "1d"})
    shop.load()
    shop.database.execute("delete from orders where id = 6")

    result = shop.materialize(dg.AssetSelection.checks_for_assets("orders"))

    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert (checks["completeness"].passed, checks["freshness"].passed) == (False, True)
    assert checks["completeness"].description.startswith("FR: ")
    assert shop.ids() == ALL


def test_no_password_is_logged_by_a_good_run_or_a_refused_one(shop, postgres, capfd):
    good = Deployment(shop.config.parent, fill(postgres), shop.instance)
    good.define(orders={"segmentation": BY_COUNTRY})
    assert good.load().success
    wrong = Database("postgres", postgres.url.replace(PASSWORD, f"{PASSWORD}-wrong"))
    refused = Deployment(shop.config.parent, wrong, shop.instance)
    refused.define(orders={"segmentation": BY_COUNTRY, "retries": 0})

    assert "authentication failed" in failure(refused.load())
    assert PASSWORD not in shop.everything_logged() + "".join(capfd.readouterr())


def test_a_cancelled_run_stops_also_when_its_signal_is_lost(shop, monkeypatch):
    shop.define(orders={"segmentation": BY_COUNTRY})
    load = step.run

    def cancelled_load(*arguments):
        shop.instance.report_run_canceling(shop.instance.get_runs(limit=1)[0])
        return load(*arguments)

    monkeypatch.setattr(step, "run", cancelled_load)

    result = shop.load()

    assert shop.instance.get_run_by_id(result.run_id).status == dg.DagsterRunStatus.CANCELED
