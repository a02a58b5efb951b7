"""What the vendors share: types that cost no scan, one `now`, and a transaction that lasts."""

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
    now_as_text: ClassVar[str]
    """SQL for the server's time in ISO form, with its offset unless that is 0."""
    clocks: ClassVar[Mapping[tuple[str, ...], str]]
    """Calls and what stands for them, from {local}, {utc} and the local {offset}."""
    nests_with: ClassVar[bool] = True
    """A subquery may have a WITH clause."""
    in_one_transaction = False
    """The snapshot is this connection's transaction, which no other can join."""
    _surveyed = False
    _times_as_text: Mapping[str, KeyKind] = {}
    """By their SQL, the timestamp columns that are loaded as text."""

    def __init__(self, opening: ConnectionSpec) -> None:
        super().__init__(opening)
        try:
            [(now,)] = self.rows(f"SELECT {self.now_as_text}{self.dialect.no_table}")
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
        """From the driver's description."""

    def view(self, source: DatabaseSource, typing: TypeHints) -> View:
        # Each has a copy, on the same connection, for what holds for its source alone.
        return super(VendorSession, copy(self)).view(source, typing)

    def subquery(self, query: str) -> str:
        if self.nests_with:
            return super().subquery(query)
        from seg_assets.sql.subqueries import split_with  # late: most runs need no parser

        clause, rest = split_with(query, self.dialect.name)
        nested = super().subquery(rest)
        self.link = replace(self.link, hoisted=(nested, clause))
        return nested

    def describe(self, select: str, origin: str) -> list[SqlColumn]:
        nothing = self.link.sendable(f"SELECT {select} FROM {origin} WHERE 1 = 0")
        with self.using() as connection, closing(connection.exec_driver_sql(nothing)) as result:
            return [self._column(d[0], d[1], d[4], d[5]) for d in result.cursor.description]

    def _declared_types(self, *_: Any) -> dict[str, Any]:
        return {}  # `describe` has them

    def settle(self, columns: Sequence[SqlColumn], body: str, typing: TypeHints) -> list[SqlColumn]:
        """Only a column whose type is open is looked at. A published scale or text is trusted."""
        settled = {}
        for column in columns:
            kind = typing.published.get(column.name, pa.null())
            scaled = pa.types.is_decimal(kind) and kind.precision == MAX_PRECISION
            as_text = _is_fine_time(column) and kind == pa.string()
            if column.name in typing.declared:
                continue
            if not column.unsettled:
                settled[column.name] = column
            elif (as_text or (column.type == ANY_DECIMAL and scaled)) and not typing.thorough:
                settled[column.name] = replace(column, type=kind)
        others = [column for column in columns if column.name not in settled]
        settled |= {column.name: column for column in super().settle(others, body, typing)}
        for column in filter(_is_fine_time, columns):
            kind = settled[column.name].type
            if kind == pa.string() and column.name not in typing.declared:
                self._times_as_text = {**self._times_as_text, column.sql: kind_of(column.type)}
                settled[column.name] = replace(column, type=kind, sent_as=column.listed_as)
            else:
                settled[column.name] = replace(column, type=kind)
        return [settled[column.name] for column in columns]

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
        return replace(column, sent_as=text, listed_as=whole, unsettled=True, sortable=False)

    def evidence(
        self, columns: Sequence[SqlColumn], table: TableFacts | None, body: str
    ) -> ProofRules:
        if self.in_one_transaction:
            return ProofRules(shareable=False)
        return super().evidence(columns, table, body)

    def tally(
        self, parts: Sequence[tuple[str, str]], columns: Sequence[SqlColumn], proof: str | None
    ) -> dict[int, Tally]:
        found = super().tally(parts, columns, proof)
        self._surveyed = True
        return found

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
    """Whether `fine_time` made it."""
    return column.unsettled and column.type in (TIMESTAMP, INSTANT) and column.sent_as != "{}"


def decimal(name: str, precision: int | None, scale: int | None) -> SqlColumn:
    """If the declared type is missing or too wide, the values decide the scale."""
    if precision and scale is not None and 0 <= scale <= precision <= MAX_PRECISION:
        return SqlColumn(name, "", pa.decimal128(precision, scale))
    return SqlColumn(name, "", ANY_DECIMAL, unsettled=True)
