"""Say what a run would do. Changes nothing, in the lake or in the source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from seg_assets.commands.selection import placed, select
from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError, SegAssetsError
from seg_assets.lake.state import State
from seg_assets.loaders.registry import PendingChanges, kind_of
from seg_assets.pipeline.kept_rows_guard import kept_rows_warning
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.other_tools import check_foreign_rows
from seg_assets.pipeline.reports import TablePlan
from seg_assets.pipeline.run_failures import failed_runs
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl, in_background

T = TypeVar("T")

_DEFAULTS = RunOptions()


def plan(
    project: Project, names: Sequence[str] = (), options: RunOptions = _DEFAULTS
) -> list[TablePlan]:
    def look(name: str, state: State, snapshots: Snapshots) -> TablePlan:
        found = kind_of(project, name).plan(name, state, snapshots, options)
        warnings = (
            kept_rows_warning(project, state, found),
            _foreign_warning(project, state),
        )
        return replace(
            found,
            warnings=(*found.warnings, *filter(None, warnings)),
            failed_runs=failed_runs(project, state),
        )

    return inspect(project, names, options, look)


def pending_changes(project: Project, name: str, options: RunOptions = _DEFAULTS) -> PendingChanges:
    def look(name: str, state: State, snapshots: Snapshots) -> PendingChanges:
        keys, changes = kind_of(project, name).pending_changes(name, state, snapshots, options)
        # Only a run clears a failure, even when all that it needed was the old settings back.
        failed = (run for run in failed_runs(project, state) if run.step == "load")
        retry = [f"other settings than at {run.at}" for run in failed if run.settings_changed]
        return keys, changes or tuple(retry)

    return inspect(project, [name], options, look)[0]


def _foreign_warning(project: Project, state: State) -> str | None:
    if not (changes := state.foreign_changes):
        return None
    try:
        check_foreign_rows(project, state)
    except LoadError as error:
        return str(error)
    return f"{changes}. A run undoes that."


def inspect(
    project: Project,
    names: Sequence[str],
    options: RunOptions,
    look: Callable[[str, State, Snapshots], T],
) -> list[T]:
    """Look at each table, with the snapshots that a run would share."""
    chosen, seen = select(project, names, options), []

    def work(control: RunControl[Any]) -> None:
        with Snapshots(project, control) as snapshots:
            for name in chosen:
                try:
                    seen.append(look(name, read_state(project, name), snapshots))
                except SegAssetsError as error:
                    raise placed(project, name, error) from None

    for _ in in_background(work):
        pass
    return seen
