"""The table that is merged into: its name and its columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.core.plan import Key
from seg_assets.destinations.alterations import can_widen
from seg_assets.destinations.columns import TargetColumn
from seg_assets.destinations.database import Database, TableName
from seg_assets.destinations.row_filters import RowFilter, condition
from seg_assets.sql.types import type_name


def split_name(configured_name: str) -> tuple[str, str]:
    """The schema, which may be empty, and the table of a name in the settings."""
    schema, _, table = (part.strip('"`[]') for part in configured_name.rpartition("."))
    return schema, table


def _exact_schema(database: Database, schema: str) -> str:
    """The schema as the server spells it, or as it is written if it has yet to be created."""
    schemas = database.schemas()
    is_new = database.has_schemas and schema.casefold() not in map(str.casefold, schemas)
    return schema if is_new else match_name(schema, schemas, "schema")


@dataclass(frozen=True)
class Target:
    """The table of a destination that a merge writes to."""

    database: Database
    name: TableName
    exists: bool
    columns: Sequence[TargetColumn] = ()
    """The columns that are loaded."""
    present: Sequence[str] = ()
    """The names of all the columns that it has now."""

    @classmethod
    def find(cls, database: Database, configured_name: str) -> Self:
        """Look up a target by name. Letter case matters only where it tells two tables apart."""
        schema, table = split_name(configured_name)
        with blaming("destination.table"):
            exact_schema = _exact_schema(database, schema) if schema else None
            taken = database.taken_names(exact_schema)
            exists = table.casefold() in map(str.casefold, taken)
            name = TableName(
                exact_schema, match_name(table, list(taken), "table") if exists else table
            )
            if exists and not taken[name.table]:
                raise ConfigError(f"{name} is not a table. Name an existing table, or a new one.")
            if not (database.fits(name.table) and database.fits(schema)):
                raise ConfigError(f"the name {name} is too long for {database.name}. Shorten it.")
            if exists:
                database.check_target(name)
        return cls(database, name, exists)

    def with_columns(
        self, schema: pa.Schema, native: Mapping[str, str], retyped: Collection[str] = ()
    ) -> Self:
        """The target with a column for each field, whether that exists yet or not.

        `native` names this engine's own type for fields that the lake carries as text, such as
        `uuid`. The column of a field that was `retyped` is to be widened, where it can be.
        """
        database, columns = self.database, []
        present = database.columns(self.name) if self.exists else {}
        folded = {name.casefold(): name for name in present}
        for field in schema:
            name = field.name if field.name in present else folded.get(field.name.casefold())
            if name is None and not database.fits(field.name):
                raise ConfigError(
                    f"the column name {field.name} is too long for {database.name}. Rename it in a "
                    "`query` or a transform.",
                    "destination",
                )
            ours = database.declared(native.get(field.name) or database.type_for(field.type))
            widens = bool(
                name and field.name in retyped and can_widen(database, self.name, name, ours)
            )
            declared = present[name] if name and not widens else ours
            column = TargetColumn(field, name or field.name, declared, name is not None, widens)
            if not declared.takes(field.type):
                raise column.lossy(f"cannot hold {type_name(field.type)} exactly")
            columns.append(column)
        return replace(self, columns=columns, present=list(present))

    @property
    def sql(self) -> str:
        return self.database.quoted(self.name)

    def column(self, source: str) -> TargetColumn:
        return next(c for c in self.columns if c.source.name.casefold() == source.casefold())

    def fitted(self, rows: pa.Table) -> pa.Table:
        """Rows of the lake, with the names and the types of the target's columns."""
        arrays = [c.fitted(rows[c.source.name].combine_chunks()) for c in self.columns]
        return pa.Table.from_arrays(arrays, [column.name for column in self.columns])

    def where(self, row_filter: RowFilter) -> str:
        return condition(row_filter, self.database.dialect, self._key_sql)

    def count(self, row_filter: RowFilter) -> int:
        if not self.exists:
            return 0
        sql = f"SELECT COUNT(*) FROM {self.sql} WHERE {self.where(row_filter)}"
        return int(self.database.rows(sql)[0][0])

    def has_values(self, column: str) -> bool:
        """Whether any row is not NULL in this column."""
        name = self.database.dialect.quote(column)
        return bool(
            self.database.rows(f"SELECT COUNT(*) FROM {self.sql} WHERE {name} IS NOT NULL")[0][0]
        )

    def _key_sql(self, key: Key) -> str:
        column = self.column(key.name)
        sql = f"{self.sql}.{self.database.dialect.quote(column.name)}"
        return self.database.exact(sql, column) if key.kind == "text" else sql
