"""Plan a table of files, and compare it with its files. Neither changes anything."""

from dataclasses import replace
from typing import Any

from seg_assets.config.project import Project
from seg_assets.engine.control import Control
from seg_assets.engine.files.table import file_table
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back


def plan_files(
    project: Project, name: str, state: State, options: RunOptions, control: Control[Any]
) -> TablePlan:
    with file_table(project, name, state, options, control, settle=False) as table:
        buckets = table.rounds.inventory.buckets({})
        return table.plan(buckets, buckets)


def verify_files(
    project: Project, name: str, state: State, options: RunOptions, control: Control[Any]
) -> TableVerdict:
    with file_table(project, name, state, replace(options, full=True), control) as table:
        rounds = table.rounds
        rounds.keeps = False
        buckets = rounds.run(lambda all_: all_, lambda _: None, lambda _: None)
    verdicts, held = [], dict(state.by_key)
    for bucket in buckets:
        done, receipt = rounds.done.get(bucket.key), held.pop(bucket.key, None)
        errors = [rounds.failed[file.name] for file in bucket.files if file.name in rounds.failed]
        source_rows, rows = done.part.rows if done else 0, receipt.part.rows if receipt else 0
        problem: str | None
        if errors or not done:
            problem = errors[0] if errors else "not read, since another file failed"
        elif receipt is None:
            problem = "not loaded" if source_rows else None
        elif not state.examine(receipt.part):
            problem = "its file is missing or damaged"
        elif any(file.dropped for file in receipt.files) and rows < source_rows:
            problem = "row counts differ"
        elif receipt.as_read:  # later rows have replaced some, so only the files can be compared
            same = [f.content for f in done.files] == [f.content for f in receipt.files]
            problem = None if same else "a file changed"
        elif rows != source_rows:
            problem = "row counts differ"
        else:
            stored = read_back(state.table.store, receipt.part, schema_of(done.part.columns))
            same = not rows or (stored is not None and stored.digest == done.part.digest)
            problem = None if same else "values differ"
        verdicts.append(SegmentVerdict(bucket.key, source_rows, rows, problem))
    gone = [receipt for receipt in held.values() if receipt.part.rows]
    verdicts += [SegmentVerdict(r.key, 0, r.part.rows, "no longer in the plan") for r in gone]
    return TableVerdict(name, tuple(verdicts))
