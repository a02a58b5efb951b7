"""Find columns' types from their values, on engines whose catalogue does not fix them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seg_assets.core.protocols import View
from seg_assets.sources.database.object_rows import chunks, narrowest
from seg_assets.sources.database.session import Session, SqlColumn
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sources.database.view import DatabaseView


class ProbingSession(Session):
    """A session that gives each column the narrowest type that holds all its values."""

    @abstractmethod
    def candidates(self, column: SqlColumn) -> tuple[list[pa.DataType], bool]:
        """A column's types to try, in order, and whether the first is likely to fit."""

    def view(self, source: DatabaseSource, hints: TypeHints) -> View:
        with self._locked():  # an engine may remember a table's types until it is described
            return DatabaseView.of(self, source, hints)

    def resolve_types(
        self, columns: Sequence[SqlColumn], body: str, hints: TypeHints
    ) -> list[SqlColumn]:
        """Scan the columns whose type is in doubt, and trust the likely types.

        If a value then does not fit, the next attempt is `thorough`, and scans them all.
        """
        resolved = {column.name: column for column in columns}
        doubtful = []
        for column in columns:
            types, likely = self.candidates(column)
            published = hints.published.get(column.name)
            if column.name in hints.declared:
                resolved[column.name] = _as_declared(column, hints.declared[column.name])
            elif hints.thorough or (published != types[0] if published else not likely):
                doubtful.append(column)
        if doubtful:
            options = [self._options(column, hints) for column in doubtful]
            with self.cursor(f"SELECT {', '.join(c.sent for c in doubtful)} FROM {body}") as cursor:
                probed = narrowest(
                    chunks(cursor), [c.name for c in doubtful], [types for types, _ in options]
                )
            for column, (types, likely), kind in zip(doubtful, options, probed, strict=True):
                if_all_null = types[0] if likely else hints.published.get(column.name, pa.string())
                resolved[column.name] = replace(column, type=kind or if_all_null)
        return list(resolved.values())

    def _options(self, column: SqlColumn, hints: TypeHints) -> tuple[list[pa.DataType], bool]:
        types, likely = self.candidates(column)
        published = hints.published.get(column.name)
        # Text is also what a column of unknown type gets while it has only NULLs.
        if hints.rows_stay and published in types and (likely or published != pa.string()):
            types = types[types.index(published) :]
        return types, likely

    @contextmanager
    def cursor(self, sql: str) -> Iterator[Any]:
        with self.reading() as connection, closing(connection.execute(sql)) as cursor:
            yield cursor


def _as_declared(column: SqlColumn, kind: pa.DataType) -> SqlColumn:
    # By way of text, which holds numbers and digits that were stored as text alike.
    wire = kind if kind == pa.binary() else pa.string()
    return replace(column, type=kind, wire=wire, unresolved=False)
