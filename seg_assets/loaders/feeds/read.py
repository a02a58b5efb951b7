"""Carry out a feed's tasks: members are read side by side, and each fails on its own."""

import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError
from seg_assets.core.retrying import RetryPolicy
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.lake.records import DataFile, Member, SegmentRecord
from seg_assets.loaders.feeds.jobs import ReadJob, Spool, WriteJob
from seg_assets.loaders.feeds.member_index import as_it_is
from seg_assets.loaders.feeds.plan import FeedSegment, lost
from seg_assets.loaders.feeds.table import FeedTable
from seg_assets.pipeline.check import without_duplicate_file
from seg_assets.pipeline.reports import Retrying, RowsRead
from seg_assets.runtime.pool import Pool

_WRITERS = 2


@dataclass
class FeedRead:
    task: FeedSegment
    info: SegmentInfo | None = None
    members: dict[str, Member] = field(default_factory=dict)
    """Those that were read."""
    spools: dict[str, Spool] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    record: SegmentRecord | None = None


class FeedReader:
    """Reads segments member by member into scratch files, and writes each once it is complete."""

    def __init__(self, table: FeedTable, *, keeps: bool) -> None:
        """Unless it `keeps` the rows, they are only counted and hashed."""
        self._table, self._keeps = table, keeps
        self._declared = {name.lower(): kind for name, kind in table.site.declared.items()}
        self._running: dict[Future[Any], Callable[[Future[Any]], None]] = {}
        self._finished: list[FeedRead] = []
        self._numbers = count()
        self.reads: dict[str, FeedRead] = {}
        """By key. Once `run` has ended, their files all fit the table's final columns."""

    def run(self, tasks: Sequence[FeedSegment]) -> Generator[list[FeedRead], None, None]:
        """The segments as they finish."""
        table, widening = self._table, self._table.widening
        with (
            tempfile.TemporaryDirectory(prefix="seg-assets-") as scratch,
            Pool(
                table.site.workers + table.feed.spare, table.control, self._progress
            ) as self._readers,
            Pool(_WRITERS, table.control, self._progress) as self._writers,
        ):
            self._scratch = Path(scratch)
            yield from self._read_all(tasks)
            # Values that were typed before their column turned out to be text are read again.
            again = [
                replace(own.task, reads=dict.fromkeys(readable, "its types changed"))
                for own in self.reads.values()
                if own.record and own.task.info and widening.lost_spelling(own.record.data_file)
                if (readable := [name for name in own.task.held if name in table.members.subjects])
            ]
            yield from self._read_all(again)
            for own in self.reads.values() if self._keeps else ():
                if own.record and not widening.fits(own.record.data_file):
                    job = self._job([(own.record.data_file, None)], {})
                    self._submit(self._writers.submit(job, here=True), partial(_retyped, own))
            while self._running:
                yield from self._wait()

    def _read_all(self, tasks: Sequence[FeedSegment]) -> Iterator[list[FeedRead]]:
        reads = {task.key: FeedRead(task) for task in tasks}
        self.reads |= reads
        waiting = deque((own, name) for own in reads.values() for name in own.task.reads or [None])
        while waiting or self._running:
            while waiting and len(self._running) < 2 * self._readers.size + _WRITERS:
                own, name = waiting.popleft()
                if name is None:
                    self._write(own)
                else:
                    self._read(own, name, 0)
            yield from self._take_finished()
            yield from self._wait()

    def _wait(self) -> Iterator[list[FeedRead]]:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            self._table.control.check()
            self._running.pop(future)(future)
            yield from self._take_finished()

    def _take_finished(self) -> Iterator[list[FeedRead]]:
        if finished := self._finished:
            self._finished = []
            yield finished

    def _submit(self, future: Future[Any], then: Callable[[Future[Any]], None]) -> None:
        self._running[future] = then

    def _read(self, own: FeedRead, name: str, attempt: int, delay: float = 0) -> None:
        table = self._table
        assert own.task.info
        own.info = own.info or own.task.info()
        known = None if table.options.full else own.task.held[name].member.fingerprint
        path = self._scratch / str(next(self._numbers))
        job = ReadJob(
            table.feed, table.members.subjects[name], own.info, known, self._declared, path
        )
        future = self._readers.submit(job, here=not table.feed.portable, delay=delay)
        self._submit(future, partial(self._take, own, name, job, attempt))

    def _take(
        self, own: FeedRead, name: str, job: ReadJob, attempt: int, future: Future[Spool]
    ) -> None:
        table = self._table
        who = f"{table.members.word} {name}: " if table.members.column else ""
        try:
            spool = future.result()
            table.widening.admit(spool.needs, spelled=spool.spelled)
        except SegAssetsError as error:
            job.path.unlink(missing_ok=True)
            if isinstance(error, ConfigError) and error.setting and not table.has_own_sources:
                raise
            policy = RetryPolicy(
                table.site.retries,
                lambda error, wait: table.control.emit(Retrying(table.name, f"{who}{error}", wait)),
            )
            try:
                return self._read(own, name, attempt + 1, policy.wait_after(error, attempt))
            except SegAssetsError as final:
                own.errors[name] = f"{who}{final}"
        else:
            rows = own.task.held[name].member.rows
            if job.fingerprint is None or job.fingerprint != spool.fingerprint:
                own.spools[name], rows = spool, spool.rows
            fingerprint = table.members.stamps.get(name, spool.fingerprint)
            own.members[name] = Member(name, rows, table.started.timestamp(), fingerprint)
        if (floor := own.task.floors.get(name)) and own.members.get(
            name, Member(name)
        ).rows < floor:
            cause = f" {own.errors[name]}" if name in own.errors else ""
            raise LoadError(f"{lost(table.state, own.task.key, name)}{cause}")
        if len(own.members) + len(own.errors) == len(own.task.reads):
            self._write(own)

    def _write(self, own: FeedRead) -> None:
        if own.errors and self._table.members.column is None:
            return self._finished.append(own)
        held = own.task.held
        if not own.spools and (home := as_it_is(held)):
            return self._finish(own, home.data_file, home)
        carry: dict[str | None, tuple[DataFile, list[str]]] = {}
        for name, holding in held.items():
            for home in holding.homes if holding.member.rows and name not in own.spools else ():
                carry.setdefault(home.data_file.path, (home.data_file, []))[1].append(name)
        job = self._job(list(carry.values()), {n: own.spools[n] for n in held if n in own.spools})
        future = self._writers.submit(job, here=True)
        self._submit(future, lambda written: self._finish(own, written.result(), None))

    def _job(self, carry: Sequence[tuple[DataFile, Sequence[str] | None]], spools: Any) -> WriteJob:
        table = self._table
        store, schema = table.state.table.store, table.widening.schema
        return WriteJob(store, schema, table.members.column, carry, spools, self._keeps)

    def _finish(self, own: FeedRead, data_file: DataFile, home: SegmentRecord | None) -> None:
        task, state = own.task, self._table.state
        members = tuple(
            replace(h.member, failed=True)
            if name in own.errors
            else own.members.get(name, h.member)
            for name, h in task.held.items()
        )
        carried = (h for name, h in task.held.items() if name not in own.spools)
        thinned = next((r.as_read for h in carried for r in h.homes if r.as_read), None)
        checked_at = home.checked_at if home and not task.reads else self._table.started
        own.record = SegmentRecord(
            task.segment, data_file, checked_at, as_read=thinned, members=members
        )
        if self._keeps and not home:
            own.record = without_duplicate_file(own.record, state, self._table.options)
        self._finished.append(own)

    def _progress(self, rows: int) -> None:
        self._table.control.emit(RowsRead(self._table.name, rows))


def _retyped(own: FeedRead, written: Future[DataFile]) -> None:
    assert own.record
    own.record = replace(own.record, data_file=written.result())
