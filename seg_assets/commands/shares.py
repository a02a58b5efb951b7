"""Stage one share of some tables' segments, for a run in another process to publish.

A share only saves that run some reading. The run checks each segment under its own snapshot, and
reads whatever is missing or has changed, so a share that fails or dies loses nothing.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import groupby

from seg_assets.commands.run import run
from seg_assets.config.project import Project
from seg_assets.pipeline.options import RunOptions, Share
from seg_assets.pipeline.reports import Event


def read_share(
    project: Project, names: Sequence[str], options: RunOptions, number: int
) -> Generator[Event, None, None]:
    """A connection's `max_parallel` is divided among the shares, so it holds on any source."""

    def limit_of(name: str) -> int:
        return project.max_parallel(name) or 0

    in_run = set(names)
    spread = [name for name in names if _can_be_spread(project, name, in_run, options)]
    for limit, tables in groupby(sorted(spread, key=limit_of), limit_of):
        count = min(project.spread, limit or project.spread)
        if number >= count:
            continue
        group = list(tables)
        allowed = limit // count + (number < limit % count)
        workers = min(options.workers or allowed, allowed) if limit else options.workers
        share = replace(
            options, stage_only=frozenset(group), share=Share(number, count), workers=workers
        )
        yield from run(project, group, share)


def _can_be_spread(project: Project, name: str, in_run: set[str], options: RunOptions) -> bool:
    """Not if its kind cannot be, or if it needs another table of the same run to be published."""
    inputs_in_run = in_run.intersection(project.upstream(name))
    return project.kind(name).can_be_spread and not (inputs_in_run or options.waiting_only)
