"""Apply a run's perimeter to a table's source, and have its mode cut what remains."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project, Table
from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.plan import TIME_KINDS, Cut, Key
from seg_assets.core.protocols import View
from seg_assets.core.slices import Slice, ValueSet
from seg_assets.engine.options import RunOptions
from seg_assets.engine.references import reference_values
from seg_assets.engine.snapshots import Snapshots
from seg_assets.lake.records import KEPT, TRANSFORM_LAYOUT
from seg_assets.lake.state import State
from seg_assets.modes.base import Context
from seg_assets.modes.lines import Lines
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.modes.splitting import range_key, span
from seg_assets.sources.files.settings import FileSource


@dataclass(frozen=True)
class Narrowing:
    """The perimeter of a full load, on the published columns."""

    key: Key
    slice: Slice

    @property
    def identity(self) -> str:
        return xxh3_64_hexdigest(repr((self.key.sql, self.slice)).encode())


@dataclass(frozen=True)
class CutTable:
    name: str
    project: Project
    state: State
    view: View
    snapshot_at: datetime
    context: Context
    cut: Cut
    narrowing: Narrowing | None

    @property
    def settings(self) -> Table:
        return self.project.tables[self.name]

    @property
    def layout(self) -> str:
        return layout_of(self.project, self.name)


def layout_of(project: Project, name: str) -> str:
    if name in project.transforms:
        return TRANSFORM_LAYOUT
    mode = project.tables[name].segmentation
    if isinstance(project.tables[name].source, FileSource):
        size = mode.chunksize if isinstance(mode, Lines) else "size"
        return mode.layout() if mode.type == "files" else f"lines by {mode.active and size}"
    return f"{mode.layout()} in {project.timezone.key}" if mode.accumulates else mode.layout()


def date_column(table: Table) -> str | None:
    own = table.perimeter.column if isinstance(table.perimeter, DatePerimeter) else None
    return own or table.segmentation.date_column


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
    previous = [(r.segment, r.part.rows) for r in manifest.receipts if r.key != KEPT.key]
    if manifest.layout == layout_of(project, name):
        return replace(context, previous=previous, previous_key=manifest.key)
    # However windows are cut, they span the days that the table holds.
    return replace(context, previous=previous) if table.segmentation.accumulates else context


def cut_table(
    name: str, state: State, snapshots: Snapshots, options: RunOptions, *, thorough: bool = False
) -> CutTable:
    project = snapshots.project
    mode = project.tables[name].segmentation
    context = context_of(project, name, snapshots.now, options, state)
    view, snapshot_at = snapshots.view(name, state, thorough=thorough or options.full)
    narrowing = None
    if not mode.accumulates:
        with blaming("perimeter"):
            if perimeter := _perimeter(project.tables[name], view, context, options):
                key, within = perimeter
                narrowing = Narrowing(in_lake(view, key), within)
                view = view.narrowed(key, within)
    cut = mode.cut(view, context)
    return CutTable(name, project, state, view, snapshot_at, context, cut, narrowing)


def in_lake(view: View, key: Key) -> Key:
    if (found := view.in_lake(key)) is None:
        raise ConfigError(
            f"the table does not show {key.name}, so the rows to keep cannot be told from the "
            "others. Use a column that is loaded, or filter with the source's `where`."
        )
    return found


def days_of(
    view: View, column: str, first: date | None, last: date | None, context: Context
) -> tuple[Key, Slice]:
    key = range_key(view, column, "perimeter", TIME_KINDS)
    return key, span(key, first, last, context)


def _perimeter(
    table: Table, view: View, context: Context, options: RunOptions
) -> tuple[Key, Slice] | None:
    perimeter, column = table.perimeter, date_column(table)
    if perimeter and not isinstance(perimeter, DatePerimeter):
        if not perimeter.active:
            return None
        key = view.key(perimeter.column)
        return key, ValueSet(tuple(perimeter.members(view, key, context)))
    if column and (perimeter or options.has_dates):
        return days_of(view, column, context.first_day, context.last_day, context)
    return None
