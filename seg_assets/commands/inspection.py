"""Open tables for a command other than `run`, with the snapshots that a run would share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from seg_assets.commands.selection import placed, select
from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl, in_background

T = TypeVar("T")


def for_each_table(
    project: Project, names: Sequence[str], options: RunOptions, action: Callable[[TableContext], T]
) -> list[T]:
    """The first error ends it, and names its table."""
    chosen = [n for n in select(project, names, options) if n in names or not project.gone_at(n)]
    results = []

    def work(control: RunControl[Any]) -> None:
        with Snapshots(project, control) as snapshots:
            snapshots.expect(chosen)
            for name in chosen:
                try:
                    with ExitStack() as resources:
                        state = read_state(project, name)
                        context = TableContext(name, state, snapshots, options, resources)
                        results.append(action(context))
                except SegAssetsError as error:
                    raise placed(project, name, error) from None
                snapshots.done_with(name)

    for _ in in_background(work):
        pass
    return results
