"""`status` and `verify`."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from seg_assets.cli import options
from seg_assets.cli.answer import FAILED, current_answer
from seg_assets.cli.progress import FAILURES_LISTED
from seg_assets.cli.text import age, count, say, say_failed_runs, say_segments
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableStatus, TableVerdict, some


@click.command(short_help="Show each segment's state, rows and age.")
@options.names_argument
@options.all_option
@options.json_option
@options.config_option
def status(names: tuple[str, ...], config: str | None, as_json: bool, show_all: bool) -> None:
    """Show what the lake holds of these tables, or of all. Touches no source."""
    project = options.open_project(config)
    from seg_assets.commands.status import status as table_statuses

    for position, table in enumerate(table_statuses(project, names)):
        if as_json:
            current_answer().tables.append(asdict(table))
        else:
            if position:
                say()
            _say_status(table, show_all)


@click.command(short_help="Compare tables with their source, segment by segment.")
@options.names_argument
@options.source_options
@options.all_option
@options.json_option
@options.config_option
def verify(
    names: tuple[str, ...], config: str | None, as_json: bool, show_all: bool, **asked: Any
) -> None:
    """Compare these tables, or all, with their source. Exits with 1 if any differs."""
    project = options.open_project(config)
    from seg_assets.commands.verify import verify as verify_tables

    answer = current_answer()
    for table in verify_tables(project, names, RunOptions(**asked)):
        verdict = _verdict(table, is_transform=table.name in project.transforms)
        if not table.ok:
            answer.fail(FAILED, verdict)
        if as_json:
            answer.tables.append({**asdict(table), "ok": table.ok})
            continue
        say(verdict)
        say_segments(
            ("segment", "source rows", "table rows", "problem"),
            [*table.segments, *filter(None, [table.destination])] if show_all else table.faults,
            lambda s: (s.key, f"{s.source_rows:,}", f"{s.table_rows:,}", s.problem or ""),
            notable=lambda segment: bool(segment.problem),
            show_all=show_all,
        )


def _say_status(table: TableStatus, show_all: bool) -> None:
    if table.rows is None:
        say(f"{table.name}: not published yet. Load it with `seg-assets run {table.name}`.")
    else:
        checked = f", checked {age(table.checked_at)}" if table.checked_at else ""
        say(f"{table.name}: {count(table.rows, 'row')}{checked}, at {table.uri}")
    failed = any(segment.error for segment in table.segments)
    say_segments(
        ("segment", "state", "rows", "checked"),
        table.segments,
        lambda s: (s.key, s.state, f"{s.rows:,}", age(s.checked_at)),
        notable=lambda segment: segment.state == ("failed" if failed else "waiting"),
        show_all=show_all,
    )
    states = Counter(segment.state for segment in table.segments)
    if states:
        say(f"  Segments: {', '.join(f'{n:,} {state}' for state, n in sorted(states.items()))}.")
    _say_errors(table, show_all)
    # The error of a run whose segments failed only repeats theirs.
    say_failed_runs([r for r in table.failed_runs if r.step != "load" or not states["failed"]])
    if states["failed"]:
        say(f"  Try the failed ones again with `seg-assets run {table.name} --failed`.")
    elif table.failed_runs:
        say(f"  Try again with `seg-assets run {table.name} --failed`.")
    if table.foreign_changes:
        say(f"  Readers see something else: {table.foreign_changes}. A run undoes that.")
    if table.overdue:
        say("  Overdue: no merge within `expect_every`.")


def _say_errors(table: TableStatus, show_all: bool) -> None:
    """Each one once and whole, since the way out is at its end."""
    keys: dict[str, list[str]] = {}
    for segment in table.segments:
        if segment.error:
            keys.setdefault(segment.error, []).append(segment.key)
    shown = list(keys)[: None if show_all else FAILURES_LISTED]
    for error in shown:
        say(f"  {some(keys[error])} failed:")
        for line in error.split("\n"):
            say(f"    {line}")
    if hidden := len(keys) - len(shown):
        say(f"  {count(hidden, 'more error')} not listed; --all lists them.")


def _verdict(table: TableVerdict, *, is_transform: bool) -> str:
    """A transform is compared as a whole, so its segments are not counted."""
    origin = "its query" if is_transform else "its source"
    segments = count(len(table.segments), "segment")
    if table.problem:
        return f"{table.name}: {table.problem}"
    if table.ok:
        rows = count(sum(segment.table_rows for segment in table.segments), "row")
        also = " and its destination" if table.destination else ""
        held = rows if is_transform else f"{rows} in {segments}"
        return f"{table.name}: matches {origin}{also} ({held})"
    differing = sum(bool(segment.problem) for segment in table.segments)
    if not differing:
        return (
            f"{table.name}: matches {origin}, and its destination differs. To replace its rows "
            "there, run it with --full, and over all its dates if it has windows."
        )
    where = "" if is_transform else f" in {differing:,} of {segments}"
    return f"{table.name}: differs from {origin}{where}"
