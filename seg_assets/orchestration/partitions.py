"""Segment keys as Dagster partitions. A segment and its partition have the same key."""

from collections.abc import Collection, Sequence
from datetime import datetime, time
from typing import assert_never

import dagster as dg

from seg_assets.core.partitions import DynamicKeys, Partitions, StaticKeys, WindowKeys
from seg_assets.core.windows import HOURS, Granularity

_CRON: dict[Granularity, str] = {
    "hour": "0 * * * *",
    "day": "0 0 * * *",
    "week": "0 0 * * 1",
    "month": "0 0 1 * *",
}
# Each key is a bound parameter, and SQLite takes 32,766 of them.
_KEYS_PER_STATEMENT = 10_000


def partitions_definition(name: str, keys: Partitions) -> dg.PartitionsDefinition:
    """The Dagster partitions for a table's segment keys. Only dynamic ones use `name`."""
    match keys:
        case StaticKeys():
            return dg.StaticPartitionsDefinition(keys.keys)
        case DynamicKeys():
            return dg.DynamicPartitionsDefinition(name=name)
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
    instance: dg.DagsterInstance, name: str, keys: Sequence[str], keep: Collection[str] = ()
) -> None:
    """Make `keys` the dynamic partitions called `name`, and delete all others but `keep`."""
    for key in add_keys(instance, name, keys).difference(keys, keep):
        instance.delete_dynamic_partition(name, key)


def add_keys(instance: dg.DagsterInstance, name: str, keys: Sequence[str]) -> set[str]:
    """Add keys to the dynamic partitions called `name`, and return those that it had."""
    known = set(instance.get_dynamic_partitions(name))
    new = [key for key in keys if key not in known]
    for start in range(0, len(new), _KEYS_PER_STATEMENT):
        instance.add_dynamic_partitions(name, new[start : start + _KEYS_PER_STATEMENT])
    return known
