"""Apply a run's perimeter to a table's source, and have its mode cut what remains."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.plan import TIME_KINDS, Cut, Key
from seg_assets.core.protocols import View
from seg_assets.core.slices import Slice, ValueSet
from seg_assets.lake.records import Columns
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of
from seg_assets.modes.base import Context
from seg_assets.modes.perimeter import DatePerimeter
from seg_assets.modes.splitting import range_key, span
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.mode_context import context_of, date_column
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.pool import allowed_workers


@dataclass(frozen=True)
class Narrowing:
    """The perimeter that narrows a full load, as a slice of a key on the published columns."""

    key: Key
    slice: Slice
    in_place: bool = False
    """The whole table is cut, in ranges of this key, so the rows outside stay in their segments."""

    @property
    def identity(self) -> str:
        """A hash of the perimeter. Manifests store it, so its inputs must not change."""
        return xxh3_64_hexdigest(repr((self.key.sql, self.slice)).encode())


@dataclass(frozen=True)
class CutTable:
    """A database's table under one snapshot, cut into segments."""

    context: TableContext
    view: View
    """The source's rows, less those that `narrowing` leaves out."""
    snapshot_at: datetime
    mode_context: Context
    cut: Cut
    narrowing: Narrowing | None

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def project(self) -> Project:
        return self.context.project

    @property
    def state(self) -> State:
        return self.context.state

    @property
    def options(self) -> RunOptions:
        return self.context.options

    @property
    def layout(self) -> str:
        return self.context.layout

    @property
    def settings(self) -> Table:
        return self.project.tables[self.name]

    @property
    def days_in_place(self) -> Slice | None:
        """The run's days, if the segments reach beyond them."""
        return self.narrowing.slice if self.narrowing and self.narrowing.in_place else None

    @cached_property
    def workers(self) -> int:
        """How many scans of this table may run at once."""
        if self.cut.by_position or not self.view.shareable(self.cut):
            return 1
        return allowed_workers(self.options.workers, self.project.max_parallel(self.name))

    @cached_property
    def columns(self) -> Columns:
        """The columns that the source has now."""
        return columns_of(self.view.schema)


def cut_table(context: TableContext) -> CutTable:
    name, state, options = context.name, context.state, context.options
    settings, snapshots = context.project.tables[name], context.snapshots
    mode_context = context_of(context.project, name, snapshots.now, options, state)
    view, snapshot_at = snapshots.view(name, state, thorough=context.thorough or options.full)
    narrowing, whole = None, view
    if not settings.segmentation.accumulates:
        with blaming("perimeter"):
            if perimeter := _perimeter(settings, view, mode_context, options):
                key, within = perimeter
                # With no perimeter of its own, only a `range` on the date takes a run's days.
                in_place = settings.perimeter is None and settings.segmentation.active
                narrowing = Narrowing(published_key(view, key), within, in_place)
                view = view.narrowed(key, within)
    cut = settings.segmentation.cut(
        whole if narrowing and narrowing.in_place else view, mode_context
    )
    return CutTable(context, view, snapshot_at, mode_context, cut, narrowing)


def published_key(view: View, key: Key) -> Key:
    """The source's key as an expression on the published columns."""
    if (published := view.in_lake(key)) is None:
        raise ConfigError(
            f"{key.name} is not loaded, so the rows to keep cannot be told from the "
            "others. Use a column that is loaded, or filter with the source's `where`."
        )
    return published


def days_of(
    view: View, column: str, first: date | None, last: date | None, context: Context
) -> tuple[Key, Slice]:
    """The column as a key, and the slice of it that covers these days."""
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
