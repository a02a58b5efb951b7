"""Keep a table's partitions in Dagster in step with its segments in the lake.

An event takes Dagster longer than a small segment takes to load. So a partition is logged only if
Dagster's version of it differs from the lake's, or if it was picked for the run.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import dagster as dg

from seg_assets.core.secrets import redact
from seg_assets.lake.state import State
from seg_assets.orchestration import dagster_internals, metadata
from seg_assets.orchestration.partitions import add_keys, register_keys
from seg_assets.pipeline.reports import SegmentRun, SegmentStatus, TablePlan, TableStatus

_REASON = "failed_because"


class PartitionMirror:
    """Makes the partition events of one table's `X_segments` during one run."""

    def __init__(
        self,
        context: dg.AssetExecutionContext,
        asset: dg.AssetKey,
        picked: Collection[str],
        *,
        previews: bool,
    ) -> None:
        self._context, self._previews = context, previews
        self._instance = context.instance
        self._asset = asset
        self._picked = frozenset(picked)
        self._picked_to_log = set(picked)
        partitions = context.assets_def.get_asset_spec(asset).partitions_def
        assert partitions is not None
        self._partitions = partitions

    def add_partitions(self, plan: TablePlan) -> None:
        if isinstance(self._partitions, dg.DynamicPartitionsDefinition):
            add_keys(self._instance, self._partitions.name or "", plan.keys)

    def remove_partitions(self, plan: TablePlan, status: TableStatus) -> None:
        """Delete the keys that have left both the plan and the lake."""
        if isinstance(self._partitions, dg.DynamicPartitionsDefinition):
            # Dagster cannot account for a run whose own partitions are gone.
            keep = self._picked.union(segment.key for segment in status.segments)
            register_keys(self._instance, self._partitions.name or "", plan.keys, keep)

    def log_segment(self, segment: SegmentRun) -> Iterator[dg.AssetMaterialization]:
        if segment.outcome != "failed" and self._needs_event(segment.key, segment.version):
            entries = metadata.of_segment(segment, previews=self._previews)
            yield self._event(segment.key, segment.version, entries)

    def catch_up(self, status: TableStatus, state: State) -> Iterator[dg.AssetMaterialization]:
        """Log the segments outside the run's perimeter whose version Dagster does not have."""
        unlogged = [
            s
            for s in status.segments
            if s.state != "failed" and self._needs_event(s.key, s.version)
        ]
        for segment, entries in with_metadata(unlogged, state, previews=self._previews):
            yield self._event(segment.key, segment.version, entries)

    def mark_failed(self, errors: Mapping[str, str], cause: str | None) -> None:
        """Make these partitions show as failed, each with its error, once the run has failed.

        The picked ones that the run has not got to will show so too, and get the table's `cause`.
        """
        unread = dict.fromkeys(sorted(self._picked_to_log), cause) if cause else {}
        for key, error in {**unread, **errors}.items():
            self._context.log_event(reason(self._asset, key, error))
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
    def _versions(self) -> dict[str, str]:
        """The data version that Dagster has for each partition."""
        return dagster_internals.partition_versions(self._instance, self._asset, self._partitions)

    def _needs_event(self, key: str, version: str | None) -> bool:
        if key in self._picked_to_log:
            return True
        if self._versions.get(key) == (version or ""):
            return False
        if isinstance(self._partitions, dg.TimeWindowPartitionsDefinition):
            # The lake has segments for the hours of today that are still to come. Dagster has not.
            return dagster_internals.has_window(self._partitions, key)
        return True

    def _event(
        self, key: str, version: str | None, entries: metadata.Metadata
    ) -> dg.AssetMaterialization:
        self._picked_to_log.discard(key)
        self._versions[key] = version or ""
        return event(self._asset, key, version, entries)


def event(
    asset: dg.AssetKey, key: str, version: str | None, entries: metadata.Metadata
) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        asset,
        # Without one, the run's log has the same line for every partition.
        description=redact(f"Segment {key}: {entries[metadata.PARTITION_ROW_COUNT]:,} rows."),
        partition=key,
        metadata=entries,
        tags=dagster_internals.data_version_tags(version),
    )


def with_metadata(
    segments: Sequence[SegmentStatus], state: State, *, previews: bool
) -> Iterator[tuple[SegmentStatus, metadata.Metadata]]:
    """Each segment with the metadata that the lake has of it, which lacks its filter."""
    data_files = {r.data_file.version: r.data_file for r in state.records} if segments else {}
    for segment in segments:
        if data_file := data_files.get(segment.version or ""):
            yield segment, metadata.of_data_file(data_file, previews=previews)
        else:
            yield segment, {metadata.PARTITION_ROW_COUNT: segment.rows}


def reason(asset: dg.AssetKey, key: str, error: str) -> dg.AssetObservation:
    """Why a partition failed. Its page shows observations, and of a failed run only a link."""
    text = redact(error)
    return dg.AssetObservation(asset, description=text, partition=key, metadata={_REASON: text})


def shown_reason(instance: dg.DagsterInstance, asset: dg.AssetKey, key: str) -> object:
    """The reason that a partition was given since it was last materialised, if any."""
    loads = instance.fetch_materializations(dg.AssetRecordsFilter(asset, [key]), limit=1).records
    since = dg.AssetRecordsFilter(
        asset, [key], after_storage_id=loads[0].storage_id if loads else None
    )
    for record in instance.fetch_observations(since, limit=1).records:
        if record.asset_observation and (entry := record.asset_observation.metadata.get(_REASON)):
            return entry.value
    return None
