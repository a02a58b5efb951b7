"""`seg-assets plan`: what a run would read, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.summary import is_brief, report_failures, say_by_cause, say_first, tally
from seg_assets.cli.text import (
    count,
    note_nothing_to_do,
    say,
    say_failed_runs,
    say_segments,
)
from seg_assets.core.errors import ConfigError
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, describe_column_changes

if TYPE_CHECKING:
    from seg_assets.config.project import Problem, Project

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
    from seg_assets.commands.plan import try_plan

    project = listed(project, names, store=False)
    plans, failures = try_plan(project, names, RunOptions(**run_options))
    looked_at = [*(table.name for table in plans), *(failure.name for failure in failures)]
    schedules, mistakes = _schedules(project, looked_at)
    if as_json:
        current_result().tables.extend(map(asdict, plans))
        current_result().more["schedules"] = schedules
    elif is_brief(len(looked_at), show_all):
        _say_summary(plans, len(failures))
        say_first([f"{name}: {_schedule(project, cron)}" for name, cron in schedules.items()])
    else:
        for position, table in enumerate(plans):
            if position:
                say()
            _say_plan(table, show_all)
            if table.name in schedules:
                say(f"  {_schedule(project, schedules[table.name])}")
        for name in (name for name in project.databases if name in schedules):
            say()
            say(f"{name}: {_schedule(project, schedules[name])}")
    report_failures([*failures, *mistakes], show_all)
    if not looked_at:
        note_nothing_to_do(run_options["failed"])


def _schedules(project: "Project", tables: list[str]) -> tuple[dict[str, str], list["Problem"]]:
    """The schedules of these tables' databases and their own, and the mistakes in them."""
    from seg_assets.config.project import Problem
    from seg_assets.config.schedules import check_schedule, schedule_of

    schedules, mistakes = {}, []
    databases = filter(None, map(project.database_of, tables))
    for name in filter(project.knows, dict.fromkeys([*databases, *tables])):
        try:
            check_schedule(project, name)
        except ConfigError as error:
            mistakes.append(Problem(name, None, str(error)))
        else:
            if cron := schedule_of(project, name):
                schedules[name] = cron
    return schedules, mistakes


def _schedule(project: "Project", cron: str) -> str:
    zone = project.timezone.key
    return f"Schedule: {cron} ({zone}), while `seg-assets ui` or your own Dagster runs."


def _say_summary(plans: Sequence[TablePlan], failed: int) -> None:
    to_read = {table.name: [s for s in table.segments if s.read] for table in plans}
    to_read = {name: segments for name, segments in to_read.items() if segments}
    parts = {"to read": len(to_read), "with nothing to read": len(plans) - len(to_read)}
    say(f"{tally(len(plans) + failed, parts | {'failed': failed})}.")
    if segments := [segment for each in to_read.values() for segment in each]:
        say(f"Would read {count(len(segments), 'segment')} ({_rows(segments)}), the largest first:")
    largest = sorted(to_read.items(), key=lambda item: -sum(s.rows or 0 for s in item[1]))
    say_first(
        [
            f"{name}: {count(len(each), 'segment')}, {_rows(each)}; {each[0].reason}"
            for name, each in largest
        ]
    )
    warnings = [(t.name, f"{t.name}: {warning}") for t in plans for warning in t.warnings]
    warnings += [
        (t.name, f"{t.name}: {count(t.left_out, 'row')} left out, since no segment matches.")
        for t in plans
        if t.left_out
    ]
    warnings += [
        (t.name, f"{t.name}: {describe_column_changes(t.columns)}") for t in plans if t.columns
    ]
    say_by_cause(warnings, "Warning: ", say)
    errors = ((t.name, run.error) for t in plans for run in t.failed_runs)
    say_by_cause(errors, "The last run failed: ", say)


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
    if table.columns:
        say(f"  Since the last run, {describe_column_changes(table.columns)}.")
    say(f"  Consistency: {table.consistency}")
    for warning in table.warnings:
        say(f"  Warning: {warning}")
    say_failed_runs(table.failed_runs)


def _rows(segments: Sequence[SegmentPlan]) -> str:
    known = [segment.rows for segment in segments if segment.rows is not None]
    if len(known) == len(segments):
        return count(sum(known), "row")
    return f"at least {count(sum(known), 'row')}" if known else "rows not counted yet"
