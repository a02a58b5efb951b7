"""Merge numbered tables into their target, in one transaction.

Rows are deleted and inserted, and the table is never truncated or swapped. So a reader's snapshot
keeps the old rows, and whatever is built on the table stays.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seg_assets.core.errors import LoadError
from seg_assets.destinations.areas import EVERYTHING, Area
from seg_assets.destinations.columns import Column
from seg_assets.destinations.database import Name
from seg_assets.destinations.ledger import Ledger
from seg_assets.destinations.numbered import MOST_TABLES, Numbered
from seg_assets.destinations.statements import Removal, Statements
from seg_assets.destinations.target import Target


class DriftError(LoadError):
    """The target does not hold what it was last given."""


def check_rows(target: Target, ours: Area | None, rows: int) -> None:
    """If no column tells which rows are `ours`, those of others may be among them."""
    held = target.count(EVERYTHING if ours is None else ours)
    if held < rows or (held > rows and ours is not None):
        raise DriftError(
            f"it would hold {held:,} of the table's rows, and not {rows:,}. Check its triggers "
            "and unique keys, and that nothing else writes to it."
        )


@dataclass(frozen=True)
class Merge:
    target: Target
    area: Area
    """Its rows go."""
    removal: Removal | None
    key: Sequence[Column]
    """If other tables point at the target. Rows that stay are then updated, and never deleted."""

    def run(
        self, tables: Iterable[Name], numbered: Numbered, version: str, ours: Area | None, rows: int
    ) -> None:
        """Nothing changes unless `ours` then has this many `rows`. `tables` come as they fill."""
        target, database = self.target, self.target.database
        # A column that is added locks readers out until the end.
        alters = target.exists and not all(column.exists for column in target.columns)
        if alters or not database.merges_while_loading:
            tables = list(tables)
        draft = None
        if not database.undoes_ddl:
            with database.transaction():
                draft = self._define_beforehand(numbered)
        with database.transaction():
            if draft:
                self._insert(tables, draft)
                database.put_in_place(draft, target.name, target.columns)
            elif target.exists:
                self._execute(self._sql.add_columns() if database.undoes_ddl else [])
                self._replace(tables)
                check_rows(target, ours, rows)
            else:
                database.create(target.name, target.columns)
                self._insert(tables, target.name)
            Ledger(target).record(version)

    def _define_beforehand(self, numbered: Numbered) -> Name | None:
        """DDL would commit the merge halfway. A new table is filled under a draft's name."""
        if self.target.exists:
            self._execute(self._sql.add_columns())
            return None
        draft = numbered.claim(MOST_TABLES)
        numbered.create(self.target.database, draft, self.target.columns)
        return draft

    def _replace(self, tables: Iterable[Name]) -> None:
        database, removal = self.target.database, self.removal
        if self.key and (tables := list(tables)):
            [table] = tables
            if removal:
                self._check(removal, database.rows(self._sql.count_copies(removal))[0][0])
            self._execute(self._sql.upsert(self.area, removal, table, self.key))
            return
        if self.area:
            self._execute([self._sql.delete(self.area)])
        if removal:
            self._check(removal, database.execute(self._sql.delete_copies(removal)))
        self._insert(tables, self.target.name)

    def _check(self, removal: Removal, found: int) -> None:
        if found > removal.rows:
            raise DriftError(
                f"outside the perimeter it has {found:,} rows that are just like the "
                f"{removal.rows:,} that we gave it and now have to take out, so some are someone "
                f"else's. {removal.table} lists ours: delete them there yourself, and run again."
            )
        if found < removal.rows and not removal.may_be_gone:
            raise DriftError("the rows to replace were not found.")

    def _insert(self, tables: Iterable[Name], into: Name) -> None:
        self._execute(self._sql.insert(table, into) for table in tables)

    def _execute(self, statements: Iterable[str]) -> None:
        for sql in statements:
            self.target.database.execute(sql)

    @property
    def _sql(self) -> Statements:
        return Statements(self.target)
