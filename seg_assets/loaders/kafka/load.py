"""One attempt at a topic's table. Rows and offsets are published together, or not at all."""

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError, SegAssetsError
from seg_assets.lake.records import Failure, Manifest, Part, Receipt
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.kafka.compacted import rescued
from seg_assets.loaders.kafka.fields import unparsed
from seg_assets.loaders.kafka.job import Job, carried, written
from seg_assets.loaders.kafka.plan import LOST, Survey, unparsed_warning
from seg_assets.loaders.kafka.segments import Span
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.publish import publish, with_published_files
from seg_assets.pipeline.reports import RowsRead, TableRun
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.pool import Pool

WORTH_PROCESSES = 200_000
"""Fewer messages are read before a process would have started."""


class KafkaLoad(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        self._survey = survey = Survey(snapshots.project, self.name, state, self.options)
        spans = survey.cut()
        only = self.options.only(self.name, (span.key for span in spans))
        chosen = [span for span in spans if span.key in only]
        read_only = self.name in self.options.read_only
        self.announce(survey.plan(spans, chosen))
        self._journal = Journal(state, survey.layout, picked=read_only)
        self._parts = {span.key: span.carry[0] for span in chosen if span.is_done}
        self._witnesses = {span.key: span.witness for span in chosen}
        try:
            self._read([span for span in chosen if not span.is_done])
        finally:
            self._journal.flush()
        receipts = [self._receipt(span, self._retyped(span, read_only)) for span in chosen]
        for span, receipt in zip(chosen, receipts, strict=True):
            if span.is_done:
                self.tell(span.key, receipt.part, "unchanged")
        rows = sum(receipt.part.rows for receipt in receipts)
        self.totals = replace(self.totals, source_rows=rows, loaded_rows=rows)
        if read_only:
            self.check_failures()
            return self.report()

        self.control.check()
        manifest = Manifest(
            columns_of(survey.fields.schema),
            with_published_files(receipts, state, self.options),
            survey.at,
            survey.layout,
            memo=survey.memo,
        )
        manifest, changed = publish(snapshots.project, state, manifest, self.options)
        self._journal.close(())
        before = sum(unparsed(receipt.part) for receipt in state.receipts)
        count = sum(unparsed(receipt.part) for receipt in receipts) - before
        warnings = (unparsed_warning(count),) if count > 0 else ()
        return replace(self.published(manifest, changed=changed), warnings=warnings)

    def _read(self, spans: list[Span]) -> None:
        """Each topic partition has one reader at a time."""
        survey, queues = self._survey, dict[int, deque[Span]]()
        for span in spans:
            if span.reason == LOST and (part := rescued(survey.state, span)):
                self._take(span, part)
            else:
                queues.setdefault(span.partition, deque()).append(span)
        workers = survey.workers(spans)
        here = workers == 1 or sum(len(span.read) for span in spans) < WORTH_PROCESSES
        with Pool(workers, self.control, self._progress) as pool:
            # The longest goes first, so that it has the first say on the type of a new column.
            ready = deque(sorted(queues.values(), key=lambda queue: -len(queue[0].read)))
            running: deque[tuple[deque[Span], Job, Future[tuple[Part, str | None]]]] = deque()
            while ready or running:
                while ready:
                    queue = ready.popleft()
                    job = self._job(queue[0])
                    running.append((queue, job, pool.submit(job, here=here)))
                queue, job, future = running.popleft()
                if self._take(queue[0], *self._result(queue[0], future)):
                    queue.popleft()
                elif job.fields == survey.fields:
                    raise LoadError(f"the types of {queue[0].key} do not settle. Set `types`.")
                if queue:
                    ready.append(queue)

    def _result(
        self, span: Span, future: Future[tuple[Part, str | None]]
    ) -> tuple[Part, str | None]:
        try:
            part, witness = future.result()
            if part.rows < span.at_least and not self.options.allow_shrink:
                raise LoadError(
                    f"the file of segment {span.key} is missing or damaged, and the topic has only "
                    f"{part.rows:,} of its {span.at_least:,} messages left. Restore the file or, "
                    "to go on without the others, repeat with --allow-shrink."
                )
        except SegAssetsError as error:
            self.tell(span.key, str(error), "failed")
            self._journal.flush([Failure(span.key, str(error), datetime.now(UTC))])
            raise
        return part, witness

    def _take(self, span: Span, part: Part, witness: str | None = None) -> bool:
        """False if another reader has typed a column otherwise, so that it is to be read again."""
        survey = self._survey
        if (fields := survey.fields.joined(part)) is None:
            return False
        survey.fields, self._parts[span.key] = fields, part
        self._witnesses[span.key] = witness or span.witness
        self._journal.add(self._receipt(span, part))
        self.tell(span.key, part, "read")
        return True

    def _job(self, span: Span) -> Job:
        survey = self._survey
        store = survey.state.table.store
        return Job(
            survey.topic, store, survey.fields, span.partition, span.read, span.carry, span.overlaps
        )

    def _retyped(self, span: Span, read_only: bool) -> Part:
        """A column that it lacks is NULL, so only a change of type takes a new file."""
        part, schema = self._parts[span.key], self._survey.fields.schema
        if read_only or not part.rows or set(part.columns) <= set(columns_of(schema)):
            return part
        self.control.check()
        store = self._survey.state.table.store
        return written(store, schema, carried(store, [part], schema))

    def _receipt(self, span: Span, part: Part) -> Receipt:
        survey, witness = self._survey, self._witnesses[span.key]
        return Receipt(span.segment, part, survey.at, survey.lineage, witness)

    def _progress(self, rows: int) -> None:
        self.control.emit(RowsRead(self.name, rows))
