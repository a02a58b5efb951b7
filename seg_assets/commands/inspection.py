"""Open tables for a command other than `run`, with the snapshots that a run would share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from seg_assets.commands.selection import placed, select
from seg_assets.config.project import Problem, Project
from seg_assets.config.selectors import bare
from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError, TransientError
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl, in_background

T = TypeVar("T")

Outcomes = tuple[list[T], list[Problem]]
"""The results of the tables that gave one, and why each other table did not."""


def for_each_table(
    project: Project, names: Sequence[str], options: RunOptions, action: Callable[[TableContext], T]
) -> list[T]:
    return all_or_error(try_each_table(project, names, options, action))


def try_each_table(
    project: Project, names: Sequence[str], options: RunOptions, action: Callable[[TableContext], T]
) -> Outcomes[T]:
    """A table that fails stops no other. One that is gone is left out, unless it is named."""
    named = set(bare(names))
    chosen = [n for n in select(project, names, options) if n in named or not project.gone_at(n)]
    results, failures = [], []

    def work(control: RunControl[Any]) -> None:
        with Snapshots(project, control) as snapshots:
            for name in chosen:
                try:
                    with ExitStack() as resources:
                        state = read_state(project, name)
                        context = TableContext(name, state, snapshots, options, resources)
                        results.append(action(context))
                except SegAssetsError as error:
                    control.check()
                    failures.append(failure_of(project, name, error))
                    if isinstance(error, TransientError) and project.kind(name).shares_snapshot:
                        snapshots.release(str(project.tables[name].source.connection))
                snapshots.done_with(name)

    for _ in in_background(work):
        pass
    return results, failures


def failure_of(project: Project, name: str, error: SegAssetsError) -> Problem:
    message = str(placed(project, name, error))
    return Problem(name, project.database_of(name), message, isinstance(error, ConfigError))


def all_or_error(outcomes: Outcomes[T]) -> list[T]:
    """The results, or one error that names every failure."""
    results, failures = outcomes
    if failures:
        kind = ConfigError if any(failure.misconfigured for failure in failures) else LoadError
        raise kind("\n".join(failure.message for failure in failures))
    return results
