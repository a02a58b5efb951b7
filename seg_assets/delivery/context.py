"""The state that the steps of one delivery share."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seg_assets.config.project import Project
from seg_assets.delivery.row_filters import (
    filter_of,
    mixed_segments,
    segments_in_perimeter,
    with_new_windows_only,
)
from seg_assets.destinations.row_filters import RowFilter
from seg_assets.lake.records import Manifest
from seg_assets.lake.state import State
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.control import RunControl

if TYPE_CHECKING:
    from seg_assets.lake.rewriting import Rewriter


@dataclass
class Delivery:
    """One delivery of a published table to its target."""

    project: Project
    state: State
    options: RunOptions
    control: RunControl[Any]
    stack: ExitStack
    published: Manifest
    """The published manifest, with every window inside its perimeter."""
    last_delivered: Manifest | None
    """The manifest that this lake last delivered to the target."""
    merged_last: bool
    """Whether no other project, and no other lake, has merged into the target since."""
    warn: Callable[[str], None]

    @cached_property
    def manifest(self) -> Manifest:
        """The published manifest, with only the newly read windows in its perimeter."""
        return with_new_windows_only(self.published, self.last_delivered)

    @cached_property
    def perimeter(self) -> RowFilter | None:
        """The filter for the target's rows in the perimeter. None if no loaded column gives one."""
        return filter_of(self.manifest)

    @cached_property
    def rows(self) -> int:
        """How many rows the lake has in the perimeter."""
        rows = sum(record.data_file.rows for record in segments_in_perimeter(self.manifest))
        if not (self.perimeter and (mixed := mixed_segments(self.manifest))):
            return rows
        from seg_assets.delivery.comparing import summary_within  # late: it needs DuckDB

        columns = self.manifest.columns
        return (
            rows + summary_within(self.rewriter, mixed, columns, self.perimeter, columns[:1]).rows
        )

    @cached_property
    def rewriter(self) -> "Rewriter":
        """A DuckDB session on the lake's table, which is opened when first needed."""
        from seg_assets.lake.rewriting import rewriting  # late: it needs DuckDB

        rewriter = self.stack.enter_context(rewriting(self.state.table, self.project.timezone))
        self.stack.enter_context(self.control.interrupted_by(rewriter.connection.interrupt))
        return rewriter
