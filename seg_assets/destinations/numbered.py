"""The numbered tables beside a target: BKPF_0, BKPF_1, ...

Each carries a mark with a hash of its own name and the time that it was made. A table without that
mark is someone else's whatever it is called, and so is a copy of ours or a renamed one.
"""

import re
import time
from collections.abc import Collection, Sequence
from itertools import count

from xxhash import xxh3_64_hexdigest

from seg_assets.destinations.columns import Column
from seg_assets.destinations.database import Database, Name

MOST_TABLES = 100
"""One transaction locks them all, and a server has only so many locks."""


def made_at(database: Database, name: Name) -> int | None:
    """None unless this table is a numbered one of ours."""
    found = re.fullmatch(rf"{_sign(name.table)}(\d+)", database.mark_of(name).lower())
    return int(found[1]) if found else None


def _sign(table: str) -> str:
    return f"seg_assets_{xxh3_64_hexdigest(table.lower().encode())[:6]}_"


class Numbered:
    def __init__(self, database: Database, target: Name, reserved: Collection[str] = ()) -> None:
        """`reserved` are the names of tables that may not exist yet."""
        self._database, self._target = database, target
        self._stem = self._shortened(target.table)
        taken = database.taken_names(target.schema)
        self.ours: dict[str, int] = {}
        """When each was made."""
        for table, is_table in taken.items():
            alike = re.fullmatch(rf"{re.escape(self._stem)}_\d+", table, re.IGNORECASE)
            if is_table and alike and (made := made_at(database, Name(target.schema, table))):
                self.ours[table] = made
        self._closed = {name.lower() for name in (*reserved, *taken.keys() - self.ours.keys())}

    def claim(self, number: int) -> Name:
        """The table of this number or, if that is taken, of the next that is free."""
        names = (f"{self._stem}_{n}" for n in count(number))
        table = next(name for name in names if name.lower() not in self._closed)
        self._closed.add(table.lower())
        return Name(self._target.schema, table)

    def create(self, database: Database, name: Name, columns: Sequence[Column]) -> None:
        for table in list(self.ours):
            if table.lower() == name.table.lower():
                self.drop(database, table)
        database.create(name, columns, f"{_sign(name.table)}{time.time():.0f}")

    def drop_expired(self, days: float) -> int:
        expired = [
            table for table, made in self.ours.items() if made <= time.time() + 1 - days * 86_400
        ]
        for table in expired:
            with self._database.transaction():
                self.drop(self._database, table)
        return len(expired)

    def drop(self, database: Database, table: str) -> None:
        database.execute(f"DROP TABLE {database.quoted(Name(self._target.schema, table))}")
        self.ours.pop(table, None)

    def _shortened(self, table: str) -> str:
        """An engine would cut off the number, and two long names may start alike."""
        room, tail = "_0000", f"_{xxh3_64_hexdigest(table.encode())[:8]}"
        if self._database.fits(table + room):
            return table
        while not self._database.fits(table + tail + room):
            table = table[:-1]
        return table + tail
