"""Decide which partitions of a transform have to be computed from its inputs, and why."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from seg_assets.lake.records import SegmentRecord
from seg_assets.lake.state import State
from seg_assets.loaders.transforms.inputs import (
    code_version,
    strategy_of,
    usable_manifest,
    version_of,
)
from seg_assets.loaders.transforms.partitions import Partitioning, TransformPartition, cut_transform
from seg_assets.loaders.transforms.query_runner import QueryRunner, open_runner
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import SegmentPlan, TablePlan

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
        stored = (state.by_key, state.staged(self.context.layout).records)
        unchanged = {}
        for partition in self.chosen:
            if partition.fingerprint is None or self._is_forced(partition):
                continue
            candidates = (records[partition.key] for records in stored if partition.key in records)
            matching = (
                record for record in candidates if record.fingerprint == partition.fingerprint
            )
            if record := next(filter(state.holds, matching), None):
                unchanged[partition.key] = record
        return unchanged

    @property
    def memo(self) -> dict[str, Any]:
        """What the manifest keeps of this run. Its keys are part of the stored format."""
        versions = {table: version_of(manifest) for table, manifest in self.runner.inputs.items()}
        cut = self.partitioning
        times = dict(cut.strategy.times)
        return {"code": self.code, "inputs": versions, "tallies": cut.tallies, "times": times}

    @property
    def workers(self) -> int:
        return self.context.options.workers or min(os.cpu_count() or 1, _MOST_THREADS)

    def report(self) -> TablePlan:
        strategy = self.partitioning.strategy
        segments = tuple(
            SegmentPlan(partition.key, partition.filter, record.data_file.rows, False, "unchanged")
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
        )

    def _is_forced(self, partition: TransformPartition) -> bool:
        """Whether the run's options ask for this partition, changed or not."""
        options, picked = self.context.options, self.context.options.picked.get(self.context.name)
        if options.has_dates and partition.granule is not None:
            return self._touches(partition.granule, options.first_day, options.last_day)
        return options.full and (picked is None or partition.key in picked)

    def _touches(self, granule: str, first: date | None, last: date | None) -> bool:
        """Whether the granule has any of these days."""
        start = _day(granule)
        if start is None or (last and start > last):
            return False
        return first is None or start >= (self._first_granule or first)

    @cached_property
    def _first_granule(self) -> date | None:
        """The start of the granule that holds the first day."""
        granule = next(iter(self.partitioning.strategy.granules.values()))
        if (first := self.context.options.first_day) is None:
            return None
        if not granule.monotonic:  # it parses text, so it cannot be applied to a day
            starts = (_day(partition.granule or "") for partition in self.partitioning.partitions)
            return max((start for start in starts if start and start <= first), default=None)
        sql = granule.of(f"TIMESTAMP '{first}'")
        return _day(self.runner.cursor.execute(f"SELECT ({sql})::VARCHAR").fetchall()[0][0])

    def _reason_to_compute(self, partition: TransformPartition) -> str:
        before = self.context.state.manifest
        if self._is_forced(partition):
            return "it was asked for"
        if before is None or partition.key not in self.context.state.by_key:
            return "not computed yet"
        if partition.fingerprint is None:
            return "its result may differ each time"
        if partition.fingerprint == self.context.state.by_key[partition.key].fingerprint:
            return "its file is missing or damaged"
        return "its input changed" if before.memo.get("code") == self.code else "the SQL changed"


@contextmanager
def open_plan(context: TableContext, inputs: Mapping[str, State]) -> Iterator[TransformPlan]:
    """Plan a transform on these inputs. Its DuckDB connection is open until the block ends."""
    project, name, started = context.project, context.name, datetime.now(UTC)
    manifests = {table: usable_manifest(table, state) for table, state in inputs.items()}
    strategy, code = strategy_of(project, name, manifests), code_version(project, name)
    sql, before = project.query(name).sql, context.state.manifest
    with open_runner(context, manifests) as runner:
        runner.bind(with_rows=strategy.kind == "full_reduction" and "pivot" in sql.lower())
        memo = before.memo if before and not context.options.full else {}
        partitioning = cut_transform(runner, strategy, code, memo)
        yield TransformPlan(context, runner, partitioning, code, started)


def _day(text: str) -> date | None:
    """The day that a granule's key starts with, if it is a date or a time."""
    if "(BC)" in text:
        return date.min
    try:
        return date.fromisoformat(text[:8] if text[:8].isdigit() else text[:10])
    except ValueError:
        return None
