"""What the steps of one merge share."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seg_assets.config.project import Project
from seg_assets.delivery.areas import area_of, covered, settled
from seg_assets.destinations.areas import Area
from seg_assets.lake.records import Manifest
from seg_assets.lake.state import State
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.control import RunControl

if TYPE_CHECKING:
    from seg_assets.lake.rewriting import Rewriter


@dataclass
class Delivery:
    project: Project
    state: State
    options: RunOptions
    control: RunControl[Any]
    stack: ExitStack
    whole: Manifest
    """With all its windows in its area."""
    given: Manifest | None
    """That of our last merge."""
    merged_last: bool
    """Whether no other project, and no other lake, has merged into the target since."""

    @cached_property
    def manifest(self) -> Manifest:
        return settled(self.whole, self.given)

    @cached_property
    def ours(self) -> Area | None:
        return area_of(self.manifest)

    @cached_property
    def rows(self) -> int:
        """How many are in `ours`."""
        return sum(record.data_file.rows for record in covered(self.manifest))

    @cached_property
    def rewriter(self) -> "Rewriter":
        from seg_assets.lake.rewriting import rewriting  # late: it needs DuckDB

        rewriter = self.stack.enter_context(rewriting(self.state.table, self.project.timezone))
        self.stack.enter_context(self.control.braking(rewriter.connection.interrupt))
        return rewriter
