"""Segment keys as Dagster partitions. A segment and its partition have the same key."""

from collections.abc import Collection, Sequence
from datetime import datetime, time
from typing import assert_never

import dagster as dg

from seg_assets.core.partitions import DynamicKeys, Partitions, StaticKeys, WindowKeys
from seg_assets.core.windows import HOURS, Granularity
from seg_assets.orchestration.names import partitions_name

_CRON: dict[Granularity, str] = {
    "hour": "0 * * * *",
    "day": "0 0 * * *",
    "week": "0 0 * * 1",
    "month": "0 0 1 * *",
}
# Each key is a bound parameter, and SQLite takes 32,766 of them.
_KEYS_PER_STATEMENT = 10_000


def partitions_definition(table: str, keys: Partitions) -> dg.PartitionsDefinition:
    match keys:
        case StaticKeys():
            return dg.StaticPartitionsDefinition(keys.keys)
        case DynamicKeys():
            return dg.DynamicPartitionsDefinition(name=partitions_name(table))
        case WindowKeys(calendar, start, days_ahead):
            return dg.TimeWindowPartitionsDefinition(
                start=datetime.combine(start, time()),
                cron_schedule=_CRON[calendar.granularity],
                fmt=calendar.key_format,
                timezone=calendar.zone.key,
                # Dagster's own last window is the last one that has closed.
                end_offset=1 + days_ahead * 24 // HOURS[calendar.granularity],
            )
        case _:
            assert_never(keys)


def register_keys(
    instance: dg.DagsterInstance, table: str, keys: Sequence[str], spare: Collection[str] = ()
) -> None:
    """Make these the table's dynamic partitions, deleting all others but `spare`."""
    name = partitions_name(table)
    known = set(instance.get_dynamic_partitions(name))
    new = [key for key in keys if key not in known]
    for at in range(0, len(new), _KEYS_PER_STATEMENT):
        instance.add_dynamic_partitions(name, new[at : at + _KEYS_PER_STATEMENT])
    for key in known.difference(keys, spare):
        instance.delete_dynamic_partition(name, key)
