"""Notice a table, view or function that was swapped between the snapshot and our lock on it.

MySQL's catalogue has no snapshot, so after `RENAME TABLE t TO t_old, t_new TO t` we would read
`t_new` as it was while it was being filled. Once a statement of ours has named an object, its
metadata lock keeps that object, and all that it is built on, in place until the snapshot ends.

The server counts DDL statements for any user to see, though not what they changed. If it has run
none, nothing has changed. Otherwise an object is in doubt unless the catalogue clears it.
"""

import re
from collections.abc import Callable
from typing import Any

from seg_assets.core.errors import StartOverError
from seg_assets.sql.dialect import MYSQL
from seg_assets.sql.mysql import AlterCountingConnection
from seg_assets.sql.predicates import ALWAYS

RunQuery = Callable[[str], list[tuple[Any, ...]]]

_ALTER = "Com_alter_table"
# InnoDB itself refuses to read a table that was created or truncated after the snapshot.
_DDL_COUNTS = """
SHOW GLOBAL STATUS WHERE variable_name IN (
    'Com_rename_table', 'Com_alter_table', 'Com_create_view', 'Com_create_function',
    'Com_create_procedure', 'Com_create_package_body'
)
"""
# MariaDB on Unix gives as `create_time` when the table's definition file was written or renamed.
_SERVER = """
SELECT UNIX_TIMESTAMP(SYSDATE()),
       VERSION() LIKE '%MariaDB%' AND @@version_compile_os NOT LIKE 'Win%'
"""
_OBJECTS = """
SELECT table_schema, table_name, table_schema = DATABASE(), TRUE FROM information_schema.tables
UNION ALL
SELECT routine_schema, routine_name, routine_schema = DATABASE(), FALSE
FROM information_schema.routines
"""
_UNTOUCHED = """
SELECT 1 FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}
AND engine = 'InnoDB' AND UNIX_TIMESTAMP(create_time) < {since}
"""


class DdlWatch:
    """Compares the server's DDL counts with those before a snapshot. Create it before that."""

    def __init__(self, run_query: RunQuery, connection: AlterCountingConnection) -> None:
        self._run_query, self._connection = run_query, connection
        [(now, self._dates_renames)] = run_query(_SERVER)
        self._since = int(now) - 1  # a file's time may lag behind the clock
        self._counts = self._count()
        self._checked: set[str] = set()

    def check_table(self, quoted: str) -> None:
        """Check a table or view that has just been locked, and trust it from now on."""
        self.check_unchanged(quoted)
        self._checked.add(quoted)

    def check_unchanged(self, sql: str) -> None:
        """Start over if an object that `sql` names, and has locked, may have been swapped."""
        if sql.removesuffix(f" WHERE {ALWAYS}") in self._checked:
            return
        counts = self._count()
        if counts == self._counts:
            return
        # ALTER TABLE ... EXCHANGE PARTITION leaves no trace on the table whose rows it swaps.
        trust_create_time = self._dates_renames and counts[_ALTER] == self._counts[_ALTER]
        text = sql.lower()
        for schema, name, in_default_schema, is_table in self._run_query(_OBJECTS):
            if not (_mentions(text, name) and (in_default_schema or _mentions(text, schema))):
                continue
            is_checked = f"{MYSQL.quote(schema)}.{MYSQL.quote(name)}" in self._checked
            if not (
                is_table
                and (is_checked or (trust_create_time and self._is_untouched(schema, name)))
            ):
                raise StartOverError(
                    f"the server ran DDL after the run's snapshot began, which may have replaced "
                    f"{name}. Run it again."
                )

    def _count(self) -> dict[str, int]:
        counts = {kind: int(count) for kind, count in self._run_query(_DDL_COUNTS)}
        # This process's ALTERs create a target or add to it, and swap nothing.
        return counts | {_ALTER: counts.get(_ALTER, 0) - self._connection.alters_by_this_process}

    def _is_untouched(self, schema: str, name: str) -> bool:
        place = {"schema": MYSQL.text(schema), "name": MYSQL.text(name)}
        return bool(self._run_query(_UNTOUCHED.format(**place, since=self._since)))


def _mentions(text: str, name: str) -> bool:
    name = name.lower().replace("`", "``")
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
