"""Merge numbered tables into their target, in one transaction.

Equal rows are left alone, a row that keeps its key is updated in place, and only rows that are gone
are deleted. The table is never truncated or swapped. So a reader's snapshot keeps the old rows, and
whatever is built on the table or points at its rows stays.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from seg_assets.core.errors import LoadError
from seg_assets.destinations.areas import EVERYTHING, Area
from seg_assets.destinations.changes import Changes, Tally
from seg_assets.destinations.database import Name
from seg_assets.destinations.keys import Keys
from seg_assets.destinations.ledger import Ledger
from seg_assets.destinations.numbered import MOST_TABLES, Numbered
from seg_assets.destinations.statements import Removal, Statements
from seg_assets.destinations.target import Target
from seg_assets.destinations.work_tables import WorkTables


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
    """Replaces the target's rows in `area`, and the copies of `removal`, with new rows."""

    target: Target
    area: Area
    removal: Removal | None
    keys: Keys
    added: Sequence[str]
    """Columns that were not loaded before."""
    dropped: Sequence[str]
    """Columns that are loaded no more, which get their defaults in our rows."""
    approve: Callable[[Changes, Tally], None] | None
    """Raises if rows must not be changed. With None, the user has allowed any loss."""

    def run(
        self, tables: Iterable[Name], numbered: Numbered, version: str, ours: Area | None, rows: int
    ) -> None:
        """Nothing changes unless `ours` then has this many `rows`. `tables` come as they fill."""
        target, database = self.target, self.target.database
        replaces = bool(self.removal or (self.area and target.count(self.area)))
        # A column that is added locks readers out until the end.
        alters = target.exists and not all(column.exists for column in target.columns)
        if replaces or alters or not database.merges_while_loading:
            tables = list(tables)
        draft = None
        if not database.undoes_ddl:
            with database.transaction():
                draft = self._define_beforehand(numbered)
        work = WorkTables(target, self.keys, numbered, self.added) if replaces else None
        with work.created() if work else nullcontext(), database.transaction():
            if draft:
                self._insert(tables, draft)
            elif target.exists:
                self._execute(self._sql.add_columns() if database.undoes_ddl else [])
                if work:
                    self._replace(work, list(tables))
                else:
                    self._insert(tables, target.name)
                area = self.area + (ours or ())
                self._execute(self._sql.reset(column, area) for column in self.dropped)
                check_rows(target, ours, rows)
            else:
                database.create(target.name, target.columns)
                self._insert(tables, target.name)
            Ledger(target).record(version)
            if draft:  # last, since it commits: the target never has rows without their record
                database.put_in_place(draft, target.name, target.columns)

    def _define_beforehand(self, numbered: Numbered) -> Name | None:
        """DDL would commit the merge halfway. A new table is filled under a draft's name."""
        if self.target.exists:
            self._execute(self._sql.add_columns())
            return None
        draft = numbered.claim(MOST_TABLES)
        numbered.create(self.target.database, draft, self.target.columns)
        return draft

    def _replace(self, work: WorkTables, tables: Sequence[Name]) -> None:
        if self.removal:
            self._check(self.removal)
        changes = Changes(work, self._sql.replaced(self.area, self.removal), tables)
        tally = changes.find(refuse_doubt=self.approve is not None)
        if self.approve:
            self.approve(changes, tally)
        changes.apply()

    def _check(self, removal: Removal) -> None:
        [(found,)] = self.target.database.rows(self._sql.count_copies(removal, self.area))
        if found > removal.rows:
            raise DriftError(
                f"outside the perimeter it has {found:,} rows that are just like the "
                f"{removal.rows:,} that we gave it and now have to take out, so some are someone "
                f"else's. {removal.table} lists ours: delete them there yourself, and run again."
            )
        if found < removal.rows and not removal.may_be_gone:
            raise DriftError("the rows to replace were not found.")

    def _insert(self, tables: Iterable[Name], into: Name) -> None:
        quoted = self.target.database.quoted
        self._execute(self._sql.insert(quoted(table), into) for table in tables)

    def _execute(self, statements: Iterable[str]) -> None:
        for sql in statements:
            self.target.database.execute(sql)

    @property
    def _sql(self) -> Statements:
        return Statements(self.target)
