"""Deliver the published table: bring its target up to date.

The destination's ledger records, in the merge's own transaction, which version the target has. The
lake keeps that version's manifest, so the next delivery sends only what has changed. If the target
turns out not to hold that version, all rows in the perimeter are sent again.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError, RejectedError
from seg_assets.delivery.context import Delivery
from seg_assets.delivery.exact_slices import with_exact_slices
from seg_assets.delivery.full_resync import plan_full_resync
from seg_assets.delivery.losses import lost_columns, refuse_foreign_rows, refuse_lost_columns
from seg_assets.delivery.opening import numbered_of, target_of, with_columns
from seg_assets.delivery.pending_ranges import lost_windows, missed_perimeters
from seg_assets.delivery.plan import DeliveryPlan, plan_changes
from seg_assets.delivery.read_back import was_edited
from seg_assets.delivery.rule_changes import change_to_follow, follow_rules
from seg_assets.delivery.shared_target import refuse_a_shared_target
from seg_assets.delivery.upload import Upload, has_many_changes
from seg_assets.delivery.versions import Versions, may_be_missed, store_before_merge, version_of
from seg_assets.destinations.changes import ChangeCounts, Changes
from seg_assets.destinations.keys import Keys
from seg_assets.destinations.ledger import Ledger
from seg_assets.destinations.merge import DriftError, Merge, check_rows
from seg_assets.destinations.own_key import OutgrownKeyError, OwnKey
from seg_assets.destinations.row_filters import ALL_ROWS
from seg_assets.destinations.target import Target
from seg_assets.lake.changes import LostRowsError
from seg_assets.lake.records import Manifest
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.control import RunControl


def deliver(
    project: Project,
    name: str,
    options: RunOptions,
    control: RunControl[Any],
    warn: Callable[[str], None] = lambda _: None,
) -> int:
    """Bring a table's target up to date with the lake, and return the number of rows sent."""
    table, destination = lake_table(project, name), project.destination(name)
    with lease(table), ExitStack() as stack:
        if (state := State.read(table)).manifest and may_be_missed(state.manifest):
            # Before connecting, which may fail.
            store_before_merge(table, with_exact_slices(state), destination)
        target = stack.enter_context(target_of(project, name, control, "writing to"))
        refuse_a_shared_target(project, name, target)
        # Read again under the lock, so that a run which had to wait delivers the newest version.
        versions, state = Versions(table), State.read(table)
        last_version, published = Ledger(target).last_merge(), with_exact_slices(state)
        if last_version is None and target.exists:
            from seg_assets.delivery.source_overlap import refuse_a_source  # late: it needs sqlglot

            refuse_a_source(project, name, target)
        before, earlier = versions.find(last_version), versions.delivered(last_version)
        last_delivered = earlier[0] if earlier else None
        delivery = Delivery(
            project, state, options, control, stack, published, last_delivered, bool(before), warn
        )
        rule_change = change_to_follow(delivery, target)
        follow_rules(target, rule_change, published)
        target = with_columns(target, published, last_delivered)
        if not (options.allow_shrink or project.names[name].on_schema_change == "accept"):
            lost = lost_columns(project, name, target, published, last_delivered)
            refuse_lost_columns([column for column in lost if not rule_change.touches(column)])
        # A run may have ended after its merge, but before it marked that version as delivered.
        undelivered = [
            manifest
            for manifest in versions.undelivered(destination)
            if version_of(manifest) != last_version
        ]
        missed = missed_perimeters(delivery, undelivered) + lost_windows(delivery, target)
        sent = None
        if rule_change:
            sent = _merge(delivery, target, DeliveryPlan(ALL_ROWS, published.records))
        elif before and not (options.full or missed):
            sent = _merge_changes(delivery, target, before)
        if sent is None:
            # Columns are looked up again, since some engines have added them for good.
            target = with_columns(target, published, last_delivered)
            plan = plan_full_resync(delivery, target, earlier, missed)
            sent = _merge(delivery, target, plan)
        versions.keep_only(published)
        with suppress(LoadError):  # `clean` would say what failed
            numbered_of(project, target).drop_expired(project.names[name].retention_days)
        return sent


def _merge_changes(delivery: Delivery, target: Target, before: Manifest) -> int | None:
    """Merge only what has changed since the manifest `before`, and return the number of rows sent.

    The result is None if the changes cannot be sent alone.
    """
    for plan in plan_changes(delivery.manifest, before):
        if plan.compares and not target.database.matches_by_value:
            continue
        try:
            if plan.is_empty and version_of(before) == version_of(delivery.manifest):
                check_rows(target, delivery.perimeter, delivery.rows)
                return 0
            if not (has_many_changes(delivery, plan) or was_edited(delivery, target, plan)):
                return _merge(delivery, target, plan)
        except (DriftError, LostRowsError):
            pass
        except RejectedError:
            # A new row may have the unique key of a row that only a wider plan would replace.
            if not plan.spares:
                raise
        # Some engines keep the columns that a failed merge has added.
        target = with_columns(target, delivery.published, delivery.last_delivered)
    return None


def _merge(delivery: Delivery, target: Target, plan: DeliveryPlan) -> int:
    """Load the plan's rows into numbered tables, merge them, and return their number."""
    row_key = delivery.published.row_key
    try:
        return _merge_with(delivery, plan, OwnKey.of(target, row_key, delivery.warn))
    except OutgrownKeyError:
        # Rows are matched in another way without the key, so the merge starts over.
        target = with_columns(target, delivery.published, delivery.last_delivered)
        return _merge_with(delivery, plan, OwnKey.of(target, row_key, delivery.warn).outgrown())


def _merge_with(delivery: Delivery, plan: DeliveryPlan, own_key: OwnKey) -> int:
    target = own_key.target
    database, control, table = target.database, delivery.control, delivery.state.table
    settings = delivery.project.tables.get(table.name)
    keys = Keys.of(target, settings.primary_key if settings else (), own_key.dropped)
    numbered = numbered_of(delivery.project, target)
    loaded = {column.name for column in target.columns}
    before = dict((delivery.last_delivered or delivery.published).columns)
    added = [column.name for column in target.columns if column.source.name not in before]
    lost = lost_columns(
        delivery.project, table.name, target, delivery.published, delivery.last_delivered
    )
    dropped = [column for column in lost if column not in loaded]

    def approve(changes: Changes, counts: ChangeCounts) -> None:
        if plan.row_filter:  # without one, only copies of delivered rows are replaced
            refuse_foreign_rows(delivery, changes, counts, has_key=bool(keys.identifying))

    with database.slot("ledger", 1, control.sleep), database.transaction():
        if target.name.schema and not target.exists:
            database.create_schema(target.name.schema)
        Ledger(target).prepare()
    upload = Upload(delivery, target, numbered, keys)
    store_before_merge(table, delivery.published, delivery.project.destination(table.name))
    with (
        database.slot(database.name, database.limit, control.sleep),
        upload.start(plan) as tables,
    ):
        guard = None if delivery.options.allow_shrink else approve
        merge = Merge(target, plan.row_filter, upload.removal, keys, own_key, added, dropped, guard)
        merge.run(
            tables, numbered, version_of(delivery.manifest), delivery.perimeter, delivery.rows
        )
    return upload.sent
