import json
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import pytest

import seg_assets
from seg_assets.commands.query import read_table
from seg_assets.commands.status import status
from seg_assets.config.loader import load_project
from seg_assets_tests.servers import Database

COUNTRIES = ["DE", "ES", "FR"]
BY_COUNTRY = {"type": "predefined_set", "column": "country", "values": COUNTRIES}
BY_REFERENCE = {
    "type": "dwh_attributes",
    "column": "country",
    "object": "countries",
    "attribute": "code",
}
# With this type fixed, a word in the column fails its segment.
STRICT = {"types": {"items": "integer"}}


class Deployment:
    """A project on a real database, and a Dagster instance that runs it in this process."""

    def __init__(self, folder: Path, database: Database, instance: dg.DagsterInstance) -> None:
        self.config = folder / "segments.yaml"
        self.database = database
        self.instance = instance

    def define(self, top=None, s3=None, **tables) -> dg.Definitions:
        """Each table reads `orders` unless it has a `source`."""
        source = {"connection": "shop", "table": "orders"}
        project = {
            "connections": {"shop": {"url": self.database.url}},
            "tables": {name: {"source": source, **table} for name, table in tables.items()},
            **(top or {}),
        }
        self.config.write_text(json.dumps(project, indent=2))
        self.definitions = seg_assets.load_definitions(self.config, s3=s3)
        return self.definitions

    def load(self, table="orders", tags=None, **config) -> dg.ExecuteInProcessResult:
        job = self.definitions.resolve_job_def(f"load_{table}")
        run_config = {"ops": {"seg_assets": {"config": config}}}
        return job.execute_in_process(
            run_config, instance=self.instance, tags=tags, raise_on_error=False
        )

    def materialize(self, *selection, keys=None) -> dg.ExecuteInProcessResult:
        """Assets by name, or one `AssetSelection`. `keys` is the first and the last partition."""
        ends = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
        return dg.materialize(
            self.definitions.assets,
            selection=list(selection) if isinstance(selection[0], str) else selection[0],
            instance=self.instance,
            tags=dict(zip(ends, keys, strict=True)) if keys else None,
            raise_on_error=False,
        )

    def tick(self, sensor, cursor=None):
        with dg.build_sensor_context(
            instance=self.instance, cursor=cursor, definitions=self.definitions
        ) as context:
            return self.definitions.resolve_sensor_def(sensor).evaluate_tick(context)

    def states(self, table="orders") -> dict[str, str | None]:
        """Each partition, as the UI shows it."""
        key = dg.AssetKey(f"{table}_segments")
        partitions = self.definitions.resolve_asset_graph().get(key).partitions_def
        keys = partitions.get_partition_keys(dynamic_partitions_store=self.instance)
        found = self.instance.get_status_by_partition(key, keys, partitions) or {}
        return {key: found[key].value if found.get(key) else None for key in keys}

    def status(self, table="orders"):
        return status(load_project(self.config), [table])[0]

    def ids(self, table="orders") -> list[int]:
        return sorted(read_table(load_project(self.config), table)["id"].to_pylist())

    def everything_logged(self) -> str:
        runs = self.instance.get_runs()
        return "\n".join(e.to_json() for run in runs for e in self.instance.all_logs(run.run_id))


def logged(result, asset="orders_segments") -> dict[str | None, dg.AssetMaterialization]:
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {event.partition: event for event in events if event.asset_key == dg.AssetKey(asset)}


def failure(result) -> str:
    [event] = result.get_step_failure_events()
    assert event.step_failure_data.error.cause is None
    assert event.step_failure_data.error.context is None
    return event.step_failure_data.user_failure_data.description


def fill(database: Database) -> Database:
    """Six orders: one in DE, two in ES, three in FR."""
    database.execute(
        "create table orders (id integer primary key, country varchar(9), day date, items integer)",
        "create table countries (code varchar(9))",
    )
    countries = ["DE", "ES", "ES", "FR", "FR", "FR"]
    database.insert(
        "orders", [(n, code, f"2024-{n:02}-15", n * 10) for n, code in enumerate(countries, 1)]
    )
    database.insert("countries", [(code,) for code in COUNTRIES])
    return database


@pytest.fixture
def shop(tmp_path, sqlite) -> Iterator[Deployment]:
    (home := tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        yield Deployment(tmp_path, fill(sqlite), instance)
