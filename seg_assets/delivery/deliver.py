"""Merge the published table into its destination.

The destination records, in the merge's own transaction, which version it was given. The lake keeps
that version's manifest, so the next merge sends only what has changed. If the destination turns
out not to hold that version, all our rows are sent again.
"""

from contextlib import ExitStack, suppress
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.delivery.delivery import Delivery
from seg_assets.delivery.full_resync import afresh
from seg_assets.delivery.losses import lost_columns, refuse_foreign_rows, refuse_lost_columns
from seg_assets.delivery.opening import numbered_of, target_of, with_columns
from seg_assets.delivery.ownership import claimed
from seg_assets.delivery.pending_ranges import lost_windows, missed_perimeters
from seg_assets.delivery.sharing import refuse_a_shared_target
from seg_assets.delivery.shipment import Shipment, since
from seg_assets.delivery.staging import Staging
from seg_assets.delivery.versions import Versions, announce, may_be_missed, version_of
from seg_assets.destinations.changes import Changes, Tally
from seg_assets.destinations.keys import Keys
from seg_assets.destinations.ledger import Ledger
from seg_assets.destinations.merge import DriftError, Merge, check_rows
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.control import RunControl


def deliver(project: Project, name: str, options: RunOptions, control: RunControl[Any]) -> int:
    """The number of rows sent."""
    table, destination = lake_table(project, name), project.destination(name)
    with lease(table), ExitStack() as stack:
        if (state := State.read(table)).manifest and may_be_missed(state.manifest):
            announce(table, claimed(state), destination)  # it may not even be reached
        target = stack.enter_context(target_of(project, name, control))
        refuse_a_shared_target(project, name, target)
        # Only now, so that a run which had to wait brings no older table than the one before it.
        versions, state = Versions(table), State.read(table)
        last, whole = Ledger(target).last_merge(), claimed(state)
        if last is None and target.exists:
            from seg_assets.delivery.overlap import refuse_a_source  # late: it needs sqlglot

            refuse_a_source(project, name, target)
        before, target = versions.recall(last), with_columns(target, whole)
        earlier = versions.given(last)
        given = earlier[0] if earlier else None
        delivery = Delivery(project, state, options, control, stack, whole, given, bool(before))
        if not options.allow_shrink:
            refuse_lost_columns(lost_columns(project, name, target, whole, given))
        # A run may have ended between its merge and forgetting that it owed it.
        owed = [own for own in versions.tried(destination) if version_of(own) != last]
        missed, sent = missed_perimeters(delivery, owed) + lost_windows(delivery, target), None
        if before and not (options.full or missed):
            with suppress(DriftError):
                sent = _changes(delivery, target, before)
        if sent is None:
            # Columns are looked up again, since some engines have added them for good.
            target = with_columns(target, whole)
            shipment = afresh(delivery, target, earlier, missed)
            sent = _merge(delivery, target, shipment)
        versions.keep_only(whole)
        with suppress(LoadError):  # `clean` would say what failed
            numbered_of(project, target).drop_expired(project.names[name].retention_days)
        return sent


def _changes(delivery: Delivery, target: Target, before: Manifest) -> int | None:
    """None if they cannot be sent alone."""
    shipment = since(delivery.manifest, before)
    if shipment is None:
        return None
    if shipment.compares and not target.database.finds_rows:
        return None
    if shipment.is_empty and version_of(before) == version_of(delivery.manifest):
        check_rows(target, delivery.ours, delivery.rows)
        return 0
    return _merge(delivery, target, shipment)


def _merge(delivery: Delivery, target: Target, shipment: Shipment) -> int:
    database, control, table = target.database, delivery.control, delivery.state.table
    settings = delivery.project.tables.get(table.name)
    keys = Keys.of(target, settings.primary_key if settings else ())
    numbered = numbered_of(delivery.project, target)
    loaded = {column.name for column in target.columns}
    before = dict((delivery.given or delivery.whole).columns)
    added = [column.name for column in target.columns if column.source.name not in before]
    lost = lost_columns(delivery.project, table.name, target, delivery.whole, delivery.given)
    dropped = [column for column in lost if column not in loaded]

    def approve(changes: Changes, tally: Tally) -> None:
        if shipment.area:  # any other row is replaced only if it is a copy of one of ours
            refuse_foreign_rows(delivery, changes, tally, has_key=bool(keys.identifying))

    with database.slot("ledger", 1, control.sleep), database.transaction():
        Ledger(target).prepare()
    staging = Staging(delivery, target, numbered, keys)
    announce(table, delivery.whole, delivery.project.destination(table.name))
    with (
        database.slot(database.name, database.limit, control.sleep),
        staging.stage(shipment) as tables,
    ):
        guard = None if delivery.options.allow_shrink else approve
        merge = Merge(target, shipment.area, staging.removal, keys, added, dropped, guard)
        merge.run(tables, numbered, version_of(delivery.manifest), delivery.ours, delivery.rows)
    return staging.sent
