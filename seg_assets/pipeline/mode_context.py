"""What a table's settings, its last manifest and a run's options tell its mode."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.lake.records import KEPT
from seg_assets.lake.state import State
from seg_assets.modes.base import Context
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.lines import Lines
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.references import reference_values
from seg_assets.sources.files.settings import FileSource


def layout_of(project: Project, name: str) -> str:
    """The layout that the table's segments have under its present settings. It is stored."""
    if fixed := project.kind(name).layout:
        return fixed
    mode = project.tables[name].segmentation
    if isinstance(project.tables[name].source, FileSource):
        size = mode.chunksize if isinstance(mode, Lines) else "size"
        return mode.layout() if mode.type == "files" else f"lines by {mode.active and size}"
    in_windows = isinstance(mode, WorkflowDates) and mode.active
    return f"{mode.layout()} in {project.timezone.key}" if in_windows else mode.layout()


def date_column(table: Table) -> str | None:
    """The column that `--from` and `--to` apply to."""
    of_perimeter = table.perimeter.column if isinstance(table.perimeter, DatePerimeter) else None
    return of_perimeter or table.segmentation.date_column


def context_of(
    project: Project, name: str, now: datetime, options: RunOptions, state: State | None
) -> Context:
    table = project.tables[name]
    context = Context(
        now,
        project.timezone,
        {**project.parameters, **options.parameters},
        keep_gone=table.on_delete == "keep",
        project_values=partial(reference_values, project, name, options.s3),
    )
    first, last = options.first_day, options.last_day
    if isinstance(table.perimeter, DatePerimeter) and not options.has_dates:
        first, last = table.perimeter.dates(context.today)
    context = replace(context, first_day=first, last_day=last)
    manifest = state.manifest if state else None
    if manifest is None:
        return context
    previous = [(r.segment, r.data_file.rows) for r in manifest.records if r.key != KEPT.key]
    if manifest.layout == layout_of(project, name):
        return replace(context, previous=previous, previous_key=manifest.key)
    # However windows are cut, they span the days that the table holds.
    return replace(context, previous=previous) if table.segmentation.accumulates else context
