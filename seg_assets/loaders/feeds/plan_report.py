"""Turn a feed's planned segments into the report that `seg-assets plan` prints."""

from seg_assets.loaders.feeds.segment import FeedSegment
from seg_assets.loaders.feeds.table import FeedTable
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, shortened, some


def report_of(table: FeedTable) -> TablePlan:
    chosen, members = table.chosen, table.members
    reads = sum(len(segment.to_read) for segment in chosen)
    gone = sorted({name for segment in table.segments for name in segment.members} - members.listed)
    warning = f"no longer listed, and kept with the rows that they had: {some(gone)}."
    return TablePlan(
        name=table.context.name,
        strategy=table.settings.segmentation.type,
        tasks=reads,
        segments=tuple(_segment_plan(table, s) for s in chosen if table.is_in_scope(s)),
        keys=tuple(segment.key for segment in table.segments if segment.info),
        left_out=table.left_out,
        workers=max(min(table.feed_context.workers, reads), 1),
        consistency=f"each {members.noun or 'segment'} is read at a moment of its own.",
        warnings=(warning,) if gone else (),
    )


def _segment_plan(table: FeedTable, segment: FeedSegment) -> SegmentPlan:
    description = []
    if segment.info and (condition := segment.info().filter):
        description.append(shortened(condition))
    if table.members.column:
        description.append(some(list(segment.to_read or segment.members)))
    text = " for ".join(description) or segment.key
    if segment.to_read:
        return SegmentPlan(segment.key, text, None, True, next(iter(segment.to_read.values())))
    rows = sum(stored.member.rows for stored in segment.members.values())
    return SegmentPlan(segment.key, text, rows, False, "it was read earlier")
