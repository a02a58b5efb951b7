"""The statements that change a target's rows, from its numbered tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from seg_assets.destinations.areas import Area
from seg_assets.destinations.columns import Column
from seg_assets.destinations.database import Name
from seg_assets.destinations.target import Target
from seg_assets.sql.predicates import all_of, any_of

_ALIAS = "seg_assets_rows"


@dataclass(frozen=True)
class Removal:
    """A numbered table of rows to take out."""

    table: Name
    rows: int
    columns: Sequence[Column]
    """A row with the same values in these is a copy."""
    keys: Sequence[Column]
    """Never NULL in it, and indexed."""
    may_be_gone: bool


class Statements:
    def __init__(self, target: Target) -> None:
        self._target, self._database = target, target.database
        self._quote = target.database.dialect.quote

    def add_columns(self) -> list[str]:
        added = (column for column in self._target.columns if not column.exists)
        return [f"ALTER TABLE {self._target.sql} ADD {self._database.listed([c])}" for c in added]

    def insert(self, table: Name, into: Name) -> str:
        database = self._database
        names = ", ".join(self._quote(column.name) for column in self._target.columns)
        return (
            f"INSERT INTO {database.quoted(into)} ({names}){database.overriding} "
            f"SELECT {names} FROM {database.quoted(table)} {_ALIAS}"
        )

    def delete(self, area: Area) -> str:
        return f"DELETE FROM {self._target.sql} WHERE {self._target.where(area)}"

    def delete_copies(self, removal: Removal) -> str:
        return f"DELETE FROM {self._target.sql} WHERE {self._is_copy(removal)}"

    def count_copies(self, removal: Removal) -> str:
        return f"SELECT COUNT(*) FROM {self._target.sql} WHERE {self._is_copy(removal)}"

    def upsert(
        self, area: Area, removal: Removal | None, table: Name, key: Sequence[Column]
    ) -> list[str]:
        """Deleting a row only to insert it again would fail, or take the rows that point at it."""
        target, equal = self._target, self._equal(key)
        going = updated = target.where(area)
        if removal:
            going = any_of([going, self._is_copy(removal)])
            updated = any_of([updated, all_of(*map(self._same, removal.columns))])
        stays = f"EXISTS ({self._select('1', table, equal)})"
        # A collation may take a key for equal that is now spelled in another way.
        changing = (c for c in target.columns if c not in key or c.declared.family == "text")
        values = ", ".join(
            f"{name} = ({self._select(f'{_ALIAS}.{name}', table, equal)})"
            for name in (self._quote(column.name) for column in changing)
        )
        is_new = f"NOT EXISTS (SELECT 1 FROM {target.sql} WHERE {equal} AND {updated})"
        return [
            f"DELETE FROM {target.sql} WHERE {going} AND NOT {stays}",
            *([f"UPDATE {target.sql} SET {values} WHERE {going} AND {stays}"] if values else []),
            f"{self.insert(table, target.name)} WHERE {is_new}",
        ]

    def _is_copy(self, removal: Removal) -> str:
        terms = [self._equal(removal.keys), *map(self._same, removal.columns)]
        return f"EXISTS ({self._select('1', removal.table, ' AND '.join(filter(None, terms)))})"

    def _select(self, what: str, table: Name, condition: str) -> str:
        return f"SELECT {what} FROM {self._database.quoted(table)} {_ALIAS} WHERE {condition}"

    def _sides(self, column: Column) -> tuple[str, str]:
        name = self._quote(column.name)
        return f"{_ALIAS}.{name}", f"{self._target.sql}.{name}"

    def _equal(self, columns: Sequence[Column]) -> str:
        return " AND ".join(" = ".join(self._sides(column)) for column in columns)

    def _same(self, column: Column) -> str:
        sides = self._sides(column)
        equal = " = ".join(self._database.exact(side, column) for side in sides)
        return f"({equal} OR {sides[0]} IS NULL AND {sides[1]} IS NULL)"
