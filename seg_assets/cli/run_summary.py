"""A run of many tables on one screen: a line of progress now and then, and a summary at its end."""

import time
from collections.abc import Callable

from seg_assets.cli.progress import SECONDS_BETWEEN_LINES
from seg_assets.cli.summary import Message, say_by_cause, say_first, tally
from seg_assets.cli.text import count, note
from seg_assets.pipeline.reports import (
    Event,
    Retrying,
    RowsRead,
    TablePlan,
    TableRun,
    describe_checks,
    describe_column_changes,
)

_RETRIES_SHOWN = 3


class RunSummary:
    """Follows tables that finish in any order. Closing it prints those that have, failures last."""

    def __init__(self, total: int, write: Callable[[str], None]) -> None:
        self._total, self._write = total, write
        self._tables: list[tuple[TableRun, str]] = []
        self._warnings: list[Message] = []
        self._retried: set[str] = set()
        self._rows = 0
        self._started = self._noted_at = time.monotonic()

    def show(self, event: Event) -> None:
        match event:
            case TablePlan() | TableRun():
                self._warnings += [(event.name, f"{event.name}: {w}") for w in event.warnings]
            case RowsRead():
                self._rows += event.rows
            case Retrying() if event.error not in self._retried:
                self._retried.add(event.error)
                if len(self._retried) <= _RETRIES_SHOWN:
                    note(f"{event.table}: trying again in {event.seconds:.1f} s: {event.error}")
        if time.monotonic() - self._noted_at >= SECONDS_BETWEEN_LINES:
            self._noted_at = time.monotonic()
            done = min(len(self._tables), self._total)
            note(f"{done:,}/{self._total:,} tables, {count(self._rows, 'row')} read")

    def add(self, table: TableRun, line: str) -> None:
        """Take a finished table, with the line that it would get among few."""
        self._tables.append((table, line))

    def close(self) -> None:
        if not self._tables:
            return
        tables = sorted((table for table, _ in self._tables), key=lambda table: table.name)
        failures = [(table.name, table.error) for table in tables if table.error]
        published = sum(table.changed and not table.error for table in tables)
        parts = {"published": published, "up to date": len(tables) - published - len(failures)}
        states = tally(len(tables), parts | {"failed": len(failures)})
        rows = count(sum(table.rows for table in tables), "row")
        if sent := [table.sent for table in tables if table.sent]:
            rows += f"; {count(sum(sent), 'row')} sent to {count(len(sent), 'destination')}"
        self._write(f"{states}; {rows} ({time.monotonic() - self._started:.1f} s)")
        if checks := [result for table in tables for result in table.checks]:
            self._write(f"  Checks: {describe_checks(checks)}.")
        changed = sorted((each for each in self._tables if each[0].changed), key=_most_changed)
        say_first(
            [line for _, line in changed],
            self._write,
            rest="more published; `log NAME` shows each.",
        )
        columns = [
            (t.name, f"{t.name}: {describe_column_changes(t.columns)}") for t in tables if t.columns
        ]
        # No cause is left out, since the next run may not meet it again.
        say_by_cause(sorted({*self._warnings, *columns}), "Warning: ", every_cause=True)
        say_by_cause(failures, "Error: ", every_cause=True)


def _most_changed(entry: tuple[TableRun, str]) -> tuple[int, str]:
    table, rows = entry[0], entry[0].changes
    return -(rows.inserted + rows.updated + rows.deleted if rows else table.rows), table.name
