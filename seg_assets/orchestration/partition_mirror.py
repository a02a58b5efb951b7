"""Keep the partitions of one table, in one run, like its segments in the lake.

An event costs Dagster more than a small segment costs the engine. So a partition is logged only
if the instance shows something else than the lake holds, or if the run was asked for it.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import dagster as dg

from seg_assets.core.secrets import redact
from seg_assets.lake.state import State
from seg_assets.orchestration import dagster_internals, metadata
from seg_assets.orchestration.partitions import register_keys
from seg_assets.pipeline.reports import SegmentRun, TablePlan, TableStatus


class PartitionMirror:
    def __init__(
        self, context: dg.AssetExecutionContext, asset: dg.AssetKey, picked: Collection[str]
    ) -> None:
        self._context = context
        self._instance = context.instance
        self._asset = asset
        self._picked = frozenset(picked)
        self._owed = set(picked)
        partitions = context.assets_def.get_asset_spec(asset).partitions_def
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
        """Make these partitions show as failed, each with its error, once the run has failed."""
        for key, error in errors.items():
            # A partition's page shows observations, and of a failed run only a link.
            why = {"failed_because": redact(error)}
            self._context.log_event(dg.AssetObservation(self._asset, partition=key, metadata=why))
        # A run has planned the partitions that were picked for it.
        unplanned = {
            key: redact(f"Segment {key} failed.") for key in errors if key not in self._picked
        }
        if unplanned:
            dagster_internals.plan_partitions(self._context, self._asset, unplanned)

    def provenance(self) -> dict[str, str]:
        """The tags that tell Dagster that the table holds every partition logged so far."""
        return dagster_internals.latest_input_tags(self._instance, self._asset)

    @cached_property
    def _shown(self) -> dict[str, str]:
        return dagster_internals.partition_versions(self._instance, self._asset, self._partitions)

    def _is_news(self, key: str, version: str | None) -> bool:
        if key in self._owed:
            return True
        if self._shown.get(key) == (version or ""):
            return False
        if isinstance(self._partitions, dg.TimeWindowPartitionsDefinition):
            # The lake has segments for the hours of today that are still to come. Dagster has not.
            return dagster_internals.has_window(self._partitions, key)
        return True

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
            tags=dagster_internals.data_version_tags(version),
        )
