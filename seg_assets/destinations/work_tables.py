"""The four tables in which the server works out what a merge has to change.

`differences` has a row for each set of values that the old and the new rows do not have equally
often. Beside the key columns, it has:

    number     the number of this difference
    digest     a digest of all the values
    outgoing   how many old rows with these values have to be updated or deleted
    incoming   how many new rows with these values have to be written
    unchanged  how many are in the target already, and are left alone

`pairs` says which `old` difference is updated to which `new` one. `new_rows` has the incoming rows
of the differences, by their `number`. `removed` has the rows that the lake has lost or changed
since the last merge, to tell the rows that we delivered from other people's.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.destinations.columns import TargetColumn
from seg_assets.destinations.keys import Keys, RowKey
from seg_assets.destinations.numbered import MOST_TABLES, NumberedTables
from seg_assets.destinations.statements import Statements
from seg_assets.destinations.target import Target
from seg_assets.sql.predicates import all_of

_COLUMNS = ("number", "digest", "outgoing", "incoming", "unchanged", "old", "new")


class WorkTables:
    """The names of the work tables and of their columns, as SQL."""

    def __init__(
        self, target: Target, keys: Keys, numbered: NumberedTables, added: Collection[str]
    ) -> None:
        self.target, self.keys, self.sql = target, keys, Statements(target)
        self._numbered, database = numbered, target.database
        # A row is still the same row when it gets its value in a new column.
        present = [
            column for column in target.columns if column.exists and column.name not in added
        ]
        comparable = [c for c in present if database.compares(c)]
        self.compared = list(dict.fromkeys([*keys.columns, *comparable]))
        self.exact = [c for c in comparable if database.compares_exactly(target.name, c)]
        """The columns in which the server notices any change."""
        self.carried = keys.columns if database.digest_type else self.compared
        """The target's columns that `differences` has too."""
        self._names = [numbered.reserve(MOST_TABLES) for _ in range(4)]
        self.differences, self.pairs, self.new_rows, self.removed = map(
            database.quoted, self._names
        )

        (
            self.number,
            self.digest,
            self.outgoing,
            self.incoming,
            self.unchanged,
            self.old,
            self.new,
        ) = (database.dialect.quote(self.sql.helper(suffix)) for suffix in _COLUMNS)

    @contextmanager
    def created(self) -> Iterator[None]:
        """Create the work tables, and drop them afterwards.

        Enter this outside the merge's transaction, which DDL would commit on some engines.
        """
        database = self.target.database
        number, _, outgoing, incoming, unchanged, old, new = map(self._column, _COLUMNS)
        digest = self._column("digest", database.digest_type)
        layouts: list[tuple[Sequence[TargetColumn], Sequence[TargetColumn]]] = [
            ([number, digest, outgoing, incoming, unchanged, *self.carried], [number, digest]),
            ([old, new], [old, new]),
            ([number, *self.target.columns], [number]),
            (self.target.columns, []),
        ]
        with database.transaction():
            for name, (columns, indexed) in zip(self._names, layouts, strict=True):
                self._numbered.create(database, name, columns)
                for column in indexed:
                    database.index(name, [column])
        try:
            yield
        finally:
            # Any that are left expire as the numbered tables do.
            with suppress(LoadError), database.transaction():
                for name in self._names:
                    self._numbered.drop(database, name.table)

    def fill(self, table: str, columns: Sequence[str], *selects: str) -> None:
        """Add the rows of these queries to one of the work tables."""
        database = self.target.database
        for select in selects:
            database.execute(f"INSERT INTO {table} ({', '.join(columns)}) {select}")
        database.analyze(table)

    def load_removed(self, tables: Iterable[pa.Table]) -> None:
        """Fill `removed` with rows that have the lake's columns."""
        target = self.target
        target.database.load(self._names[-1], target.columns, map(target.fitted, tables))

    def key_terms(self, key: RowKey) -> list[str]:
        """The key's columns, each with the collation under which it is unique."""
        return [
            f"{name} COLLATE {collation}" if collation else name
            for name, collation in zip(self.sql.names(key.columns), key.collations, strict=True)
        ]

    def has_key(self, key: RowKey) -> str:
        """The condition that none of the key's columns is NULL."""
        return all_of(*(f"{name} IS NOT NULL" for name in self.sql.names(key.columns)))

    def is_unpaired(self, *sides: str) -> str:
        """The condition that a difference is not in `pairs`, as `old` or as `new`."""
        return " AND ".join(
            f"NOT EXISTS (SELECT 1 FROM {self.pairs} "
            f"WHERE {self.pairs}.{side} = {self.differences}.{self.number})"
            for side in sides
        )

    def _column(self, suffix: str, sql: str = "") -> TargetColumn:
        database, name = self.target.database, self.sql.helper(suffix)
        declared = database.declared(sql or database.type_for(pa.int64()))
        return TargetColumn(pa.field(name, pa.int64()), name, declared, exists=False)
