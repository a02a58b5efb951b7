"""One attempt at a topic's table. Rows and offsets are published together, or not at all."""

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError, SegAssetsError
from seg_assets.lake.records import DataFile, Failure, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.kafka.compacted import rescued
from seg_assets.loaders.kafka.fields import unparsed
from seg_assets.loaders.kafka.job import TopicJob, carried, written
from seg_assets.loaders.kafka.plan import LOST, TopicPlan, unparsed_warning
from seg_assets.loaders.kafka.segments import TopicSegment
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
        self._survey = survey = TopicPlan(snapshots.project, self.name, state, self.options)
        spans = survey.cut()
        only = self.options.only(self.name, (span.key for span in spans))
        chosen = [span for span in spans if span.key in only]
        stage_only = self.name in self.options.stage_only
        self.announce(survey.plan(spans, chosen))
        self._journal = Journal(state, survey.layout, picked=stage_only)
        self._parts = {span.key: span.carry[0] for span in chosen if span.is_done}
        self._witnesses = {span.key: span.witness for span in chosen}
        try:
            self._read([span for span in chosen if not span.is_done])
        finally:
            self._journal.flush()
        records = [self._receipt(span, self._retyped(span, stage_only)) for span in chosen]
        for span, record in zip(chosen, records, strict=True):
            if span.is_done:
                self.tell(span.key, record.data_file, "unchanged")
        rows = sum(record.data_file.rows for record in records)
        self.totals = replace(self.totals, source_rows=rows, loaded_rows=rows)
        if stage_only:
            self.check_failures()
            return self.report()

        self.control.check()
        manifest = Manifest(
            columns_of(survey.fields.schema),
            with_published_files(records, state, self.options),
            survey.at,
            survey.layout,
            memo=survey.memo,
        )
        manifest, changed = publish(snapshots.project, state, manifest, self.options)
        self._journal.close(())
        before = sum(unparsed(record.data_file) for record in state.records)
        count = sum(unparsed(record.data_file) for record in records) - before
        warnings = (unparsed_warning(count),) if count > 0 else ()
        return replace(self.published(manifest, changed=changed), warnings=warnings)

    def _read(self, spans: list[TopicSegment]) -> None:
        """Each topic partition has one reader at a time."""
        survey, queues = self._survey, dict[int, deque[TopicSegment]]()
        for span in spans:
            if span.reason == LOST and (data_file := rescued(survey.state, span)):
                self._take(span, data_file)
            else:
                queues.setdefault(span.partition, deque()).append(span)
        workers = survey.workers(spans)
        here = workers == 1 or sum(len(span.read) for span in spans) < WORTH_PROCESSES
        with Pool(workers, self.control, self._progress) as pool:
            # The longest goes first, so that it has the first say on the type of a new column.
            ready = deque(sorted(queues.values(), key=lambda queue: -len(queue[0].read)))
            running: deque[
                tuple[deque[TopicSegment], TopicJob, Future[tuple[DataFile, str | None]]]
            ] = deque()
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
        self, span: TopicSegment, future: Future[tuple[DataFile, str | None]]
    ) -> tuple[DataFile, str | None]:
        try:
            data_file, witness = future.result()
            if data_file.rows < span.at_least and not self.options.allow_shrink:
                raise LoadError(
                    f"the file of segment {span.key} is missing or damaged, and the topic has only "
                    f"{data_file.rows:,} of its {span.at_least:,} messages left. Restore the "
                    "file or, to go on without the others, repeat with --allow-shrink."
                )
        except SegAssetsError as error:
            self.tell(span.key, str(error), "failed")
            self._journal.flush([Failure(span.key, str(error), datetime.now(UTC))])
            raise
        return data_file, witness

    def _take(self, span: TopicSegment, data_file: DataFile, witness: str | None = None) -> bool:
        """False if another reader has typed a column otherwise, so that it is to be read again."""
        survey = self._survey
        if (fields := survey.fields.joined(data_file)) is None:
            return False
        survey.fields, self._parts[span.key] = fields, data_file
        self._witnesses[span.key] = witness or span.witness
        self._journal.add(self._receipt(span, data_file))
        self.tell(span.key, data_file, "read")
        return True

    def _job(self, span: TopicSegment) -> TopicJob:
        survey = self._survey
        store = survey.state.table.store
        return TopicJob(
            survey.topic, store, survey.fields, span.partition, span.read, span.carry, span.overlaps
        )

    def _retyped(self, span: TopicSegment, stage_only: bool) -> DataFile:
        """A column that it lacks is NULL, so only a change of type takes a new file."""
        data_file, schema = self._parts[span.key], self._survey.fields.schema
        if stage_only or not data_file.rows or set(data_file.columns) <= set(columns_of(schema)):
            return data_file
        self.control.check()
        store = self._survey.state.table.store
        return written(store, schema, carried(store, [data_file], schema))

    def _receipt(self, span: TopicSegment, data_file: DataFile) -> SegmentRecord:
        survey, witness = self._survey, self._witnesses[span.key]
        return SegmentRecord(span.segment, data_file, survey.at, survey.lineage, witness)

    def _progress(self, rows: int) -> None:
        self.control.emit(RowsRead(self.name, rows))
