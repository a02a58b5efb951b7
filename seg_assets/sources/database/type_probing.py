"""Types for engines whose catalogue does not fix them: the narrowest that holds every value."""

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
    @abstractmethod
    def candidates(self, column: SqlColumn) -> tuple[list[pa.DataType], bool]:
        """The types to try in order, and whether the first is likely to do."""

    def view(self, source: DatabaseSource, typing: TypeHints) -> View:
        return DatabaseView.of(self, source, typing)

    def settle(self, columns: Sequence[SqlColumn], body: str, typing: TypeHints) -> list[SqlColumn]:
        """A likely type is taken on trust. A value that breaks it makes the next look thorough."""
        settled = {column.name: column for column in columns}
        doubtful = []
        for column in columns:
            types, likely = self.candidates(column)
            published = typing.published.get(column.name)
            if column.name in typing.declared:
                settled[column.name] = _as_declared(column, typing.declared[column.name])
            elif typing.thorough or (published != types[0] if published else not likely):
                doubtful.append(column)
        if doubtful:
            options = [self._options(column, typing) for column in doubtful]
            with self.cursor(f"SELECT {', '.join(c.sent for c in doubtful)} FROM {body}") as cursor:
                found = narrowest(
                    chunks(cursor), [c.name for c in doubtful], [types for types, _ in options]
                )
            for column, (types, likely), kind in zip(doubtful, options, found, strict=True):
                unseen = types[0] if likely else typing.published.get(column.name, pa.string())
                settled[column.name] = replace(column, type=kind or unseen)
        return list(settled.values())

    def _options(self, column: SqlColumn, typing: TypeHints) -> tuple[list[pa.DataType], bool]:
        types, likely = self.candidates(column)
        published = typing.published.get(column.name)
        # Text is also what a column of unknown type gets while it has only NULLs.
        if typing.rows_stay and published in types and (likely or published != pa.string()):
            types = types[types.index(published) :]
        return types, likely

    @contextmanager
    def cursor(self, sql: str) -> Iterator[Any]:
        with self.reading() as connection, closing(connection.execute(sql)) as cursor:
            yield cursor


def _as_declared(column: SqlColumn, kind: pa.DataType) -> SqlColumn:
    # By way of text, which holds numbers and digits that were stored as text alike.
    wire = kind if kind == pa.binary() else pa.string()
    return replace(column, type=kind, wire=wire, unsettled=False)
