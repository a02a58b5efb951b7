"""The ledger: a table beside the targets that records the version last delivered to each.

It is recognised by its columns. If someone else has a table of its name, it takes another name.
"""

import re
from functools import cached_property
from itertools import count

from xxhash import xxh3_128_hexdigest

from seg_assets.destinations.database import Database, TableName
from seg_assets.destinations.target import Target

_STEM = "seg_assets_merges"
_TARGET, _VERSION = "seg_assets_target", "seg_assets_version"


def is_ledger(database: Database, name: TableName) -> bool:
    if not re.fullmatch(rf"{_STEM}\d*", name.table, re.IGNORECASE):
        return False
    return {column.lower() for column in database.columns(name)} == {_TARGET, _VERSION}


class Ledger:
    """One target's row in the ledger."""

    def __init__(self, target: Target) -> None:
        self._target, self._database = target, target.database
        self._id = xxh3_128_hexdigest(target.name.table.encode())

    def last_merge(self) -> str | None:
        """The version that was last delivered to the target, if one is recorded."""
        if not (self._target.exists and self._table):
            return None
        versions = self._database.rows(
            f"SELECT {_VERSION} FROM {self._table} WHERE {_TARGET} = '{self._id}'"
        )
        return str(versions[0][0]) if versions else None

    def prepare(self) -> None:
        """Create the ledger, unless it exists."""
        if self._table:
            return
        database, target_name = self._database, self._target.name
        taken = {
            table.lower()
            for table in (target_name.table, *database.taken_names(target_name.schema))
        }
        names = (f"{_STEM}{number or ''}" for number in count())
        name = TableName(target_name.schema, next(name for name in names if name not in taken))
        database.execute(
            f"CREATE TABLE {database.quoted(name)} ({_TARGET} varchar(32) NOT NULL PRIMARY KEY, "
            f"{_VERSION} varchar(32) NOT NULL){database.transactional}"
        )

    def record(self, version: str) -> None:
        """Record a version, in the merge's transaction, so that both commit or neither does."""
        self._database.execute(f"DELETE FROM {self._table} WHERE {_TARGET} = '{self._id}'")
        self._database.execute(
            f"INSERT INTO {self._table} ({_TARGET}, {_VERSION}) VALUES ('{self._id}', '{version}')"
        )

    @cached_property
    def _table(self) -> str | None:
        database, schema = self._database, self._target.name.schema
        tables = sorted(
            table for table, is_table in database.taken_names(schema).items() if is_table
        )
        names = (TableName(schema, table) for table in tables)
        return next((database.quoted(name) for name in names if is_ledger(database, name)), None)
