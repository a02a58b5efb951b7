"""Read segments in parallel, and accept only what agrees with the snapshot's survey.

A scan that fails is halved until the segment at fault stands alone, so it stops no other. What a
worker cannot read under the snapshot is read on the snapshot's own connection.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial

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
from seg_assets.loaders.database.scan_job import ScanJob, ScanResult
from seg_assets.loaders.database.scans import group_into_scans, needs_processes, workers_for
from seg_assets.loaders.database.survey import Survey
from seg_assets.pipeline.contracts import SegmentResult
from seg_assets.pipeline.reports import Retrying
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
class _ScanAttempt:
    """One attempt at one scan."""

    indexes: Sequence[int]
    in_process: bool
    """Whether it runs on the snapshot's own connection, and not in a worker."""
    attempt: int = 0
    delay: float = 0


class SegmentReader:
    """Reads surveyed segments into data files, and retries the scans that fail."""

    def __init__(self, survey: Survey, store: Store | None, *, may_retype: bool) -> None:
        """With no `store`, rows are only counted and hashed.

        With `may_retype`, a value that does not fit a guessed type is raised, so that the next
        attempt at the table can choose another type. Otherwise it fails its segment.
        """
        table, control = survey.table, survey.table.context.control
        self._survey, self._store, self._control = survey, store, control
        self._view, self._cut = table.view, table.cut
        self._may_retype = may_retype and self._view.assumes_types
        self._wanted: set[int] = set()
        self._retries = RetryPolicy(
            table.settings.retries,
            lambda error, seconds: control.emit(Retrying(table.name, str(error), seconds)),
        )
        self._crowded_out = 0
        """How many workers in a row could not join the snapshot."""

    def run(self, indexes: Sequence[int]) -> Generator[Outcomes, None, None]:
        """The outcomes of these segments, scan by scan."""
        survey = self._survey
        if empty := [index for index in indexes if not survey.tallies[index].rows]:
            yield {index: survey.empty_record(index) for index in empty}
        indexes = [index for index in indexes if survey.tallies[index].rows]
        self._wanted = set(indexes)
        workers = min(workers_for(survey.table), len(indexes))
        in_process = workers <= 1 or not needs_processes(survey, indexes)
        workers = 1 if in_process else workers
        with Pool(workers, self._control, survey.table.context.progress) as pool:
            queue = [
                _ScanAttempt(group, in_process)
                for group in group_into_scans(survey, indexes, workers)
            ]
            running: dict[Future[ScanResult], _ScanAttempt] = {}
            while queue or running:
                while queue and len(running) < 2 * workers:
                    scan = queue.pop(0)
                    if self._crowded_out >= workers:  # each further try could cost a wait
                        scan = replace(scan, in_process=True)
                    future = pool.submit(self._job(scan), here=scan.in_process, delay=scan.delay)
                    running[future] = scan
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcomes, follow_ups = self._check_result(running.pop(future), future)
                    queue += follow_ups
                    if outcomes:
                        yield outcomes

    def _job(self, scan: _ScanAttempt) -> ScanJob:
        view, cut, indexes = self._view, self._cut, scan.indexes
        read = partial(view.read, cut, indexes) if scan.in_process else view.scan(cut, indexes).run
        return ScanJob(read, indexes, view.schema, self._store)

    def _check_result(
        self, scan: _ScanAttempt, future: Future[ScanResult]
    ) -> tuple[Outcomes, list[_ScanAttempt]]:
        """The outcomes of a finished scan, and the scans that have to follow it."""
        self._control.check()
        wanted = [index for index in scan.indexes if index in self._wanted]
        try:
            result = future.result()
        except LoadError as error:
            return self._after_error(replace(scan, indexes=wanted, delay=0), error)
        if not scan.in_process:
            self._crowded_out = 0
        trusted = scan.in_process or not self._view.moved()
        outcomes: Outcomes = {}
        differing = []
        for index in wanted:
            data_file, proof = result.data_files[index], result.proofs.get(index)
            tally = self._survey.tallies[index]
            proved = trusted if None in (proof, tally.proof) else proof == tally.proof
            if (data_file.rows == tally.rows or not tally.binds) and proved:
                outcomes[index] = self._survey.record(index, data_file, proof)
                continue
            differing.append(index)
            if self._store and data_file.path:
                self._store.delete(data_file.path)
        if differing and scan.in_process:
            index = differing[0]
            raise StartOverError(
                f"segment {self._cut.segments[index].key} does not match the source's count or "
                f"fingerprint ({result.data_files[index].rows:,} rows read, "
                f"{self._survey.tallies[index].rows:,} counted). "
                "Load it while nothing writes to it, and use no random function in its SQL."
            )
        return outcomes, [
            _ScanAttempt(group, in_process=True)
            for group in group_into_scans(self._survey, differing, 1)
        ]

    def _after_error(
        self, scan: _ScanAttempt, error: LoadError
    ) -> tuple[Outcomes, list[_ScanAttempt]]:
        """Move, halve or retry a failed scan, or else fail its segments."""
        if isinstance(error, StartOverError) or (
            isinstance(error, UnfitValueError) and self._may_retype
        ):
            raise error
        if isinstance(error, CrowdedOutError) and not scan.in_process:
            self._crowded_out += 1
            return {}, [replace(scan, in_process=True)]
        if not (scan.in_process or isinstance(error, TransientError)) and self._view.moved():
            # The worker may have failed on rows or tables that the snapshot does not have.
            return {}, [replace(scan, in_process=True)]
        if isinstance(error, TransientError):
            # If the snapshot is lost too, this starts over, and no segment waits for it in vain.
            self._view.free_connections()
        indexes, final_error = scan.indexes, None
        try:
            delay = self._retries.wait_after(error, scan.attempt)
            scan = replace(scan, attempt=scan.attempt + 1, delay=delay)
        except LoadError as given_up:
            final_error = given_up
        if len(indexes) > 1 and not self._cut.by_position:
            half = len(indexes) // 2
            return {}, [
                replace(scan, indexes=indexes[:half]),
                replace(scan, indexes=indexes[half:]),
            ]
        return (dict.fromkeys(indexes, str(final_error)), []) if final_error else ({}, [scan])
