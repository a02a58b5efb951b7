"""Keep the partitions of one table, in one run, like its segments in the lake.

An event costs Dagster more than a small segment costs the engine. So a partition is logged only
if the instance shows something else than the lake holds, or if the run was asked for it.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import dagster as dg

from seg_assets.core.secrets import redact
from seg_assets.lake.state import State
from seg_assets.orchestration import metadata
from seg_assets.orchestration.partitions import register_keys
from seg_assets.pipeline.reports import SegmentRun, TablePlan, TableStatus

DATA_VERSION = "dagster/data_version"


def version_tags(version: str | None) -> dict[str, str]:
    return {DATA_VERSION: version or "", "dagster/data_version_is_user_provided": "true"}


class PartitionMirror:
    def __init__(
        self, context: dg.AssetExecutionContext, asset: dg.AssetKey, picked: Collection[str]
    ) -> None:
        self._context = context
        self._instance = context.instance
        self._asset = asset
        self._picked = frozenset(picked)
        self._owed = set(picked)
        partitions = context.assets_def.specs_by_key[self._asset].partitions_def
        assert partitions is not None
        self._partitions = partitions

    def take_plan(self, plan: TablePlan) -> None:
        if isinstance(self._partitions, dg.DynamicPartitionsDefinition):
            # Dagster cannot account for a run whose own partitions are gone.
            register_keys(
                self._instance, self._partitions.name or "", plan.keys, spare=self._picked
            )

    def take_segment(self, segment: SegmentRun) -> Iterator[dg.AssetMaterialization]:
        if segment.outcome != "failed" and self._is_news(segment.key, segment.version):
            yield self._event(segment.key, segment.version, metadata.of_segment(segment))

    def catch_up(self, status: TableStatus, state: State) -> Iterator[dg.AssetMaterialization]:
        """Log the segments outside the run's perimeter that the instance has not heard of."""
        news = [
            s for s in status.segments if s.state != "failed" and self._is_news(s.key, s.version)
        ]
        data_files = (
            {record.data_file.version: record.data_file for record in state.records} if news else {}
        )
        for segment in news:
            data_file = data_files.get(segment.version or "")
            shown = (
                metadata.of_part(data_file)
                if data_file
                else {metadata.PARTITION_ROW_COUNT: segment.rows}
            )
            yield self._event(segment.key, segment.version, shown)

    def mark_failed(self, errors: Mapping[str, str]) -> None:
        """Have these partitions show as failed once the run has failed.

        Dagster calls a partition failed if a failed run planned it and did not log it. An
        unpartitioned run plans none, and there is no call to plan one, so the event is made from
        one of the run's own.
        """
        for key, error in errors.items():
            # A partition's page shows observations, and of a failed run only a link.
            why = {"failed_because": redact(error)}
            self._context.log_event(dg.AssetObservation(self._asset, partition=key, metadata=why))
        if not (unplanned := [key for key in errors if key not in self._picked]):
            return
        run_id = self._context.run.run_id
        planned = self._instance.get_records_for_run(
            run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, limit=1
        )
        for record in planned.records:
            model = record.event_log_entry.get_dagster_event()
            for key in unplanned:
                data = model.asset_materialization_planned_data._replace(
                    asset_key=self._asset, partition=key, partitions_subset=None
                )
                message = redact(f"Segment {key} failed: {errors[key]}")
                event = model._replace(event_specific_data=data, message=message)
                self._instance.report_dagster_event(event, run_id)

    def provenance(self) -> dict[str, str]:
        """Tags that tell Dagster that the merge has taken in every partition logged so far.

        It notes a step's inputs before the step starts, and would call the table stale.
        """
        name = self._asset.to_user_string()
        latest = self._instance.fetch_materializations(self._asset, limit=1).records
        return {f"dagster/input_event_pointer/{name}": str(r.storage_id) for r in latest}

    @cached_property
    def _shown(self) -> dict[str, str]:
        """The data version of each partition that the instance does not show as failed."""
        tags = self._instance.event_log_storage.get_latest_tags_by_partition(
            self._asset, dg.DagsterEventType.ASSET_MATERIALIZATION, [DATA_VERSION]
        )
        states = self._instance.get_status_by_partition(self._asset, list(tags), self._partitions)
        return {
            key: found[DATA_VERSION]
            for key, found in tags.items()
            if (states or {}).get(key) != dg.AssetPartitionStatus.FAILED
        }

    def _is_news(self, key: str, version: str | None) -> bool:
        if key in self._owed:
            return True
        if self._shown.get(key) == (version or ""):
            return False
        # The engine has the hours of today that are still to come. Dagster has not.
        windows = isinstance(self._partitions, dg.TimeWindowPartitionsDefinition)
        return not windows or self._partitions.has_partition_key(key)

    def _event(
        self, key: str, version: str | None, shown: metadata.Metadata
    ) -> dg.AssetMaterialization:
        self._owed.discard(key)
        self._shown[key] = version or ""
        return dg.AssetMaterialization(
            self._asset,
            # Without one, the run's log has the same line for every partition.
            description=redact(f"Segment {key}: {shown[metadata.PARTITION_ROW_COUNT]:,} rows."),
            partition=key,
            metadata=shown,
            tags=version_tags(version),
        )
