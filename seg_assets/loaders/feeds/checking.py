"""Plan a table from a feed, and compare it with its source. Neither changes anything."""

from dataclasses import replace

from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.loaders.feeds.read import Pulled, Pulling
from seg_assets.loaders.feeds.table import feed_table
from seg_assets.loaders.registry import News
from seg_assets.pipeline.context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    with feed_table(name, state, snapshots, options) as table:
        return table.plan()


def news(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> News:
    """Members that were never read or, where there are none, segments."""
    with feed_table(name, state, snapshots, replace(options, new_only=True)) as table:
        keys, members = tuple(task.key for task in table.tasks if task.info), table.members
        if members.column is None:
            known = {receipt.segment for receipt in state.receipts}
            return keys, tuple(task.key for task in table.tasks if task.segment not in known)
        wanted = {member for task in table.tasks for member in task.reads}
        return keys, tuple(f"{member} {members.stamps.get(member)}" for member in sorted(wanted))


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    """Reads every segment again or, with dates, those windows."""
    assert state.manifest
    if state.manifest.layout != layout_of(snapshots.project, name):
        return TableVerdict(name, problem="its segmentation changed. A run cuts it anew.")
    picked = {} if options.has_dates else {name: [receipt.key for receipt in state.receipts]}
    options = replace(options, full=True, allow_shrink=True, picked=picked)
    with feed_table(name, replace(state, notes={}), snapshots, options) as table:
        tasks = [task for task in table.chosen if table.is_in_scope(task)]
        pulled = Pulling(table, lambda _: None, keeps=False).run(tasks)
    verdicts = [_verdict(own, state) for own in pulled]
    keys = {task.key for task in table.tasks}
    gone = [r for r in state.receipts if r.part.rows and r.key not in keys]
    verdicts += [SegmentVerdict(r.key, 0, r.part.rows, "no longer in the plan") for r in gone]
    return TableVerdict(name, tuple(verdicts))


def _verdict(own: Pulled, state: State) -> SegmentVerdict:
    key, fresh = own.task.key, own.receipt
    held = state.by_key.get(key)
    rows = held.part.rows if held else 0
    if own.errors or fresh is None:
        return SegmentVerdict(
            key, 0, rows, f"the source cannot be read: {min(own.errors.values())}"
        )
    problem: str | None
    if held is None:
        problem = "not loaded" if fresh.part.rows or not own.spools else None
    elif not state.examine(held.part):
        problem = "its file is missing or damaged"
    elif held.as_read:  # later rows have replaced some, so only the counts can be compared
        counts = [{m.name: m.rows for m in r.members if m.rows} for r in (held, fresh)]
        problem = None if counts[0] == counts[1] else "row counts differ"
    elif rows != fresh.part.rows:
        problem = "row counts differ"
    else:
        stored = read_back(state.table.store, held.part, schema_of(fresh.part.columns))
        same = not rows or (stored is not None and stored.digest == fresh.part.digest)
        problem = None if same else "values differ"
    return SegmentVerdict(key, fresh.part.rows, rows, problem)
