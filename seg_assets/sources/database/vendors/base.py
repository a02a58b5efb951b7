"""The base class for the sessions of SQL Server, Oracle, Redshift, BigQuery and Hive."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from seg_assets.core.errors import StartOverError
from seg_assets.core.plan import Key, KeyKind
from seg_assets.core.protocols import Tally, View
from seg_assets.sources.database.generic.session import GenericSession
from seg_assets.sources.database.object_rows import ANY_DECIMAL
from seg_assets.sources.database.session import ProofRules, SqlColumn, TableFacts
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, TypeHints
from seg_assets.sql.dialect import naive
from seg_assets.sql.types import INSTANT, MAX_PRECISION, TIMESTAMP, kind_of


class VendorSession(GenericSession):
    """A SQLAlchemy session with types from the driver, one `now` and, if allowed, a snapshot."""

    now_as_text: ClassVar[str]
    """SQL for the server's time in ISO form, with its offset unless that is 0."""
    clocks: ClassVar[Mapping[tuple[str, ...], str]]
    """Clock functions and the SQL that replaces them, with {local}, {utc} and {offset}."""
    nests_with: ClassVar[bool] = True
    """A subquery may have a WITH clause."""
    in_one_transaction = False
    """The snapshot is this connection's transaction, which no other can join."""
    _surveyed = False
    _times_as_text: Mapping[str, KeyKind] = {}
    """By their SQL, the timestamp columns that are loaded as text."""

    def __init__(self, spec: ConnectionSpec) -> None:
        super().__init__(spec)
        try:
            [(now,)] = self.rows(f"SELECT {self.now_as_text}{self.dialect.from_no_table}")
            self.now = datetime.fromisoformat(now)
            self.now = self.now.replace(tzinfo=self.now.tzinfo or UTC)
            self._begin()
        except BaseException:
            self.close()
            raise
        local = self.now.isoformat(" ", "microseconds")
        times = {"local": local[:26], "offset": local[26:], "utc": str(naive(self.now))}
        self.pinned_clock = {
            call: sql.format_map(times) for calls, sql in self.clocks.items() for call in calls
        }

    def _begin(self) -> None:
        """Take the best snapshot that is allowed, and say which in `consistency`."""

    @abstractmethod
    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        """The column for an item of the driver's description."""

    def view(self, source: DatabaseSource, hints: TypeHints) -> View:
        # Each view gets a copy of the session, on the same connection, for its source's state.
        return super(VendorSession, copy(self)).view(source, hints)

    def subquery(self, query: str) -> str:
        if self.nests_with:
            return super().subquery(query)
        from seg_assets.sql.subqueries import split_with  # late: most runs need no parser

        clause, rest = split_with(query, self.dialect.name)
        nested = super().subquery(rest)
        self.link = replace(self.link, hoisted=(nested, clause))
        return nested

    def describe(self, select: str, origin: str) -> list[SqlColumn]:
        no_rows = self.link.sendable(f"SELECT {select} FROM {origin} WHERE 1 = 0")
        with self.using() as connection, closing(connection.exec_driver_sql(no_rows)) as result:
            return [self._column(d[0], d[1], d[4], d[5]) for d in result.cursor.description]

    def _declared_types(self, *_: Any) -> dict[str, Any]:
        return {}  # `describe` has them

    def resolve_types(
        self, columns: Sequence[SqlColumn], body: str, hints: TypeHints
    ) -> list[SqlColumn]:
        """Scan only the columns whose type is open. A published scale or text is trusted."""
        resolved = {}
        for column in columns:
            kind = hints.published.get(column.name, pa.null())
            scaled = pa.types.is_decimal(kind) and kind.precision == MAX_PRECISION
            as_text = _is_fine_time(column) and kind == pa.string()
            if column.name in hints.declared:
                continue
            if not column.unresolved:
                resolved[column.name] = column
            elif (as_text or (column.type == ANY_DECIMAL and scaled)) and not hints.thorough:
                resolved[column.name] = replace(column, type=kind)
        others = [column for column in columns if column.name not in resolved]
        resolved |= {column.name: column for column in super().resolve_types(others, body, hints)}
        for column in filter(_is_fine_time, columns):
            kind = resolved[column.name].type
            if kind == pa.string() and column.name not in hints.declared:
                self._times_as_text = {**self._times_as_text, column.sql: kind_of(column.type)}
                resolved[column.name] = replace(column, type=kind, sent_as=column.listed_as)
            else:
                resolved[column.name] = replace(column, type=kind)
        return [resolved[column.name] for column in columns]

    def candidates(self, column: SqlColumn) -> tuple[list[pa.DataType], bool]:
        if _is_fine_time(column):
            return [column.type, pa.string()], True
        return super().candidates(column)

    def time_key(self, key: Key, body: str) -> Key:
        """A timestamp that is loaded as text is still a time to the server, and cuts as one."""
        kind = self._times_as_text.get(key.sql[0])
        return replace(key, kind=kind, null_values=()) if kind else key

    def fine_time(self, column: SqlColumn, text: str) -> SqlColumn:
        """A timestamp column that may be finer than a microsecond, which drivers drop in silence.

        It is sent as `text`, SQL that gives an instant in UTC. It is loaded as a timestamp while
        every value fits one, and else as that text.
        """
        whole = text
        if column.type == INSTANT:
            zoned = self.dialect.concat([text, "'Z'"])
            whole = f"CASE WHEN {{}} IS NOT NULL THEN {zoned} END"
        return replace(column, sent_as=text, listed_as=whole, unresolved=True, sortable=False)

    def proof_rules(
        self, columns: Sequence[SqlColumn], table: TableFacts | None, body: str, salt: str
    ) -> ProofRules:
        if self.in_one_transaction:
            return ProofRules(shareable=False)
        return super().proof_rules(columns, table, body, salt)

    def tally(
        self, parts: Sequence[tuple[str, str]], columns: Sequence[SqlColumn], proof: str | None
    ) -> dict[int, Tally]:
        tallies = super().tally(parts, columns, proof)
        self._surveyed = True
        return tallies

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        if not self.in_one_transaction:
            with super()._guarded():
                yield
            return
        try:
            yield
        except sa.exc.DBAPIError as error:
            self.connection.rollback()  # the failure may have ended it already
            if self._surveyed:
                raise StartOverError(str(error.orig)) from None
            raise


def _is_fine_time(column: SqlColumn) -> bool:
    """Whether the column comes from `fine_time`."""
    return column.unresolved and column.type in (TIMESTAMP, INSTANT) and column.sent_as != "{}"


def decimal(name: str, precision: int | None, scale: int | None) -> SqlColumn:
    """A decimal column. Its values decide the scale if its type is missing or too wide."""
    if precision and scale is not None and 0 <= scale <= precision <= MAX_PRECISION:
        return SqlColumn(name, "", pa.decimal128(precision, scale))
    return SqlColumn(name, "", ANY_DECIMAL, unresolved=True)
