"""Plan a table of files, and compare it with its files. Neither changes anything."""

from dataclasses import replace

from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.loaders.files.by_files import ByFiles
from seg_assets.loaders.files.by_lines import is_loaded
from seg_assets.loaders.files.table import file_table
from seg_assets.loaders.registry import PendingChanges
from seg_assets.modes.files import Files
from seg_assets.pipeline.file_listing import listing_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    project, control = snapshots.project, snapshots.control
    with file_table(project, name, state, options, control, settle=False) as table:
        buckets = table.passes.planner.buckets({})
        return table.plan(buckets, buckets)


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    project, control = snapshots.project, snapshots.control
    with file_table(project, name, state, replace(options, full=True), control) as table:
        passes = table.passes
        passes.keeps = False
        buckets = passes.run(lambda all_: all_, lambda _: None, lambda _: None)
    verdicts, held = [], dict(state.by_key)
    for bucket in buckets:
        done, record = passes.done.get(bucket.key), held.pop(bucket.key, None)
        errors = [passes.failed[file.name] for file in bucket.files if file.name in passes.failed]
        source_rows, rows = (
            done.data_file.rows if done else 0,
            record.data_file.rows if record else 0,
        )
        problem: str | None
        if errors or not done:
            problem = errors[0] if errors else "not read, since another file failed"
        elif record is None:
            problem = "not loaded" if source_rows else None
        elif not state.examine(record.data_file):
            problem = "its file is missing or damaged"
        elif any(file.dropped for file in record.files) and rows < source_rows:
            problem = "row counts differ"
        elif record.as_read:  # later rows have replaced some, so only the files can be compared
            same = [f.content for f in done.files] == [f.content for f in record.files]
            problem = None if same else "a file changed"
        elif rows != source_rows:
            problem = "row counts differ"
        else:
            stored = read_back(
                state.table.store, record.data_file, schema_of(done.data_file.columns)
            )
            same = not rows or (stored is not None and stored.digest == done.data_file.digest)
            problem = None if same else "values differ"
        verdicts.append(SegmentVerdict(bucket.key, source_rows, rows, problem))
    gone = [record for record in held.values() if record.data_file.rows]
    verdicts += [SegmentVerdict(r.key, 0, r.data_file.rows, "no longer in the plan") for r in gone]
    return TableVerdict(name, tuple(verdicts))


def pending_changes(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> PendingChanges:
    """The table's keys, and a word for each settled change that no run has met yet."""
    project = snapshots.project
    mode = project.tables[name].segmentation
    with listing_of(project, name, state, options) as listing:
        # A file on a server, or from the future, settles by a second look, which the run takes.
        settle = listing.source.settle_seconds
        young = {file for file, wait in listing.young().items() if wait < settle}
        if not isinstance(mode, Files):
            files = listing.files.values()
            # A file with nothing in it is in no segment.
            changed = [
                f for f in files if not is_loaded(listing, f) and (f.size or f.name in listing.held)
            ]
            changes = [f"{file.name} {listing.stamp(file)}" for file in changed]
            changes += sorted(listing.held.keys() - listing.files.keys()) if files else []
            return tuple(state.by_key), () if young else tuple(changes)
        listing.files = {
            n: f for n, f in listing.files.items() if n not in young or n in listing.held
        }
        listing.unsettled = young & listing.files.keys()
        failed = {
            file: ""
            for file, listed in listing.files.items()
            if file in listing.held and listing.held[file].failed == listing.stamp(listed)
        }
        buckets = ByFiles(listing, mode, options).buckets(failed)
        keys = tuple(bucket.key for bucket in buckets)
        changes = [f"{p.file.name} {listing.stamp(p.file)}" for b in buckets for p in b.pieces]
        staying = {file.name for bucket in buckets for file in bucket.files}
        changes += [n for n, file in listing.held.items() if file.rows and n not in staying]
        # Only a run clears the failure of a bad file that was removed.
        changes += [n for n, file in listing.held.items() if file.failed and n not in listing.files]
        return keys, tuple(changes)
