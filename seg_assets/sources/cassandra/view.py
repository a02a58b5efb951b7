"""The view of a Cassandra table, which is cut by token or by the values of its partition key.

Rows are counted by paging through their keys, since COUNT(*) has to finish within one timeout.
Nothing short of its values proves that a row is unchanged, so a survey gives only counts.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from tempfile import TemporaryFile
from typing import ClassVar, NoReturn, Self

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.core.plan import Cut, Key
from seg_assets.core.protocols import Emit, Tally
from seg_assets.core.slices import KeyRange, Rest, Slice, Value, ValueSet
from seg_assets.core.values import as_text
from seg_assets.sources.cassandra.client import CassandraClient, RowPage
from seg_assets.sources.cassandra.cql_types import KEY_TYPES, CqlType, decode_integer
from seg_assets.sources.cassandra.ring import TokenIndex, TokenRing
from seg_assets.sources.cassandra.scan import CassandraScan, RowSelection, quote
from seg_assets.sources.database.plain_view import PlainView
from seg_assets.sql.types import kind_of


@dataclass(frozen=True)
class CassandraView(PlainView):
    """A Cassandra table, with the columns that it is read as."""

    client: CassandraClient
    pause: Callable[[float], None]
    files: ExitStack
    ring: TokenRing
    table: str
    partition_key: tuple[str, ...]
    row_key: tuple[str, ...]
    """The partition key, and then the clustering columns."""
    types: dict[str, CqlType]
    schema: pa.Schema
    source_columns: tuple[str, ...]
    hides_partition_key: bool
    """Then no token may be an edge, since a token confirms a guess at its key."""
    assumed: bool = False
    perimeter: frozenset[bytes] | None = None
    _keys_by_cut: dict[int, tuple[Cut, list[list[bytes]]]] = field(default_factory=dict, init=False)

    label: ClassVar = "Cassandra"

    @property
    def consistency(self) -> str:
        return (
            f"Cassandra has no snapshot: each page is read at {self.client.address.consistency}, "
            "at a moment of its own. A row that is there throughout is loaded once."
        )

    @property
    def basis(self) -> str:
        return "cassandra"

    @property
    def assumes_types(self) -> bool:
        return self.assumed

    def key(self, column: str, *, ordered: bool = False) -> Key:
        name = match_name(column, list(self.types), "column")
        if ordered:
            self._refuse_ranges()
        kind = self.types[name]
        if (name,) != self.partition_key or kind.name not in KEY_TYPES:
            key_columns = ", ".join(
                f"{part} {self.types[part].name}" for part in self.partition_key
            )
            raise ConfigError(
                f"Cassandra cannot find rows by {name}. That takes the whole partition key, as one "
                f"column of text, ids, whole numbers or dates, and this table's is "
                f"({key_columns}). Use `auto` or `lines`, and filter in a transform."
            )
        return Key(name, (quote(name),), kind_of(kind.arrow), indexed=True)

    def in_lake(self, key: Key) -> Key | None:
        lake_key = super().in_lake(key)
        return (
            lake_key if lake_key and kind_of(self.schema.field(key.name).type) == key.kind else None
        )

    def range_columns(self) -> list[str]:
        return []

    def sort_key(self, *, unique: bool) -> Key | None:
        if self.hides_partition_key and unique:
            raise ConfigError(
                "`lines` stores tokens of the partition key, which is hidden. Use `auto`.",
                "segmentation.type",
            )
        if self.hides_partition_key:
            return None
        return Key(f"token({', '.join(self.partition_key)})", (self._token,), "integer", True)

    def count(self, key: Key | None, within: Slice) -> int:
        return self._token_index.count(within if isinstance(within, KeyRange) else KeyRange())

    def extremes(self, key: Key, within: KeyRange) -> NoReturn:
        self._refuse_ranges()

    def every_nth(self, key: Key, within: KeyRange, n: int) -> list[Value]:
        return [*self._token_index.every_nth(within, n)]

    def narrowed(self, key: Key, within: Slice) -> Self:
        assert isinstance(within, ValueSet)
        return replace(self, perimeter=frozenset(self._cells(within)))

    def condition(self, cut: Cut, index: int) -> str:
        name = cut.key.name if cut.key else ""
        match cut.slices[index]:
            case ValueSet(values):
                shown = ("NULL" if value is None else as_text(value) for value in values)
                return f"{name} IN ({', '.join(shown)})"
            case Rest():
                return "rows that no other segment matches"
            case KeyRange(start, stop) if (start, stop) != (None, None):
                ends = ((">=", start), ("<", stop))
                return " AND ".join(f"{name} {op} {end!r}" for op, end in ends if end is not None)
            case _:
                return "every row"

    def survey(
        self, cut: Cut, indexes: Sequence[int], *, prove: bool, connections: int = 1
    ) -> dict[int, Tally]:
        def rows(index: int) -> int:
            if not isinstance(piece := cut.slices[index], ValueSet | Rest):
                return self.count(cut.key, piece)
            return sum(map(len, self._pages(self._selection(cut, index), [self._token])))

        return {index: Tally(rows(index), binds=False) for index in indexes}

    def scan(self, cut: Cut, indexes: Sequence[int]) -> CassandraScan:
        [index] = indexes
        types = tuple(self.types[name] for name in self.schema.names)
        return CassandraScan(self.client.address, self._selection(cut, index), types, self.schema)

    def read(self, cut: Cut, indexes: Sequence[int], emit: Emit) -> None:
        scan = self.scan(cut, indexes)
        with self.client.slot(self.pause):
            scan.read(self.client, emit)

    def values(self, names: Sequence[str]) -> Iterator[list[tuple[object, ...]]]:
        """Yield the decoded values of these columns, for every row, a page at a time."""
        kinds = [self.types[name] for name in names]
        for page in self._pages(self._range(KeyRange()), [quote(name) for name in names]):
            yield [tuple(map(CqlType.decode, kinds, row)) for row in page]

    @property
    def _token(self) -> str:
        return f"token({', '.join(map(quote, self.partition_key))})"

    @cached_property
    def _token_index(self) -> TokenIndex:
        pages = self._pages(self._range(KeyRange()), [self._token])
        tokens = ((decode_integer(token) for (token,) in page) for page in pages)
        return TokenIndex(self.ring, tokens, self.files.enter_context(TemporaryFile()))

    @cached_property
    def _perimeter_tokens(self) -> list[tuple[int, bytes]]:
        """The partitions of the perimeter that have rows, in the ring's order."""
        cql = f"{self._partitions([]).cql([self._token])} LIMIT 1"
        with self.client.slot(self.pause):
            return sorted(
                (decode_integer(page[0][0]), cell)
                for cell in self.perimeter or ()
                for page in self.client.pages(cql, [cell])
            )

    def _pages(self, selection: RowSelection, terms: Sequence[str]) -> Iterator[RowPage]:
        with self.client.slot(self.pause):
            yield from selection.pages(self.client, terms)

    def _selection(self, cut: Cut, index: int) -> RowSelection:
        match piece := cut.slices[index]:
            case ValueSet():
                return self._partitions(self._keys_by_slice(cut)[index])
            case Rest():
                taken = frozenset(cell for keys in self._keys_by_slice(cut) for cell in keys)
                return replace(self._range(KeyRange()), excluded_keys=taken)
            case _:
                return self._range(piece if isinstance(piece, KeyRange) else KeyRange())

    def _keys_by_slice(self, cut: Cut) -> list[list[bytes]]:
        """Each slice's partition keys. One that is given twice belongs to the first."""
        if id(cut) not in self._keys_by_cut:
            owners: dict[bytes, int] = {}
            with blaming("segmentation"):
                for index, piece in enumerate(cut.slices):
                    for cell in self._cells(piece) if isinstance(piece, ValueSet) else ():
                        owners.setdefault(cell, index)
            keys_by_slice: list[list[bytes]] = [[] for _ in cut.slices]
            for cell, index in owners.items():
                if self.perimeter is None or cell in self.perimeter:
                    keys_by_slice[index].append(cell)
            self._keys_by_cut[id(cut)] = cut, keys_by_slice  # held, so that its id is not reused
        return self._keys_by_cut[id(cut)][1]

    def _cells(self, piece: ValueSet) -> Iterator[bytes]:
        return filter(None, map(self.types[self.partition_key[0]].encode, piece.values))

    def _partitions(self, cells: Sequence[bytes]) -> RowSelection:
        # One request a partition: IN would have one node gather them all.
        key = quote(self.partition_key[0])
        return RowSelection(f"{self.table} WHERE {key} = ?", tuple((cell,) for cell in cells), key)

    def _range(self, piece: KeyRange) -> RowSelection:
        if (bounds := self.ring.bounds(piece)) is None:
            return self._partitions([])
        after, last = bounds
        if self.perimeter is not None:
            return self._partitions([c for t, c in self._perimeter_tokens if after < t <= last])
        ends = tuple(filter(None, map(CqlType(self.ring.token_type).encode, bounds)))
        from_clause = f"{self.table} WHERE {self._token} > ? AND {self._token} <= ?"
        return RowSelection(from_clause, (ends,), quote(self.partition_key[0]))

    def _refuse_ranges(self) -> NoReturn:
        raise ConfigError(
            "Cassandra cannot read a range of a column's values. Name values of the partition "
            "key, or filter in a transform."
        )
