"""Decide which partitions of a transform have to be computed from its inputs, and why."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from seg_assets.core.slices import ValueSet
from seg_assets.lake.records import SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.transforms.baseline import Baseline
from seg_assets.loaders.transforms.changes import reached_partitions
from seg_assets.loaders.transforms.days import granules_in_days
from seg_assets.loaders.transforms.inputs import (
    code_version,
    published_times,
    strategy_of,
    usable_manifest,
    version_of,
)
from seg_assets.loaders.transforms.lineage import check_hashes_once
from seg_assets.loaders.transforms.partitions import (
    Partitioning,
    TransformPartition,
    cut_transform,
    shape_of,
)
from seg_assets.loaders.transforms.query_runner import QueryRunner, open_runner, translating_errors
from seg_assets.pipeline.column_rules import keyless_rules_of
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.drift import column_changes
from seg_assets.pipeline.reports import SegmentPlan, TablePlan
from seg_assets.query_analysis.strategy import Strategy

CONSISTENCY = "each input is one published version."

_MOST_THREADS = 8


@dataclass
class TransformPlan:
    """A transform's partitions, compared with those that are published or staged."""

    context: TableContext
    runner: QueryRunner
    partitioning: Partitioning
    code: str
    """The version of its SQL."""
    started: datetime

    @cached_property
    def chosen(self) -> list[TransformPartition]:
        """The partitions that this process handles: all, unless it stages only some."""
        wanted = self.context.options.only(
            self.context.name, (partition.key for partition in self.partitioning.partitions)
        )
        return [p for p in self.partitioning.partitions if p.key in wanted]

    @cached_property
    def unchanged(self) -> dict[str, SegmentRecord]:
        """The records of the partitions that need not be computed, by key."""
        state = self.context.state
        unreached = (state.by_key[p.key] for p in self._outdated if p.key not in self._reached)
        return self._matching | {record.key: record for record in filter(state.holds, unreached)}

    @cached_property
    def _reusable(self) -> list[TransformPartition]:
        """The partitions for which an earlier result would do."""
        return [p for p in self.chosen if p.fingerprint is not None and not self._is_forced(p)]

    @cached_property
    def _matching(self) -> dict[str, SegmentRecord]:
        """The published or staged records that were computed from exactly these inputs."""
        state = self.context.state
        stored = (state.by_key, state.staged(self.context.layout).records)
        found = {}
        for partition in self._reusable:
            candidates = (records[partition.key] for records in stored if partition.key in records)
            matching = (
                record for record in candidates if record.fingerprint == partition.fingerprint
            )
            if record := next(filter(state.holds, matching), None):
                found[partition.key] = record
        return found

    @cached_property
    def _outdated(self) -> list[TransformPartition]:
        """The partitions that are published with another fingerprint."""
        published = self.context.state.by_key
        return [
            partition
            for partition in self._reusable
            if partition.key in published
            and partition.key not in self._matching
            and published[partition.key].fingerprint != partition.fingerprint
        ]

    @cached_property
    def _reached(self) -> dict[str, str]:
        """The outdated partitions whose result may differ, each with the reason."""
        before, outdated = self.context.state.manifest, self._outdated
        if not (before and outdated):
            return {}
        if before.memo.get("code") != self.code:
            return {partition.key: "the SQL or the time zone changed" for partition in outdated}
        with translating_errors():
            return reached_partitions(self.runner, self.partitioning, self._shape, before, outdated)

    @property
    def _shape(self) -> str:
        return shape_of(self.runner, self.partitioning.strategy, self.code)

    @property
    def memo(self) -> dict[str, Any]:
        """What the manifest keeps of this run. Its keys are part of the stored format."""
        versions = {table: version_of(manifest) for table, manifest in self.runner.inputs.items()}
        cut = self.partitioning
        return {
            "code": self.code,
            "inputs": versions,
            "tallies": cut.tallies,
            "times": published_times(cut.strategy.times, self.runner.rules, self.runner.names),
            "baseline": Baseline(self._shape, self.runner.inputs).dump(),
        }

    @property
    def workers(self) -> int:
        return self.context.options.workers or min(os.cpu_count() or 1, _MOST_THREADS)

    def report(self) -> TablePlan:
        strategy = self.partitioning.strategy
        segments = tuple(
            SegmentPlan(
                partition.key,
                partition.filter,
                record.data_file.rows,
                False,
                self._reason_to_keep(partition),
            )
            if (record := self.unchanged.get(partition.key))
            else SegmentPlan(
                partition.key, partition.filter, None, True, self._reason_to_compute(partition)
            )
            for partition in self.chosen
        )
        tasks = len(segments) - len(self.unchanged)
        keys = tuple(partition.key for partition in self.partitioning.partitions)
        workers = max(min(self.workers, tasks), 1)
        return TablePlan(
            name=self.context.name,
            strategy=strategy.kind,
            tasks=tasks,
            segments=segments,
            keys=keys,
            left_out=0,
            workers=workers,
            consistency=CONSISTENCY,
            warnings=(),
            reason=strategy.reason,
            columns=column_changes(self.context.state.manifest, columns_of(self.runner.schema)),
            next_columns=columns_of(self.runner.schema),
        )

    def _is_forced(self, partition: TransformPartition) -> bool:
        """Whether the run's options ask for this partition, changed or not."""
        options, picked = self.context.options, self.context.options.picked.get(self.context.name)
        if options.has_dates and partition.granule is not None:
            return partition.granule in self._granules_in_days
        return options.full and (picked is None or partition.key in picked)

    @cached_property
    def _granules_in_days(self) -> set[str]:
        options, cut = self.context.options, self.partitioning
        granules = [p.granule for p in cut.partitions if p.granule is not None]
        time = next(iter(cut.strategy.granules.values()))
        return granules_in_days(
            self.runner.cursor, time, granules, options.first_day, options.last_day
        )

    def _reason_to_keep(self, partition: TransformPartition) -> str:
        return (
            "unchanged" if partition.key in self._matching else "no change in its inputs reaches it"
        )

    def _reason_to_compute(self, partition: TransformPartition) -> str:
        if self._is_forced(partition):
            return "it was asked for"
        if partition.key not in self.context.state.by_key:
            return "not computed yet"
        if partition.fingerprint is None:
            return "its result may differ each time"
        return self._reached.get(partition.key, "its file is missing or damaged")


