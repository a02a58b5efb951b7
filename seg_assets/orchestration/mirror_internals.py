"""What the mirror reads and writes in Dagster's storage, beyond its public API."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData

from seg_assets.orchestration.dagster_internals import (
    DATA_VERSION_TAG,
    INPUT_EVENT_TAG,
    StoredRun,
    newest_runs,
)

RECORDED_JOB = "recorded_from_the_lake"
"""The name under which the outcome of a load that Dagster did not run is recorded."""

_CODE_VERSION_TAG = "dagster/code_version"
_INPUT_VERSION_TAG = "dagster/input_data_version"
_SENSOR_TAG = "dagster/sensor_name"
_NO_RETRY = {"dagster/max_retries": "0"}
_NONE = "NULL"
_PLANS_SEEN = 20


@dataclass(frozen=True)
class Materialised:
    """The latest materialisation of an asset."""

    storage_id: int
    at: float
    tags: Mapping[str, str]
    columns: tuple[tuple[str, str], ...]
    """The names and types in its `dagster/column_schema`, if it has one."""

    @property
    def version(self) -> str | None:
        return self.tags.get(DATA_VERSION_TAG)


@dataclass(frozen=True)
class LatestCheck:
    """The latest execution of a check. It has no evaluation if its run has not got that far."""

    id: int
    run_id: str
    at: float
    evaluation: dg.AssetCheckEvaluation | None


def latest_events(
    instance: dg.DagsterInstance, assets: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, tuple[str | None, int | None]]:
    """For each asset, the run that last planned or materialised it, and its last materialisation.

    After a materialisation with no run, the run's id is empty.
    """
    entries = (record.asset_entry for record in instance.get_asset_records(assets))
    return {e.asset_key: (e.last_run_id, e.last_materialization_storage_id) for e in entries}


def latest_materialisation(instance: dg.DagsterInstance, asset: dg.AssetKey) -> Materialised | None:
    for record in instance.fetch_materializations(asset, limit=1).records:
        assert record.asset_materialization
        tags = record.asset_materialization.tags or {}
        schema = record.asset_materialization.metadata.get("dagster/column_schema")
        columns = schema.value.columns if isinstance(schema, dg.TableSchemaMetadataValue) else ()
        types = tuple((column.name, column.type) for column in columns)
        return Materialised(record.storage_id, record.timestamp, tags, types)
    return None


def latest_checks(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, LatestCheck]:
    found = {}
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(checks)
    for key, record in records.items():
        evaluation = None if record.status.value == "PLANNED" else record.evaluation
        at = record.event.timestamp if record.event else record.create_timestamp
        found[key] = LatestCheck(record.id, record.run_id, at, evaluation)
    return found


def planning_runs(instance: dg.DagsterInstance, asset: dg.AssetKey) -> list[tuple[int, StoredRun]]:
    """The runs that planned an asset lately, the last first, each with the id of that event."""
    planned = dg.EventRecordsFilter(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, asset)
    records = instance.event_log_storage.get_event_records(planned, limit=_PLANS_SEEN)
    if not (events := {record.run_id: record.storage_id for record in reversed(records)}):
        return []
    runs = newest_runs(instance, dg.RunsFilter(run_ids=list(events)), len(events))
    return sorted(((events[run.run.run_id], run) for run in runs), key=lambda pair: -pair[0])


def failed_partitions(
    instance: dg.DagsterInstance,
    asset: dg.AssetKey,
    partitions: dg.PartitionsDefinition,
    keys: Sequence[str],
) -> set[str]:
    states = instance.get_status_by_partition(asset, keys, partitions) or {}
    return {key for key, state in states.items() if state == dg.AssetPartitionStatus.FAILED}


def version_tags(code: str | None, inputs: Mapping[dg.AssetKey, str | None]) -> dict[str, str]:
    """The tags that say from which code and which versions of its inputs an asset was made."""
    tags = {f"{_INPUT_VERSION_TAG}/{k.to_user_string()}": v or _NONE for k, v in inputs.items()}
    return tags | ({_CODE_VERSION_TAG: code} if code else {})


def provenance_tags(instance: dg.DagsterInstance, spec: dg.AssetSpec) -> dict[str, str]:
    """The tags that mark a materialisation as made from what Dagster now has of each input."""
    latest = {dep.asset_key: latest_materialisation(instance, dep.asset_key) for dep in spec.deps}
    pointers = {
        f"{INPUT_EVENT_TAG}/{key.to_user_string()}": str(event.storage_id) if event else _NONE
        for key, event in latest.items()
    }
    versions = {key: event.version if event else None for key, event in latest.items()}
    # Dagster ignores the other tags unless there is a code version.
    return pointers | version_tags(spec.code_version or _NONE, versions)


def record_outcome(
    instance: dg.DagsterInstance,
    asset: dg.AssetKey,
    partitions: Iterable[str | None],
    summary: str,
    *,
    sensor: str,
    failed: bool,
) -> None:
    """Record a load that Dagster did not run, of these partitions, or of None for the asset.

    Dagster has no event for a failure with no run: an asset or a partition shows as failed if the
    last run that planned it failed. So this adds a run that has ended, and that executes nothing.
    """
    run = instance.add_run(dg.DagsterRun(RECORDED_JOB, tags={_SENSOR_TAG: sensor, **_NO_RETRY}))

    def log(kind: dg.DagsterEventType, message: str, data: object = None) -> None:
        event = dg.DagsterEvent(kind.value, RECORDED_JOB, event_specific_data=data, message=message)  # type: ignore[arg-type]
        instance.report_dagster_event(event, run.run_id, logging.ERROR if failed else logging.INFO)

    kinds = dg.DagsterEventType
    try:
        log(kinds.RUN_START, "Nothing runs here. This records what the lake says of a load.")
        for partition in partitions:
            planned = AssetMaterializationPlannedData(asset, partition)
            log(kinds.ASSET_MATERIALIZATION_PLANNED, "", planned)
    finally:
        log(kinds.RUN_FAILURE if failed else kinds.RUN_SUCCESS, summary)
