"""Which rows of a table to read, and the read itself, as plain data for a worker."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from seg_assets.core.errors import StartOverError, UnfitValueError
from seg_assets.core.protocols import Emit, Rows
from seg_assets.sources.cassandra.client import CassandraAddress, CassandraClient, RowPage
from seg_assets.sources.cassandra.cql_types import CqlType
from seg_assets.sources.database.object_rows import to_arrow
from seg_assets.sql.convert import conform, without_where

_CHUNK_ROWS, _CHUNK_BYTES = 4096, 4 * 2**20


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class RowSelection:
    """The rows of one statement, run once for each set of values."""

    from_clause: str
    """What follows FROM."""
    values: tuple[tuple[bytes, ...], ...]
    key: str
    excluded_keys: frozenset[bytes] = frozenset()
    """Values of the `key` to skip, since CQL has no NOT IN."""

    def cql(self, terms: Sequence[str]) -> str:
        selected = [*terms, self.key] if self.excluded_keys else terms
        return f"SELECT {', '.join(selected)} FROM {self.from_clause}"

    def pages(self, client: CassandraClient, terms: Sequence[str]) -> Iterator[RowPage]:
        for values in self.values:
            for page in client.pages(self.cql(terms), values):
                if self.excluded_keys:
                    page = [row[:-1] for row in page if row[-1] not in self.excluded_keys]
                yield page


@dataclass(frozen=True)
class CassandraScan:
    """One segment's rows, which a worker or the main process reads and decodes."""

    address: CassandraAddress
    selection: RowSelection
    types: tuple[CqlType, ...]
    schema: pa.Schema

    def run(self, emit: Emit) -> None:
        with closing(CassandraClient(self.address)) as client, client.slot():
            self.read(client, emit)

    def read(self, client: CassandraClient, emit: Emit) -> None:
        terms = [quote(name) for name in self.schema.names]
        described = client.describe(self.selection.cql(terms))[: len(terms)]
        if tuple(cql_type for _, cql_type in described) != self.types:
            raise StartOverError("the table's types changed during the run. Run it again.")
        rows: RowPage = []
        size = 0
        for page in self.selection.pages(client, terms):
            rows += page
            size += sum(len(cell) for row in page for cell in row if cell)
            if len(rows) >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
                emit(self._decode(rows))
                rows, size = [], 0
        if rows:
            emit(self._decode(rows))

    def _decode(self, rows: RowPage) -> Rows:
        columns = zip(zip(*rows, strict=True), self.types, self.schema, strict=True)
        try:
            arrays = [
                to_arrow(list(map(cql_type.decode, cells)), _decoded_field(cql_type, field))
                for cells, cql_type, field in columns
            ]
            return Rows(conform(pa.table(arrays, self.schema.names), self.schema))
        except UnfitValueError as error:
            raise without_where(error) from None


def _decoded_field(cql_type: CqlType, field: pa.Field) -> pa.Field:
    """The field that cells are first decoded as.

    That is the table's own where it is text, which holds every value, or where the cells are
    decimals, which have no fixed scale.
    """
    direct = field.type == pa.string() or pa.types.is_decimal(cql_type.arrow)
    return field if direct else field.with_type(cql_type.arrow)