@contextmanager
def open_plan(context: TableContext, inputs: Mapping[str, State]) -> Iterator[TransformPlan]:
    """Plan a transform on these inputs. Its DuckDB connection is open until the block ends."""
    project, name, started = context.project, context.name, datetime.now(UTC)
    manifests = {table: usable_manifest(table, state) for table, state in inputs.items()}
    strategy, code = strategy_of(project, name, manifests), code_version(project, name)
    sql, before = project.query(name).sql, context.state.manifest
    with open_runner(context, inputs) as runner:
        runner.bind(with_rows=strategy.kind == "full_reduction" and "pivot" in sql.lower())
        _check_split_keys(runner, strategy)
        check_hashes_once(context.project, context.name, inputs, runner.names)
        memo = before.memo if before and not context.options.full else {}
        partitioning = cut_transform(runner, strategy, code, memo)
        yield TransformPlan(context, runner, partitioning, code, started)


def _check_split_keys(runner: QueryRunner, strategy: Strategy) -> None:
    """Refuse a mask on a column whose values name the partitions."""
    columns = [granule.column for granule in strategy.granules.values()]
    if strategy.output:
        output = strategy.output[0]
        columns.append(runner.names[output] if isinstance(output, int) else output)
    for table in strategy.drivers if strategy.kind == "mapping" else ():
        manifest = runner.inputs[table]
        if any(isinstance(record.segment.slice, ValueSet) for record in manifest.records):
            split_key = manifest.key.rpartition(" ")[0]
            columns.append(keyless_rules_of(runner.project, table).name_of(split_key) or "")
    for name in runner.names:
        if name.lower() in map(str.lower, columns):
            runner.rules.check_split_key(name)
