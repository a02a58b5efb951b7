"""`seg-assets plan`: what a run would read, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import (
    count,
    note_nothing_to_do,
    say,
    say_failed_runs,
    say_segments,
)
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan

REASONS_LISTED = 5


@click.command(short_help="Show the segments, and what a run would read and why.")
@options.names_argument
@options.load_options
@options.all_option
@options.json_option
@options.config_option
def plan(
    names: tuple[str, ...], config: str | None, as_json: bool, show_all: bool, **run_options: Any
) -> None:
    """Show the segments of these tables, or of all, and what a run would read. Changes nothing."""
    project = options.open_project(config)
    from seg_assets.commands.listing import listed
    from seg_assets.commands.plan import plan as plan_tables
    from seg_assets.config.schedules import check_schedule

    project = listed(project, names, store=False)
    scheduled = [n for n in project.select(names) if project.names[n].schedule is not None]
    for name in scheduled:
        check_schedule(project, name)
    plans = plan_tables(project, names, RunOptions(**run_options))
    for position, table in enumerate(plans):
        if as_json:
            current_result().tables.append(asdict(table))
        else:
            if position:
                say()
            _say_plan(table, show_all)
            if table.name in scheduled:
                cron = f"{project.names[table.name].schedule} ({project.timezone.key})"
                say(f"  Schedule: {cron}, while `seg-assets ui` or your own Dagster runs.")
    if not plans:
        note_nothing_to_do(run_options["failed"])


def _say_plan(table: TablePlan, show_all: bool) -> None:
    segments = table.segments
    to_read = [segment for segment in segments if segment.read]
    say(f"{table.name}: {table.strategy}, {count(len(segments), 'segment')}, {_rows(segments)}")
    if table.reason:
        say(f"  Because: {table.reason}.")
    say_segments(
        ("segment", "rows", "action", "why", "filter"),
        segments,
        lambda s: (
            s.key,
            "?" if s.rows is None else f"{s.rows:,}",
            "read" if s.read else "keep",
            s.reason,
            s.filter,
        ),
        notable=lambda segment: segment.read,
        show_all=show_all,
    )
    if to_read:
        say(
            f"  Would read {count(len(to_read), 'segment')} "
            f"({_rows(to_read)}) "
            f"in {count(table.tasks, 'task')} on {count(table.workers, 'worker')}."
        )
    elif table.failed_runs:
        say("  No segment to read, but only a run clears the failure below.")
    else:
        say("  Nothing to read.")
    for reason, times in Counter(segment.reason for segment in to_read).most_common(REASONS_LISTED):
        say(f"    {times:,}: {reason}")
    if outside := len(set(table.keys) - {segment.key for segment in segments}):
        say(f"  Outside the perimeter, and left alone: {count(outside, 'segment')}.")
    if table.left_out:
        say(f"  Left out, since no segment matches: {count(table.left_out, 'row')}.")
    say(f"  Consistency: {table.consistency}")
    for warning in table.warnings:
        say(f"  Warning: {warning}")
    say_failed_runs(table.failed_runs)


def _rows(segments: Sequence[SegmentPlan]) -> str:
    known = [segment.rows for segment in segments if segment.rows is not None]
    if len(known) == len(segments):
        return count(sum(known), "row")
    return f"at least {count(sum(known), 'row')}" if known else "rows not counted yet"
