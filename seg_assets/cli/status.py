"""`seg-assets status`: what the lake holds of each table."""

from collections import Counter
from dataclasses import asdict

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import (
    age,
    count,
    say,
    say_failed_runs,
    say_segments,
)
from seg_assets.commands.causes import CauseLog, keys_by_error
from seg_assets.pipeline.reports import TableStatus

CAUSES_LISTED = 10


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
            current_result().tables.append(asdict(table))
        else:
            if position:
                say()
            _say_status(table, show_all)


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
