import sqlite3
from contextlib import closing
from types import ModuleType

import dagster as dg
import pandas as pd
import pyarrow as pa
import pytest

import seg_assets
from seg_assets import models
from seg_assets_tests.adopting.conftest import launch, materialised

BY_CODE = models.PredefinedSet(column="code", values=["DE", "FR"])


class Bank(dg.ConfigurableResource):
    rate: int


RESOURCES = {"bank": Bank(rate=3)}


@pytest.fixture
def rates():
    @seg_assets.segmented_asset(
        segmentation=BY_CODE,
        schedule="0 2 * * *",
        deps=["calendar"],
        group_name="money",
        owners=["team:fx"],
        tags={"tier": "1"},
        metadata={"unit": "EUR"},
        kinds={"pandas"},
    )
    def rates(segment: seg_assets.SegmentInfo, bank: Bank, context) -> pd.DataFrame:
        """Rates by country."""
        return pd.DataFrame({"code": segment.values, "rate": bank.rate, "run": context.run.run_id})

    return rates


def test_it_has_dagsters_usual_attributes(rates):
    spec = rates.specs_by_key[rates.key]

    assert (spec.key, spec.description.splitlines()[0]) == (
        dg.AssetKey("rates"),
        "Rates by country.",
    )
    assert (spec.group_name, spec.owners, spec.tags["tier"]) == ("money", ["team:fx"], "1")
    assert (spec.metadata["unit"], spec.kinds) == ("EUR", {"pandas", "python", "deltalake"})
    assert {dep.asset_key.path[0] for dep in spec.deps} == {"calendar", "rates_segments"}
    assert list(rates.segments.partitions_def.get_partition_keys()) == ["DE", "FR"]


def test_it_runs_between_other_assets_with_its_resources(rates):
    @dg.asset
    def calendar() -> None: ...

    @dg.asset(deps=[rates])
    def report() -> None: ...

    @dg.asset
    def total(rates: pd.DataFrame) -> int:
        return int(rates["rate"].sum())

    result = dg.materialize([calendar, rates, report, total], resources=RESOURCES)

    order = [name for name, _ in materialised(result)]
    assert order[:4] == ["calendar", "rates_segments", "rates_segments", "rates"]
    assert (sorted(order[4:]), result.output_for_node("total")) == (["report", "total"], 6)
    assert set(rates.read("pandas")["run"]) == {result.run_id}


def test_it_can_be_materialised_again_with_no_partition(rates, instance):
    for _ in range(2):
        result = dg.materialize([rates], resources=RESOURCES, instance=instance)

        assert materialised(result).count(("rates", None)) == 1
        assert set(rates.read("pandas")["run"]) == {result.run_id}


def test_an_asset_below_it_runs_in_a_job_without_segments(rates):
    @dg.asset(deps=[rates])
    def report() -> None: ...

    result = dg.materialize([rates, report], selection=[rates.key, report.key], resources=RESOURCES)

    assert materialised(result)[-2:] == [("rates", None), ("report", None)]


def test_its_definitions_have_its_job_schedule_and_sensor(rates, instance):
    own = dg.Definitions(assets=[rates], resources=RESOURCES)
    defs = dg.Definitions.merge(rates.definitions, own)

    assert [d.name for d in (*defs.schedules, *defs.sensors)] == [
        "load_rates_schedule",
        "rates_merge",
        "rates_mirror",
    ]
    assert launch(defs, "load_rates", instance).success
    assert rates.read().num_rows == 2


def test_a_missing_resource_is_told_when_definitions_load(rates):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match="bank"):
        dg.Definitions.validate_loadable(rates.definitions)


def test_a_module_loader_finds_it_and_may_prefix_it(rates):
    module = ModuleType("mine")
    module.rates = rates

    result = dg.materialize(
        dg.load_assets_from_modules([module], key_prefix="fx"), resources=RESOURCES
    )

    assert {("fx/rates_segments", "DE"), ("fx/rates", None)} <= set(materialised(result))
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True]


def test_it_takes_the_lake_and_connections_of_a_project(config, sqlite, monkeypatch, folder):
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")

    @seg_assets.segmented_asset(
        config=config,
        connection="shop",
        table="orders",
        max_parallel=2,
        key_prefix="erp",
        segmentation={"type": "range", "column": "id", "partitions": 2},
    )
    def orders(segment):
        with closing(sqlite3.connect(sqlite.url.removeprefix("sqlite:///"))) as database:
            yield pd.read_sql(f"select id from orders where {segment.filter}", database)

    assert dg.materialize([orders]).success

    assert sorted(orders.read()["id"].to_pylist()) == [1, 2, 3, 4, 5, 6]
    assert [path.name for path in (folder / "lake").iterdir() if path.name[0] not in "._"] == [
        "erp__orders"
    ]


def test_a_function_in_yaml_gets_resources_in_a_run_and_in_a_check(folder):
    (folder / "fx_loading.py").write_text(
        "import pyarrow\ndef rates(segment, bank): return pyarrow.table({'rate': [bank.rate]})"
    )
    (folder / "segments.yaml").write_text("tables: {t: {source: {function: 'fx_loading:rates'}}}")
    assets = seg_assets.load_definitions(required_resource_keys={"bank"}).assets

    dg.materialize(assets, resources=RESOURCES)
    alone = dg.materialize(
        assets, selection=dg.AssetSelection.all_asset_checks(), resources=RESOURCES
    )

    assert seg_assets.read_table("t")["rate"].to_pylist() == [3]
    assert [check.passed for check in alone.get_asset_check_evaluations()] == [True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"segmantation": "auto"}, "Did you mean segmentation"),
        ({"group": "a"}, "Did you mean group_name"),
        ({"segmentation": {"type": "range", "colum": "a"}}, "Did you mean column"),
        ({"connection": "erp"}, "there is no connection erp"),
        ({"timezone": "Paris"}, "no such time zone"),
        ({"segmentation": "accounts"}, "has no accounts"),
    ],
)
def test_a_mistake_names_the_function_and_the_way_out(arguments, message):
    def rates(segment):
        return pa.table({"n": [1]})

    with pytest.raises(seg_assets.ConfigError, match=f"@segmented_asset rates: .*{message}"):
        seg_assets.segmented_asset(**arguments)(rates)
