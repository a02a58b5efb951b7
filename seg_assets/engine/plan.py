"""Say what a run would do. Changes nothing, in the lake or in the source."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.engine.assessment import assess
from seg_assets.engine.control import Control, in_background
from seg_assets.engine.cutting import CutTable, cut_table
from seg_assets.engine.explaining import describe, placed
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reports import TablePlan
from seg_assets.engine.selection import read_state, select
from seg_assets.engine.snapshots import Snapshots

T = TypeVar("T")

_DEFAULTS = RunOptions()


def plan(
    project: Project, names: Sequence[str] = (), options: RunOptions = _DEFAULTS
) -> list[TablePlan]:
    return inspect(
        project, names, options, lambda table, _: describe(assess(table, options), options)
    )


def unloaded_keys(project: Project, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every key of the table, and those that are not published as they are now cut."""

    def compare(table: CutTable, _: Control[Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        published = {receipt.segment for receipt in table.state.receipts}
        segments = table.cut.segments
        return tuple(s.key for s in segments), tuple(s.key for s in segments if s not in published)

    return inspect(project, [name], _DEFAULTS, compare)[0]


def inspect(
    project: Project,
    names: Sequence[str],
    options: RunOptions,
    look: Callable[[CutTable, Control[Any]], T],
) -> list[T]:
    """Cut each table as a run would, and look at it while its snapshot is open."""
    chosen, seen = select(project, names, options), []

    def work(control: Control[Any]) -> None:
        with Snapshots(project, control) as snapshots:
            for name in chosen:
                try:
                    table = cut_table(name, read_state(project, name), snapshots, options)
                    seen.append(look(table, control))
                except SegAssetsError as error:
                    raise placed(project, name, error) from None

    for _ in in_background(work):
        pass
    return seen
