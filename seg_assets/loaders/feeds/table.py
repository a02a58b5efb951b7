"""A table from a feed, ready to be planned, loaded or verified."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from seg_assets.config.table import Table
from seg_assets.core.plan import Key
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.lake.state import State
from seg_assets.loaders.feeds.cut import cut_feed
from seg_assets.loaders.feeds.members import Members, members_of
from seg_assets.loaders.feeds.plan import FeedPlanner, FeedSegment
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.files import Files
from seg_assets.pipeline.mode_context import context_of, layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, shortened, some
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.pool import DEFAULT_WORKERS, allowed_workers
from seg_assets.schema.evolve import EvolvingSchema
from seg_assets.sources.feed import Feed, FeedContext
from seg_assets.sources.registry import open_feed
from seg_assets.sql.types import parse_types


@dataclass(frozen=True)
class FeedTable:
    name: str
    settings: Table
    state: State
    layout: str
    key: Key | None
    started: datetime
    site: FeedContext
    feed: Feed
    members: Members
    tasks: Sequence[FeedSegment]
    all_or_nothing: bool
    left_out: int
    widening: EvolvingSchema
    options: RunOptions
    control: RunControl[Any]

    @property
    def has_own_sources(self) -> bool:
        """Whether settings that do not fit one member may still fit the others."""
        return self.settings.source.kind.shares_snapshot

    @property
    def chosen(self) -> list[FeedSegment]:
        only = self.options.only(self.name, (task.key for task in self.tasks))
        return [task for task in self.tasks if task.held and task.key in only]

    def is_in_scope(self, task: FeedSegment) -> bool:
        picked = task.key in self.options.picked.get(self.name, ())
        waiting = any(holding.staged for holding in task.held.values())
        return (
            bool(task.reads) or picked or waiting or not (task.segment.closes_at or not task.info)
        )

    def plan(self) -> TablePlan:
        segments = tuple(self._segment(task) for task in self.chosen if self.is_in_scope(task))
        reads = sum(len(task.reads) for task in self.chosen)
        held = {name for task in self.tasks for name in task.held}
        gone = sorted(held - self.members.present)
        warning = f"no longer listed, and kept with the rows that they had: {some(gone)}."
        return TablePlan(
            self.name,
            self.settings.segmentation.type,
            reads,
            segments,
            tuple(task.key for task in self.tasks if task.info),
            self.left_out,
            max(min(self.site.workers, reads), 1),
            f"each {self.members.word or 'segment'} is read at a moment of its own.",
            (warning,) if gone else (),
        )

    def _segment(self, task: FeedSegment) -> SegmentPlan:
        shown = some(list(task.reads or task.held)) if self.members.column else ""
        if task.info and (condition := task.info().filter):
            shown = f"{shortened(condition)}{' for ' * bool(shown)}{shown}"
        rows = None if task.reads else sum(holding.member.rows for holding in task.held.values())
        reason = next(iter(task.reads.values()), "it was read earlier")
        return SegmentPlan(task.key, shown or task.key, rows, bool(task.reads), reason)


@contextmanager
def feed_table(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> Iterator[FeedTable]:
    project, control, started = snapshots.project, snapshots.control, datetime.now(UTC)
    table, layout = project.tables[name], layout_of(project, name)
    mode, limit = table.segmentation, project.max_parallel(name)
    site = FeedContext(
        table.source.connection or "",
        project.connection(name),
        project.folder,
        project.timezone,
        snapshots.now,
        project.environment,
        # Most feeds wait rather than compute, so the number of cores has no say.
        workers=allowed_workers(options.workers or limit or DEFAULT_WORKERS, limit),
        processes=(options.workers or 1) > 1,
        shares=options.share.count if options.share else 1,
        retries=table.retries,
        declared=parse_types(table.types),
        resources=options.resources if table.source.sign == "function" else {},
    )
    context = context_of(project, name, snapshots.now, options, state)
    with (
        closing(open_feed(table.source, site)) as feed,
        members_of(project, name, state, site, options, control) as members,
    ):
        planner = FeedPlanner(name, table, state, layout, members, options)
        key, left_out = None, 0
        if isinstance(mode, Accounts | Files):
            tasks = planner.of_buckets(mode, SegmentInfo(name, "", parameters=context.parameters))
        else:
            cut = cut_feed(name, snapshots, context, members.rows)
            key, left_out = cut.cut.key, cut.left_out
            tasks = planner.of_windows(cut) if mode.accumulates else planner.of_full_load(cut)
        own = pa.schema([(members.column, pa.string())] if members.column else [])
        widening = EvolvingSchema(site.declared, own)
        if state.manifest and planner.continues and (mode.accumulates or members.column):
            widening.hold(state.manifest.columns, [record.data_file for record in state.records])
        staged = (r for t in tasks for h in t.held.values() if h.staged for r in h.homes)
        for record in {id(record): record for record in staged}.values():
            widening.hold(record.data_file.columns, [record.data_file], firm=False)
        yield FeedTable(
            *(name, table, state, layout, key, started, site, feed, members, tasks),
            *(planner.all_or_nothing, left_out, widening, options, control),
        )
