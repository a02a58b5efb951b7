"""Plan a topic's table, and compare it with the topic. Neither changes anything."""

from dataclasses import replace

from seg_assets.lake.state import State
from seg_assets.loaders.kafka.fields import unparsed
from seg_assets.loaders.kafka.job import TopicJob
from seg_assets.loaders.kafka.plan import LOST, BreakError, TopicPlan, unparsed_warning
from seg_assets.loaders.registry import PendingChanges
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    survey = TopicPlan(snapshots.project, name, state, options)
    spans = survey.cut()
    if count := sum(unparsed(record.data_file) for record in state.records):
        survey.warnings.append(unparsed_warning(count))
    return survey.plan(spans, spans)


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    """Each loaded offset that the topic still has must have its row. The table may have more."""
    try:
        survey = TopicPlan(snapshots.project, name, state, replace(options, allow_shrink=False))
    except BreakError as error:
        return TableVerdict(name, problem=str(error))
    verdicts = []
    for span in survey.held:
        [data_file], read = span.carry, survey.available(span)
        if not state.examine(data_file):
            verdicts.append(SegmentVerdict(span.key, 0, data_file.rows, LOST))
            continue
        job = TopicJob(
            survey.topic, state.table.store, survey.fields, span.partition, read, span.carry
        )
        rows, same = job.compare(lambda _: snapshots.control.check())
        verdicts.append(
            SegmentVerdict(span.key, rows, data_file.rows, None if same else "values differ")
        )
    return TableVerdict(name, tuple(verdicts))


def pending_changes(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> PendingChanges:
    """The keys that the table has or is about to have, and a word for each segment with lag."""
    try:
        spans = TopicPlan(snapshots.project, name, state, options, reads=False).cut()
    except BreakError:  # a run fails with it, where it is seen
        return tuple(state.by_key), ("a break in the offsets",)
    keys = tuple(sorted({*state.by_key, *(span.key for span in spans)}))
    held = {record.segment for record in state.records}
    lag = tuple(f"{s.key} {s.stop}" for s in spans if not s.is_done or s.segment not in held)
    # The first run fixes where `latest` is, so it must not wait for a message.
    return keys, lag if state.manifest else (*lag, "the first run")
