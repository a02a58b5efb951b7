"""A transform against its published inputs: which partitions stand, and computing the others."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.lake.records import DataFile, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.store import Store
from seg_assets.loaders.transforms.inputs import code_version, strategy_of, version_of
from seg_assets.loaders.transforms.partitions import Partition, Partitioning, partition
from seg_assets.loaders.transforms.query_runner import (
    OutOfMemoryError,
    QueryRunner,
    explained,
    open_runner,
)
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.mode_context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan
from seg_assets.runtime.control import RunControl

CONSISTENCY = "each input is one published version."

_MOST_THREADS = 8


@dataclass
class TransformPlan:
    name: str
    layout: str
    state: State
    options: RunOptions
    runner: QueryRunner
    partitioning: Partitioning
    code: str
    started: datetime

    @cached_property
    def chosen(self) -> list[Partition]:
        wanted = self.options.only(self.name, (own.key for own in self.partitioning.partitions))
        return [p for p in self.partitioning.partitions if p.key in wanted]

    @cached_property
    def current(self) -> dict[str, SegmentRecord]:
        """The partitions that need no work."""
        sources = (self.state.by_key, self.state.staged(self.layout).records)
        found = {}
        for own in self.chosen:
            known = (source[own.key] for source in sources if own.key in source)
            same = (r for r in known if own.fingerprint and r.fingerprint == own.fingerprint)
            if not self._is_forced(own) and (record := next(filter(self.state.holds, same), None)):
                found[own.key] = record
        return found

    @property
    def memo(self) -> dict[str, Any]:
        versions = {table: version_of(manifest) for table, manifest in self.runner.inputs.items()}
        cut = self.partitioning
        times = dict(cut.strategy.times)
        return {"code": self.code, "inputs": versions, "tallies": cut.tallies, "times": times}

    @property
    def workers(self) -> int:
        return self.options.workers or min(os.cpu_count() or 1, _MOST_THREADS)

    def plan(self) -> TablePlan:
        strategy = self.partitioning.strategy
        segments = tuple(
            SegmentPlan(own.key, own.filter, held.data_file.rows, False, "unchanged")
            if (held := self.current.get(own.key))
            else SegmentPlan(own.key, own.filter, None, True, self._why(own))
            for own in self.chosen
        )
        tasks = len(segments) - len(self.current)
        keys = tuple(own.key for own in self.partitioning.partitions)
        workers = max(min(self.workers, tasks), 1)
        return TablePlan(
            self.name,
            strategy.kind,
            tasks,
            segments,
            keys,
            0,
            workers,
            CONSISTENCY,
            (),
            strategy.reason,
        )

    def compute(
        self, partitions: Sequence[Partition], store: Store | None, progress: Callable[[int], None]
    ) -> Generator[tuple[Partition, DataFile | LoadError], None, None]:
        """Each one's rows, or its error, as it is done."""
        runner, cut = self.runner, self.partitioning

        def alone(own: Partition) -> DataFile | LoadError:
            progress(0)
            try:
                with explained():
                    return runner.compute(shown[own.key], store, progress)[0]
            except LoadError as error:
                return error

        if len(partitions) > 1 and (routing := cut.routing(runner, partitions)):
            try:
                with explained():
                    data_files = runner.compute(
                        cut.shown(runner, partitions), store, progress, routing
                    )
            except LoadError:
                pass  # one by one, to find the granule at fault
            else:
                yield from zip(partitions, data_files, strict=True)
                return
        shown = cut.stage(runner, partitions)
        threads, starved = ThreadPoolExecutor(self.workers), []
        try:
            futures = {threads.submit(alone, own): own for own in partitions}
            for future in as_completed(futures):
                if isinstance(result := future.result(), OutOfMemoryError):
                    starved.append(futures[future])
                else:
                    yield futures[future], result
        finally:
            threads.shutdown(cancel_futures=True)
        for own in starved:
            runner.use_one_thread()
            yield own, alone(own)

    def _is_forced(self, own: Partition) -> bool:
        options, picked = self.options, self.options.picked.get(self.name)
        if options.has_dates and own.granule is not None:
            return self._touches(own.granule, options.first_day, options.last_day)
        return options.full and (picked is None or own.key in picked)

    def _touches(self, granule: str, first: date | None, last: date | None) -> bool:
        start = _day(granule)
        if start is None or (last and start > last):
            return False
        return first is None or start >= (self._first_granule or first)

    @cached_property
    def _first_granule(self) -> date | None:
        """The start of the granule that holds the first day."""
        granule = next(iter(self.partitioning.strategy.granules.values()))
        if (first := self.options.first_day) is None:
            return None
        if not granule.monotonic:  # it parses text, so it cannot be applied to a day
            starts = (_day(own.granule or "") for own in self.partitioning.partitions)
            return max((start for start in starts if start and start <= first), default=None)
        sql = granule.of(f"TIMESTAMP '{first}'")
        return _day(self.runner.cursor.execute(f"SELECT ({sql})::VARCHAR").fetchall()[0][0])

    def _why(self, own: Partition) -> str:
        before = self.state.manifest
        if self._is_forced(own):
            return "it was asked for"
        if before is None or own.key not in self.state.by_key:
            return "not computed yet"
        if own.fingerprint is None:
            return "its result may differ each time"
        return "its input changed" if before.memo.get("code") == self.code else "the SQL changed"


def published_inputs(project: Project, name: str) -> dict[str, State]:
    tables = project.query(name).inputs
    return {table: read_state(project, table) for table in tables}


@contextmanager
def building(
    project: Project,
    name: str,
    state: State,
    inputs: Mapping[str, State],
    options: RunOptions,
    control: RunControl[Any],
) -> Iterator[TransformPlan]:
    started = datetime.now(UTC)
    manifests = {table: _usable(table, found) for table, found in inputs.items()}
    strategy, code = strategy_of(project, name, manifests), code_version(project, name)
    sql = project.query(name).sql
    with ExitStack() as stack:
        runner = stack.enter_context(open_runner(project, name, manifests, control))
        runner.bind(with_rows=strategy.kind == "full_reduction" and "pivot" in sql.lower())
        memo = state.manifest.memo if state.manifest and not options.full else {}
        cut = partition(runner, strategy, code, memo)
        yield TransformPlan(
            name, layout_of(project, name), state, options, runner, cut, code, started
        )


def changed_input(table: str, state: State) -> str | None:
    """Why this input cannot be used, if Delta readers see another table than we published."""
    changes = state.foreign_changes
    return changes and f"it reads {table}, and {changes}. Undo that first: seg-assets run {table}"


def _usable(table: str, state: State) -> Manifest:
    if state.manifest is None:
        raise LoadError(f"it reads {table}, which is not published yet: seg-assets run {table}")
    if problem := changed_input(table, state):
        raise LoadError(problem)
    if not all(map(state.holds, state.records)):
        raise LoadError(f"files of {table} are missing. Put them back: seg-assets run {table}")
    return state.manifest


def _day(text: str) -> date | None:
    if "(BC)" in text:
        return date.min
    try:
        return date.fromisoformat(text[:8] if text[:8].isdigit() else text[:10])
    except ValueError:
        return None
