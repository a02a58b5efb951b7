"""Compare a table with its source, value by value. Trusts no fingerprint; changes nothing."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.commands.plan import inspect
from seg_assets.config.project import Project
from seg_assets.lake.state import State
from seg_assets.loaders.registry import kind_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableVerdict
from seg_assets.pipeline.snapshots import Snapshots

_DEFAULTS = RunOptions()


def verify(
    project: Project, names: Sequence[str] = (), options: RunOptions = _DEFAULTS
) -> list[TableVerdict]:
    def look(name: str, state: State, snapshots: Snapshots) -> TableVerdict:
        if state.published is None:
            return TableVerdict(name, problem=f"not published yet. Load it: seg-assets run {name}")
        if changes := state.foreign_changes:
            return TableVerdict(name, problem=f"{changes}. A run undoes that.")
        verdict = kind_of(project, name).verify(name, state, snapshots, options)
        if not project.names[name].destination:
            return verdict
        from seg_assets.delivery.verify import verify_destination  # late: few have one

        return replace(verdict, destination=verify_destination(name, state, snapshots))

    return inspect(project, names, options, look)
