"""Read segments in parallel, and accept only what agrees with the snapshot's survey.

A scan that fails is halved until the segment at fault stands alone, so it stops no other. What a
worker cannot read under the snapshot is read on the snapshot's own connection.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from seg_assets.core.errors import (
    CrowdedOutError,
    LoadError,
    StartOverError,
    TransientError,
    UnfitValueError,
)
from seg_assets.core.plan import Cut
from seg_assets.core.retrying import RetryPolicy
from seg_assets.lake.records import SegmentRecord
from seg_assets.lake.store import Store
from seg_assets.loaders.database.job import ScanJob, ScanResult
from seg_assets.loaders.database.scans import needs_processes, pack, workers_for
from seg_assets.loaders.database.survey import Survey
from seg_assets.pipeline.contracts import SegmentResult
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import Retrying, RowsRead
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.pool import Pool

Outcomes = dict[int, SegmentRecord | str]
"""By the segment's index in the cut: its record, or the error that it failed with."""


def results_of(cut: Cut, outcomes: Outcomes, *, was_read: bool) -> list[SegmentResult]:
    return [
        SegmentResult(cut.segments[index].key, error=outcome)
        if isinstance(outcome, str)
        else SegmentResult(outcome.key, outcome, was_read=was_read)
        for index, outcome in outcomes.items()
    ]


@dataclass(frozen=True)
class _Task:
    indexes: Sequence[int]
    here: bool
    """On the snapshot's own connection."""
    attempt: int = 0
    delay: float = 0


class SegmentReader:
    def __init__(
        self, found: Survey, store: Store | None, control: RunControl[Any], *, may_retype: bool
    ) -> None:
        self._found, self._store, self._control = found, store, control
        self._view, self._cut = found.table.view, found.table.cut
        self._may_retype = may_retype and self._view.assumes_types
        self._wanted: set[int] = set()
        self._retries = RetryPolicy(
            found.table.settings.retries,
            lambda error, seconds: control.emit(Retrying(found.table.name, str(error), seconds)),
        )
        self._crowded_out = 0
        """How many workers in a row could not join the snapshot."""

    def run(self, indexes: Sequence[int], options: RunOptions) -> Generator[Outcomes, None, None]:
        """The outcomes of these segments, scan by scan."""
        found = self._found
        if empty := [index for index in indexes if not found.tallies[index].rows]:
            yield {index: found.empty(index) for index in empty}
        indexes = [index for index in indexes if found.tallies[index].rows]
        self._wanted = set(indexes)
        workers = min(workers_for(found, options), len(indexes))
        here = workers <= 1 or not needs_processes(found, indexes, options)
        workers = 1 if here else workers
        with Pool(workers, self._control, self._progress) as pool:
            tasks = [_Task(scan, here) for scan in pack(found, indexes, workers)]
            running: dict[Future[ScanResult], _Task] = {}
            while tasks or running:
                while tasks and len(running) < 2 * workers:
                    task = tasks.pop(0)
                    if self._crowded_out >= workers:  # each further try could cost a wait
                        task = replace(task, here=True)
                    running[pool.submit(self._job(task), here=task.here, delay=task.delay)] = task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcomes, again = self._judge(running.pop(future), future)
                    tasks += again
                    if outcomes:
                        yield outcomes

    def _job(self, task: _Task) -> ScanJob:
        view, cut, indexes = self._view, self._cut, task.indexes
        scan = partial(view.read, cut, indexes) if task.here else view.scan(cut, indexes).run
        return ScanJob(scan, indexes, view.schema, self._store)

    def _progress(self, rows: int) -> None:
        self._control.emit(RowsRead(self._found.table.name, rows))

    def _judge(self, task: _Task, future: Future[ScanResult]) -> tuple[Outcomes, list[_Task]]:
        self._control.check()
        wanted = [index for index in task.indexes if index in self._wanted]
        try:
            result = future.result()
        except LoadError as error:
            return self._after_error(replace(task, indexes=wanted, delay=0), error)
        if not task.here:
            self._crowded_out = 0
        trusted = task.here or not self._view.moved()
        outcomes: Outcomes = {}
        differing = []
        for index in wanted:
            data_file, proof = result.data_files[index], result.proofs.get(index)
            tally = self._found.tallies[index]
            proved = trusted if None in (proof, tally.proof) else proof == tally.proof
            if (data_file.rows == tally.rows or not tally.binds) and proved:
                outcomes[index] = self._found.record(index, data_file, proof)
                continue
            differing.append(index)
            if self._store and data_file.path:
                self._store.delete(data_file.path)
        if differing and task.here:
            index = differing[0]
            raise StartOverError(
                f"segment {self._cut.segments[index].key} gave other rows than the source had "
                f"counted ({result.data_files[index].rows:,} and "
                f"{self._found.tallies[index].rows:,}). "
                "Load it while nothing writes to it, and use no random function in its SQL."
            )
        return outcomes, [_Task(scan, here=True) for scan in pack(self._found, differing, 1)]

    def _after_error(self, task: _Task, error: LoadError) -> tuple[Outcomes, list[_Task]]:
        if isinstance(error, StartOverError) or (
            isinstance(error, UnfitValueError) and self._may_retype
        ):
            raise error
        if isinstance(error, CrowdedOutError) and not task.here:
            self._crowded_out += 1
            return {}, [replace(task, here=True)]
        if not (task.here or isinstance(error, TransientError)) and self._view.moved():
            # The worker may have failed on rows or tables that the snapshot does not have.
            return {}, [replace(task, here=True)]
        if isinstance(error, TransientError):
            # If the snapshot is lost too, this starts over, and no segment waits for it in vain.
            self._view.free_connections()
        indexes, final = task.indexes, None
        try:
            delay = self._retries.wait_after(error, task.attempt)
            task = replace(task, attempt=task.attempt + 1, delay=delay)
        except LoadError as given_up:
            final = given_up
        if len(indexes) > 1 and not self._cut.by_position:
            half = len(indexes) // 2
            return {}, [
                replace(task, indexes=indexes[:half]),
                replace(task, indexes=indexes[half:]),
            ]
        return (dict.fromkeys(indexes, str(final)), []) if final else ({}, [task])
