"""What the pipeline and the loaders expect of each other.

A loader knows how one kind of table is cut and read. It does not retry the table, write the
journal, apply `primary_key`, guard against losses or commit: the pipeline does those for all kinds.
"""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, NoReturn, Protocol, assert_never

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.lake.records import Manifest, RowChanges, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.pipeline.mode_context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import Event, RowsRead, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.turns import Turn


@dataclass(frozen=True)
class TableContext:
    """All that a loader is given for one attempt at one table."""

    name: str
    state: State
    """What the lake held of the table before its source was opened."""
    snapshots: Snapshots
    options: RunOptions
    resources: ExitStack
    """For what has to stay open until the attempt ends."""
    is_run: bool = False
    """False for `plan`, `verify` and sensors."""
    thorough: bool = False
    """A value did not fit its column in the last attempt, so types are taken from all values."""
    turn: Turn = field(default_factory=Turn)
    """Its claim on the workers, which it may share with other tables."""

    @property
    def project(self) -> Project:
        return self.snapshots.project

    @property
    def control(self) -> RunControl[Event]:
        return self.snapshots.control

    @property
    def layout(self) -> str:
        return layout_of(self.project, self.name)

    @property
    def stage_only(self) -> bool:
        """Whether the run ends once its segments are staged, and publishes nothing."""
        return self.name in self.options.stage_only

    def progress(self, rows: int) -> None:
        """Report that this many more rows were read. Raises if the run was stopped."""
        self.control.emit(RowsRead(self.name, rows))


@dataclass(frozen=True)
class SegmentResult:
    """What became of one segment: its record, its error, or both if only a part of it failed."""

    key: str
    record: SegmentRecord | None = None
    error: str | None = None
    was_read: bool = False
    """Its rows came from the source in this attempt."""
    needs_staging: bool = False
    """Though no rows were read, its record has something that the lake does not know yet."""


Reading = Generator[Sequence[SegmentResult] | TablePlan, None, None]
"""Segments as they finish, and a new plan whenever reading has changed the table's segments."""


@dataclass(frozen=True)
class Draft:
    """A table as its loader has put it together, before the pipeline's checks."""

    manifest: Manifest
    error: str | None = None
    """What failed, if the table is published all the same."""
    warnings: tuple[str, ...] = ()
    row_order_matters: bool = False
    """A published file may not stand in for a new one just because it has the same rows."""
    changes: RowChanges | None = None
    """How it differs from the published table, if the loader knows that without a comparison."""
    source_names: Sequence[str] = ()
    """The source's names of the columns that it has now, as far as the run has seen them."""


class PendingChanges(NamedTuple):
    """What a sensor needs to know of a source."""

    keys: tuple[str, ...]
    """All segment keys of the table."""
    labels: tuple[str, ...]
    """One for each change that is not loaded yet. The same change keeps its label."""


@dataclass(frozen=True)
class DropDays:
    """A request to drop the rows of these days. None is an open end."""

    first: date | None
    last: date | None


@dataclass(frozen=True)
class DropAccounts:
    """A request to drop the rows of these accounts."""

    names: Sequence[str]


@dataclass(frozen=True)
class DropFiles:
    """A request to drop the rows of these files."""

    names: Sequence[str]


DropRequest = DropDays | DropAccounts | DropFiles


class Loader(Protocol):
    """One kind of table. An instance serves one attempt, and opens nothing until it is asked.

    A run calls `plan`, `read`, `publishes_around_failures` and `assemble`, in that order.
    """

    def __init__(self, context: TableContext) -> None: ...

    def plan(self) -> TablePlan:
        """Cut the table into segments, and decide which of them have to be read."""

    def read(self) -> Reading:
        """Give a result for each planned segment, read or unchanged."""

    def publishes_around_failures(self) -> bool:
        """Whether the table may be published although some of its segments failed."""

    def assemble(self) -> Draft | None:
        """Put the segments together with the kept rows. None if there is no table to show yet."""

    def verify(self) -> TableVerdict:
        """Compare the published table with its source, value by value."""

    def pending_changes(self) -> PendingChanges:
        """Tell, without reading rows, what a run would find to load."""

    def without(self, request: DropRequest) -> Sequence[SegmentRecord]:
        """The published segments less these rows, or else `refuse_drop`."""


def refuse_drop(request: DropRequest) -> NoReturn:
    """For a table whose rows cannot be told apart in the way that was asked."""
    match request:
        case DropDays():
            raise ConfigError(
                "the table has no date to drop by. Filter with the source's `where`, or drop "
                "a --file."
            )
        case DropAccounts():
            raise ConfigError("--account is for a table with accounts. Use --from and --to.")
        case DropFiles():
            raise ConfigError("--file is for a table in `files` mode. Use --from and --to.")
        case _:
            assert_never(request)
