"""Plan a table from a feed, and compare it with its source. Neither changes anything."""

from dataclasses import replace

from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.loaders.feeds.read import FeedRead, FeedReader
from seg_assets.loaders.feeds.table import feed_table
from seg_assets.loaders.registry import PendingChanges
from seg_assets.pipeline.context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    with feed_table(name, state, snapshots, options) as table:
        return table.plan()


def pending_changes(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> PendingChanges:
    """Members that were never read or, where there are none, segments."""
    with feed_table(name, state, snapshots, replace(options, new_only=True)) as table:
        keys, members = tuple(task.key for task in table.tasks if task.info), table.members
        if members.column is None:
            known = {record.segment for record in state.records}
            return keys, tuple(task.key for task in table.tasks if task.segment not in known)
        wanted = {member for task in table.tasks for member in task.reads}
        return keys, tuple(f"{member} {members.stamps.get(member)}" for member in sorted(wanted))


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    """Reads every segment again or, with dates, those windows."""
    assert state.manifest
    if state.manifest.layout != layout_of(snapshots.project, name):
        return TableVerdict(name, problem="its segmentation changed. A run cuts it anew.")
    picked = {} if options.has_dates else {name: [record.key for record in state.records]}
    options = replace(options, full=True, allow_shrink=True, picked=picked)
    with feed_table(name, replace(state, notes={}), snapshots, options) as table:
        tasks = [task for task in table.chosen if table.is_in_scope(task)]
        pulled = FeedReader(table, lambda _: None, keeps=False).run(tasks)
    verdicts = [_verdict(own, state) for own in pulled]
    keys = {task.key for task in table.tasks}
    gone = [r for r in state.records if r.data_file.rows and r.key not in keys]
    verdicts += [SegmentVerdict(r.key, 0, r.data_file.rows, "no longer in the plan") for r in gone]
    return TableVerdict(name, tuple(verdicts))


def _verdict(own: FeedRead, state: State) -> SegmentVerdict:
    key, fresh = own.task.key, own.record
    held = state.by_key.get(key)
    rows = held.data_file.rows if held else 0
    if own.errors or fresh is None:
        return SegmentVerdict(
            key, 0, rows, f"the source cannot be read: {min(own.errors.values())}"
        )
    problem: str | None
    if held is None:
        problem = "not loaded" if fresh.data_file.rows or not own.spools else None
    elif not state.examine(held.data_file):
        problem = "its file is missing or damaged"
    elif held.as_read:  # later rows have replaced some, so only the counts can be compared
        counts = [{m.name: m.rows for m in r.members if m.rows} for r in (held, fresh)]
        problem = None if counts[0] == counts[1] else "row counts differ"
    elif rows != fresh.data_file.rows:
        problem = "row counts differ"
    else:
        stored = read_back(state.table.store, held.data_file, schema_of(fresh.data_file.columns))
        same = not rows or (stored is not None and stored.digest == fresh.data_file.digest)
        problem = None if same else "values differ"
    return SegmentVerdict(key, fresh.data_file.rows, rows, problem)
