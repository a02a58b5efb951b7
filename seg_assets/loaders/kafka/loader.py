"""Load a Kafka topic. Rows and offsets are published together, or not at all."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from seg_assets.lake.records import Manifest, SegmentRecord
from seg_assets.lake.writer import columns_of, write_segment
from seg_assets.loaders.kafka.fields import unparsed_rows
from seg_assets.loaders.kafka.job import TopicJob, carried
from seg_assets.loaders.kafka.plan import OffsetBreakError, TopicPlan
from seg_assets.loaders.kafka.read import read_segments
from seg_assets.pipeline.compare import DAMAGED
from seg_assets.pipeline.contracts import (
    Draft,
    DropRequest,
    PendingChanges,
    Reading,
    SegmentResult,
    TableContext,
    refuse_drop,
)
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.schema.evolve import fits_columns


class KafkaLoader:
    """The loader for topics. A segment is a range of one topic partition's offsets."""

    def __init__(self, context: TableContext) -> None:
        self._context = context
        self._records: dict[str, SegmentRecord] = {}

    def plan(self) -> TablePlan:
        context = self._context
        self._plan = TopicPlan(context)
        segments = self._plan.cut()
        keys = context.options.only(context.name, (segment.key for segment in segments))
        self._chosen = [segment for segment in segments if segment.key in keys]
        if not context.is_run:
            self._plan.warnings += _unparsed_warning(_count_unparsed(context.state.records))
        return self._plan.report(segments, self._chosen)

    def read(self) -> Reading:
        unchanged = [self._plan.record(s, s.carry[0]) for s in self._chosen if s.is_unchanged]
        self._records = {record.key: record for record in unchanged}
        unread = [segment for segment in self._chosen if not segment.is_unchanged]
        with closing(read_segments(self._plan, unread, self._context)) as results:
            for result in results:
                if result.record:
                    self._records[result.key] = result.record
                yield [result]
        yield [SegmentResult(record.key, record) for record in unchanged]

    def publishes_around_failures(self) -> bool:
        """A failed read has raised by now, so what remains is a picked key that is gone."""
        return True

    def assemble(self) -> Draft:
        plan = self._plan
        records = tuple(self._retyped(self._records[segment.key]) for segment in self._chosen)
        columns = columns_of(plan.fields.schema)
        # A topic that was made anew has used its offsets before.
        key = (
            ("_partition", "_offset", "_timestamp")
            if plan.generation
            else ("_partition", "_offset")
        )
        manifest = Manifest(
            columns, records, plan.planned_at, plan.layout, memo=plan.memo, row_key=key
        )
        new = _count_unparsed(records) - _count_unparsed(self._context.state.records)
        return Draft(manifest, warnings=_unparsed_warning(new))

    def verify(self) -> TableVerdict:
        """Check that each loaded offset that the topic still has is a row. Other rows may stay."""
        context, state = self._context, self._context.state
        options = replace(context.options, allow_shrink=False)
        try:
            plan = TopicPlan(replace(context, options=options))
        except OffsetBreakError as error:
            return TableVerdict(context.name, problem=str(error))
        verdicts = []
        for segment in plan.stored:
            [data_file], rows, problem = segment.carry, 0, DAMAGED
            if state.is_sound(data_file):
                offsets, store = plan.available(segment), state.table.store
                job = TopicJob(
                    plan.topic,
                    store,
                    plan.fields,
                    plan.rules,
                    segment.partition,
                    offsets,
                    segment.carry,
                )
                rows, is_equal = job.compare(lambda _: context.control.check())
                problem = "" if is_equal else "values differ"
            verdicts.append(SegmentVerdict(segment.key, rows, data_file.rows, problem or None))
        return TableVerdict(context.name, tuple(verdicts))

    def pending_changes(self) -> PendingChanges:
        """Label each segment that lags behind the topic."""
        context, state = self._context, self._context.state
        try:
            plan = TopicPlan(context, fetches_messages=False)
            segments = plan.cut()
        except OffsetBreakError:  # start a run, so that the user sees it fail
            return PendingChanges(tuple(state.by_key), ("a break in the offsets",))
        keys = tuple(sorted({*state.by_key, *(segment.key for segment in segments)}))
        published = {record.segment for record in state.records}
        lag = [
            f"{s.key} {s.stop}"
            for s in segments
            if not s.is_unchanged or s.segment not in published
        ]
        # The first run fixes where `latest` is, so it must not wait for a message.
        return PendingChanges(keys, tuple(lag) if state.manifest else (*lag, "the first run"))

    def without(self, request: DropRequest) -> Sequence[SegmentRecord]:
        refuse_drop(request)

    def _retyped(self, record: SegmentRecord) -> SegmentRecord:
        """The record, with its data file rewritten if the type of a column has changed."""
        data_file, schema = record.data_file, self._plan.fields.schema
        if fits_columns(data_file, columns_of(schema)):
            return record
        self._context.control.check()
        store = self._context.state.table.store
        retyped = write_segment(store, schema, carried(store, [data_file], schema))
        return replace(record, data_file=retyped)


def _count_unparsed(records: Iterable[SegmentRecord]) -> int:
    return sum(unparsed_rows(record.data_file) for record in records)


def _unparsed_warning(count: int) -> tuple[str, ...]:
    if count <= 0:
        return ()
    messages = "1 message" if count == 1 else f"{count:,} messages"
    return (f"{messages} could not be parsed in full. See the columns _error and _raw.",)
