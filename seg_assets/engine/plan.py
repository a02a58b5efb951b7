"""Say what a run would do. Changes nothing, in the lake or in the source."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.engine.assessment import assess
from seg_assets.engine.control import Control, in_background
from seg_assets.engine.cutting import cut_table
from seg_assets.engine.explaining import describe, placed
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reports import TablePlan
from seg_assets.engine.selection import read_state, select
from seg_assets.engine.snapshots import Snapshots
from seg_assets.lake.state import State
from seg_assets.sources.files.settings import FileSource

T = TypeVar("T")

_DEFAULTS = RunOptions()


def plan(
    project: Project, names: Sequence[str] = (), options: RunOptions = _DEFAULTS
) -> list[TablePlan]:
    def look(name: str, state: State, snapshots: Snapshots) -> TablePlan:
        if name in project.transforms:
            from seg_assets.engine.transforms.checking import plan_transform  # late: needs DuckDB

            return plan_transform(project, name, state, options, snapshots.control)
        if isinstance(project.tables[name].source, FileSource):
            from seg_assets.engine.files.checking import plan_files  # late: not all have files

            return plan_files(project, name, state, options, snapshots.control)
        return describe(assess(cut_table(name, state, snapshots, options), options), options)

    return inspect(project, names, options, look)


def news(
    project: Project, name: str, options: RunOptions = _DEFAULTS
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every key of the table, and a word for each segment or file that waits to be loaded."""

    def look(
        name: str, state: State, snapshots: Snapshots
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if name in project.transforms:
            from seg_assets.engine.transforms.checking import transform_news  # late: needs DuckDB

            return transform_news(project, name, state)
        if isinstance(project.tables[name].source, FileSource):
            from seg_assets.engine.files.table import file_news  # late: not all have files

            return file_news(project, name, state, options)
        published = {receipt.segment for receipt in state.receipts}
        segments = cut_table(name, state, snapshots, options).cut.segments
        return tuple(s.key for s in segments), tuple(s.key for s in segments if s not in published)

    return inspect(project, [name], options, look)[0]


def inspect(
    project: Project,
    names: Sequence[str],
    options: RunOptions,
    look: Callable[[str, State, Snapshots], T],
) -> list[T]:
    """Look at each table, with the snapshots that a run would share."""
    chosen, seen = select(project, names, options), []

    def work(control: Control[Any]) -> None:
        with Snapshots(project, control) as snapshots:
            for name in chosen:
                try:
                    seen.append(look(name, read_state(project, name), snapshots))
                except SegAssetsError as error:
                    raise placed(project, name, error) from None

    for _ in in_background(work):
        pass
    return seen
