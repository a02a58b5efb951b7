"""Tell a large table from a small one, by its plan."""

from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import TablePlan

LARGE_ROWS = 100_000


def is_large(context: TableContext, plan: TablePlan) -> bool:
    """Whether reading it, or checking it against its published rows, may take much memory."""
    manifest = context.state.manifest
    rows = max(
        sum(segment.rows or 0 for segment in plan.segments), manifest.rows if manifest else 0
    )
    return rows >= LARGE_ROWS and any(segment.read for segment in plan.segments)
