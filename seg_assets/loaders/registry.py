"""Each kind of table has a package here, whose module `kind` says how to work on one.

It is imported on first use, so a run loads only the libraries that its tables need.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from seg_assets.config.project import Project
from seg_assets.lake.state import State
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots

PendingChanges = tuple[tuple[str, ...], tuple[str, ...]]
"""Every key of the table, and a word for each thing that waits to be loaded."""


@dataclass(frozen=True)
class Kind:
    """Only `load` changes anything. `verify` is called for a published table."""

    load: type[Attempt]
    plan: Callable[[str, State, Snapshots, RunOptions], TablePlan]
    verify: Callable[[str, State, Snapshots, RunOptions], TableVerdict]
    pending_changes: Callable[[str, State, Snapshots, RunOptions], PendingChanges]


def kind_of(project: Project, name: str) -> Kind:
    kind: Kind = import_module(f"seg_assets.loaders.{project.kind(name).name}.kind").KIND
    return kind
