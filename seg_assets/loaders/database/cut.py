"""Apply a run's perimeter to a table's source, and have its mode cut what remains."""

from dataclasses import dataclass
from datetime import date, datetime

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.plan import TIME_KINDS, Cut, Key
from seg_assets.core.protocols import View
from seg_assets.core.slices import Slice, ValueSet
from seg_assets.lake.state import State
from seg_assets.modes.base import Context
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.modes.splitting import range_key, span
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.mode_context import context_of, date_column, layout_of
from seg_assets.pipeline.options import RunOptions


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


def cut_table(table: TableContext) -> CutTable:
    name, state, snapshots, options = table.name, table.state, table.snapshots, table.options
    project = snapshots.project
    mode = project.tables[name].segmentation
    context = context_of(project, name, snapshots.now, options, state)
    view, snapshot_at = snapshots.view(name, state, thorough=table.thorough or options.full)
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
