"""A run's progress, on stderr: a bar on a terminal, and otherwise lines that suit a log."""

import os
import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, assert_never

from seg_assets.cli.text import LISTED, count, note
from seg_assets.commands.causes import CauseLog
from seg_assets.pipeline.reports import Event, Retrying, RowsRead, SegmentRun, TablePlan, TableRun

if TYPE_CHECKING:
    import rich.progress

SECONDS_BETWEEN_LINES = 5
REPEATED_FAILURES_LISTED = 10


@dataclass
class _TableCounts:
    """How far the load of one table has come."""

    keys: frozenset[str]
    """The keys of the segments to read."""
    total_rows: int | None
    rows: int = 0
    done: int = 0
    repeated_failures: int = 0
    """How many segments have failed for a cause that was already shown."""
    noted_at: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        total = self.total_rows
        rows = f"{self.rows:,}" if total is None else f"{min(self.rows, total):,}/{total:,}"
        return f"{min(self.done, len(self.keys)):,}/{len(self.keys):,} segments, {rows} rows"


class Progress:
    """Shows a run's events on stderr, with each cause of a failure once.

    After a table's last event the bar is gone, so the caller may print.
    """

    def __init__(self) -> None:
        self._has_bar = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._tables: dict[str, _TableCounts] = {}
        self._causes = CauseLog()
        self._bar: rich.progress.Progress | None = None

    def show(self, event: Event) -> None:
        match event:
            case TablePlan():
                self._start(event)
            case RowsRead():
                self._tables[event.table].rows += event.rows
                self._advance(event.table)
            case SegmentRun():
                self._finish_segment(event)
            case Retrying():
                self._note(f"{event.table}: {self._causes.of_retry(event.seconds, event.error)}")
            case TableRun():
                self._finish_table(event)
            case _:
                assert_never(event)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _start(self, plan: TablePlan) -> None:
        to_read = {segment.key: segment.rows for segment in plan.segments if segment.read}
        if plan.name not in self._tables:
            for warning in plan.warnings:
                self._note(f"{plan.name}: warning: {warning}")
        total = None if None in to_read.values() else sum(filter(None, to_read.values()))
        self._tables[plan.name] = _TableCounts(frozenset(to_read), total)
        if to_read and not self._has_bar:
            self._note(
                f"{plan.name}: reading {len(to_read):,} of {count(len(plan.segments), 'segment')}"
                + ("" if total is None else f", {count(total, 'row')}")
            )
        self._advance(plan.name)

    def _finish_segment(self, segment: SegmentRun) -> None:
        name, counts = segment.table, self._tables[segment.table]
        counts.done += segment.key in counts.keys
        if segment.outcome == "failed":
            self._note_failure(segment)
        elif segment.key in counts.keys and len(counts.keys) <= LISTED and not self._has_bar:
            self._note(f"{name}: {segment.key} {segment.outcome}, {count(segment.rows, 'row')}")
            counts.noted_at = time.monotonic()
        self._advance(name)

    def _note_failure(self, segment: SegmentRun) -> None:
        name, error, counts = segment.table, segment.error or "", self._tables[segment.table]
        if self._causes.has_shown(error):
            counts.repeated_failures += 1
            if counts.repeated_failures == REPEATED_FAILURES_LISTED + 1:
                self._note(f"{name}: more segments failed; `seg-assets status {name}` lists them")
            if counts.repeated_failures > REPEATED_FAILURES_LISTED:
                return
        self._note(f"{name}: {self._causes.of_segments(name, [segment.key], error)}")

    def _finish_table(self, table: TableRun) -> None:
        self.close()
        for warning in table.warnings:
            note(f"{table.name}: warning: {warning}")
        if table.error:
            note(f"Error: {self._causes.of_table(table.name, table.error)}")

    def _advance(self, name: str) -> None:
        counts = self._tables[name]
        if self._has_bar:
            self._bar = bar = self._bar or _new_bar()
            bar.update(
                bar.task_ids[0],
                description=name,
                total=counts.total_rows or len(counts.keys) or None,
                completed=counts.rows if counts.total_rows else counts.done,
                counts=counts,
            )
            bar.start()
        elif time.monotonic() - counts.noted_at >= SECONDS_BETWEEN_LINES:
            counts.noted_at = time.monotonic()
            self._note(f"{name}: {counts}")

    def _note(self, text: str) -> None:
        self.close()
        note(text)


def _new_bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[counts]}", markup=False),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        refresh_per_second=5,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", counts="")
    return bar
