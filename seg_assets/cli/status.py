"""`seg-assets status`: what the lake holds of each table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.summary import few, is_brief, report_failures, say_by_cause, tally
from seg_assets.cli.text import (
    age,
    count,
    say,
    say_failed_runs,
    say_segments,
)
from seg_assets.commands.causes import CauseLog, keys_by_error
from seg_assets.pipeline.reports import CheckResult, TableStatus, describe_checks

CAUSES_LISTED = 10


@click.command(short_help="Show each segment's state, rows and age.")
@options.names_argument
@options.all_option
@options.json_option
@options.config_option
def status(names: tuple[str, ...], config: str | None, as_json: bool, show_all: bool) -> None:
    """Show what the lake holds of these tables, or of all. Touches no source."""
    project = options.open_project(config)
    from seg_assets.commands.status import try_status
    from seg_assets.commands.upkeep import not_in_project

    tables, failures = try_status(project, names)
    gone = {table.name: at for table in tables if (at := project.gone_at(table.name))}
    # A lake that cannot be read has been reported with each table.
    others = [] if names or (failures and not tables) else not_in_project(project)
    unlisted, problems = project.unlisted(names), project.problems(names)
    if as_json:
        result = current_result()
        result.tables.extend({**asdict(t), "gone_at": gone.get(t.name)} for t in tables)
        result.more["not_in_project"], result.more["unlisted"] = others, unlisted
        result.more["problems"] = [{"name": p.name, "message": p.message} for p in problems]
        return report_failures(failures, show_all)
    if brief := is_brief(len(tables) + len(failures), show_all):
        _say_summary(tables, len(failures))
    else:
        for position, table in enumerate(tables):
            if position:
                say()
            _say_status(table, show_all)
    if tables and (gone or others or unlisted or problems):
        say()
    _say_upkeep(list(gone), others, unlisted, show_all)
    say_by_cause(((p.name, p.message) for p in problems), "Problem: ", say, show_all=show_all)
    if brief:
        _say_failures(tables)
    return report_failures(failures, show_all)


def _say_upkeep(gone: list[str], others: list[str], unlisted: list[str], show_all: bool) -> None:
    if gone:
        say(f"Gone from the source: {few(gone, show_all)}.")
        say("  The rows stay until you run `seg-assets remove NAME`.")
    if others:
        say(f"In the lake, but not in this project: {few(others, show_all)}.")
        say("  Unless another project or a @segmented_asset has it, `remove` or `rename` each.")
    for name in unlisted:
        say(f"{name}: its tables are not listed yet. Load them with `seg-assets run {name}`.")


def _say_summary(tables: Sequence[TableStatus], unreadable: int) -> None:
    published = [table for table in tables if table.rows is not None]
    parts = {"published": len(published), "not published yet": len(tables) - len(published)}
    rows = count(sum(table.rows or 0 for table in published), "row")
    say(f"{tally(len(tables) + unreadable, parts | {'unreadable': unreadable})}; {rows}.")
    if checked := [(table.checked_at, table.name) for table in published if table.checked_at]:
        (oldest, name), (latest, _) = min(checked), max(checked)
        say(f"  Last checked: {age(latest)}. Longest unchecked: {name}, {age(oldest)}.")
    notable = {
        "Not published yet": [t.name for t in tables if t.rows is None],
        "Segments wait": [t.name for t in tables if any(s.state == "waiting" for s in t.segments)],
        "Changed by another tool": [t.name for t in tables if t.foreign_changes],
        "Checks fail": [t.name for t in tables if any(c.blocks for c in t.checks)],
        "Checks warn": [t.name for t in tables if any(map(_warns, t.checks))],
        "Overdue": [t.name for t in tables if t.overdue],
    }
    for label, names in notable.items():
        if names:
            say(f"  {label}: {few(names)}.")


def _warns(result: CheckResult) -> bool:
    return result.warn and result.passed is False


def _say_failures(tables: Sequence[TableStatus]) -> None:
    errors = [
        (table.name, error if f"{table.name}: " in error else f"{table.name}: {error}")
        for table in tables
        for error in [run.error for run in table.failed_runs] or keys_by_error(table.segments)
    ]
    say_by_cause(errors, "Failed: ", say)
    if errors:
        say("Once that is mended, run `seg-assets run --failed`.")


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
    if table.checks:
        say(f"  Checks: {describe_checks(table.checks)}.")
    for result in table.checks:
        is_in_error = any(result.summary in run.error for run in table.failed_runs)
        if (show_all or not result.passed) and not is_in_error:
            say(f"    {result.summary}")
    _say_errors(table, show_all)
    if states["failed"]:
        say(f"  Try the failed ones again with `seg-assets run {table.name} --failed`.")
    elif table.failed_runs:
        say(f"  Once that is mended, run `seg-assets run {table.name} --failed`.")
    if table.foreign_changes:
        say(f"  Readers see something else: {table.foreign_changes}. A run undoes that.")
    if table.overdue:
        say("  Overdue: no merge within `expect_every`.")


def _say_errors(table: TableStatus, show_all: bool) -> None:
    """Print each cause of a failure once. None is cut short, since the way out is at its end."""
    causes = CauseLog()
    messages = [
        causes.of_segments(table.name, keys, error)
        for error, keys in keys_by_error(table.segments).items()
    ]
    shown = messages if show_all else messages[:CAUSES_LISTED]
    for message in shown:
        first_line, *more = message.split("\n")
        say(f"  {first_line}")
        for line in more:
            say(f"    {line}")
    if hidden := len(messages) - len(shown):
        say(f"  {count(hidden, 'more error')} not listed; --all lists them.")
    # A run's error that quotes a segment's adds nothing to it.
    say_failed_runs(
        [run for run in table.failed_runs if causes.without_segment_errors(run.error) == run.error]
    )
