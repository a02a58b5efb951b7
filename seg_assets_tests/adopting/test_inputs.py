import subprocess
import sys

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import seg_assets
from seg_assets_tests.adopting.conftest import materialised

BY_COUNTRY = dg.DynamicPartitionsDefinition(name="orders_segments")

DEFINITIONS = """\
import dagster as dg
import pandas as pd
import seg_assets


class Rate(dg.ConfigurableResource):
    value: int


@dg.asset
def worth(orders: pd.DataFrame, rate: Rate) -> int:
    return int(orders["items"].sum()) * rate.value


@dg.asset(deps=["totals"])
def report(worth: int) -> None:
    open("report.txt", "w").write(str(worth))


@dg.asset(deps=["broken"])
def never() -> None:
    open("never.txt", "w")


defs = dg.Definitions.merge(
    dg.Definitions([worth, report, never], resources={"rate": Rate(value=2)}),
    seg_assets.load_definitions("segments.yaml"),
)
"""


@pytest.fixture
def assets(config):
    seg_assets.run(config=config)
    return seg_assets.load_definitions(config).assets


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.Table])
def test_a_table_comes_as_the_annotation_asks(assets, kind):
    @dg.asset
    def size(orders: kind):
        return type(orders), len(orders)

    result = dg.materialize([*assets, size], selection=[size])

    assert result.output_for_node("size") == (kind, 6)


def test_another_annotation_is_refused(assets):
    @dg.asset
    def size(orders: list[int]): ...

    with pytest.raises(dg.Failure, match="Annotate the argument as pandas"):
        dg.materialize([*assets, size], selection=[size])


def test_a_partition_is_what_was_last_read_for_it(assets, sqlite, instance):
    @dg.asset(partitions_def=BY_COUNTRY, backfill_policy=dg.BackfillPolicy.single_run())
    def ids(orders_segments: pd.DataFrame) -> None:
        seen.append(sorted(orders_segments["id"]))

    def run(selection, **where):
        return dg.materialize([*assets, ids], selection=selection, instance=instance, **where)

    seen = []
    instance.add_dynamic_partitions("orders_segments", ["DE", "ES", "FR", "IT"])
    sqlite.insert("orders", [(7, "ES", "2024-07-15", 70)])
    ends = {"dagster/asset_partition_range_start": "DE", "dagster/asset_partition_range_end": "ES"}

    run("ids", partition_key="ES")
    with pytest.raises(dg.Failure, match="segment IT has not been read yet"):
        run("ids", partition_key="IT")
    together = run(["orders_segments", "ids"], partition_key="ES")
    run("ids", tags=ends)

    assert seen == [[2, 3], [2, 3, 7], [1, 2, 3, 7]]
    assert materialised(together) == [("orders_segments", "ES"), ("ids", "ES")]
    assert seg_assets.read_table("orders").num_rows == 6


@pytest.mark.slow
def test_the_default_executor_runs_a_users_assets_below_the_tables_that_loaded(
    config, folder, instance
):
    broken = "tables:\n  broken: {source: {connection: shop, table: gone}}\n"
    config.write_text(config.read_text().replace("tables:\n", broken))
    (folder / "mine.py").write_text(DEFINITIONS)
    selection = 'not tag:"seg_assets/part"="segments"'
    command = ["-m", "dagster", "asset", "materialize", "-f", "mine.py", "--select", selection]

    ended = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=300)

    assert "multiprocess executor" in ended.stderr, ended.stderr
    assert (folder / "report.txt").read_text() == "420"
    assert ended.returncode != 0
    assert not (folder / "never.txt").exists()
