"""`plan` and `run`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

import click

from seg_assets.cli import options
from seg_assets.cli.answer import FAILED, MISUSED, current_answer
from seg_assets.cli.progress import Progress
from seg_assets.cli.text import count, note, say, say_failed_runs, say_segments
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, TableRun

REASONS = 5


@click.command(short_help="Show the segments, and what a run would read and why.")
@options.names_argument
@options.load_options
@options.all_option
@options.json_option
@options.config_option
def plan(
    names: tuple[str, ...], config: str | None, as_json: bool, show_all: bool, **asked: Any
) -> None:
    """Show the segments of these tables, or of all, and what a run would read. Changes nothing."""
    project = options.open_project(config)
    from seg_assets.commands.plan import plan as plan_tables
    from seg_assets.config.schedules import check_schedule

    scheduled = [n for n in project.select(names) if project.names[n].schedule is not None]
    for name in scheduled:
        check_schedule(project, name)
    plans = plan_tables(project, names, RunOptions(**asked))
    for position, table in enumerate(plans):
        if as_json:
            current_answer().tables.append(asdict(table))
        else:
            if position:
                say()
            _say_plan(table, show_all)
            if table.name in scheduled:
                cron = f"{project.names[table.name].schedule} ({project.timezone.key})"
                say(f"  Schedule: {cron}, while `seg-assets ui` or your own Dagster runs.")
    if not plans:
        _note_idle(asked["failed"])


@click.command(short_help="Read what changed, check it, and publish.")
@options.names_argument
@options.load_options
@options.shrink_option
@options.json_option
@options.config_option
def run(names: tuple[str, ...], config: str | None, as_json: bool, **asked: Any) -> None:
    """Read what changed in these tables, or in all, check it against the source, and publish."""
    project = options.open_project(config)
    from seg_assets.commands.run import run as run_tables

    answer = current_answer()
    events = run_tables(project, names, RunOptions(**asked))
    with closing(events), closing(Progress()) as progress:
        for event in events:
            progress.show(event)
            if not isinstance(event, TableRun):
                continue
            answer.tables.append(event.as_json())
            for warning in event.warnings:
                note(f"{event.name}: warning: {warning}")
            if event.error:
                answer.fail(MISUSED if event.misconfigured else FAILED, event.error)
                note(f"Error: {event.error}")
            (note if as_json else say)(_summary(event))
    if not answer.tables:
        _note_idle(asked["failed"])


def _note_idle(failed: bool) -> None:
    note("No segment has failed." if failed else "The project has no tables. Add one to `tables`.")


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
        say("  No segment to read, but the table needs a run.")
    else:
        say("  Nothing to read.")
    for reason, times in Counter(segment.reason for segment in to_read).most_common(REASONS):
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


def _summary(table: TableRun) -> str:
    if not table.published:
        state = "not published"
    else:
        state = f"{'published' if table.changed else 'up to date'}, {count(table.rows, 'row')}"
    read, partly = table.count("read"), table.partly_read
    parts = [f"{read:,} read"] if read or not partly else []
    if partly:
        parts.append(f"{partly:,} read but for the failed accounts")
    parts.append(f"{table.count('unchanged'):,} unchanged")
    if failed := table.count("failed") - partly:
        parts.append(f"{failed:,} failed")
    segments = f"; segments: {', '.join(parts)}" if table.segments else ""
    left_out = f"; {count(table.left_out, 'row')} left out" if table.left_out else ""
    sent = "" if table.sent is None else f"; {count(table.sent, 'row')} sent to its destination"
    return f"{table.name}: {state}{segments}{left_out}{sent} ({table.seconds:.1f} s)"
