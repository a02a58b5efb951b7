"""Deliver a version that a command other than `run` has published."""

from seg_assets.core.errors import LoadError, SegAssetsError
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.run_failures import recording_delivery


def deliver_now(context: TableContext, outcome: str) -> int:
    """Bring the destination up to date, and return the rows sent.

    If that fails, the error starts with `outcome`, which ends with the words "the destination".
    """
    from seg_assets.delivery.deliver import deliver  # late: most tables have no destination

    project, name = context.project, context.name
    if name in project.tables:  # a snapshot of the same SQLite file would block the merge
        context.snapshots.release(str(project.tables[name].source.connection))
    try:
        with recording_delivery(project, name):
            return deliver(project, name, context.options, context.control)
    except SegAssetsError as error:
        raise LoadError(f"{outcome}, which failed: {error}") from None
