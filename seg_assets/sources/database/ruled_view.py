"""Apply a table's column rules to the view of any engine.

The engine's view goes by the source's names, and asks only for the columns whose values are used.
All that leaves this one is as published: its schema, its rows and its keys in the lake.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from seg_assets.core.errors import ConfigError
from seg_assets.core.plan import Cut, Key
from seg_assets.core.protocols import (
    Emit,
    FilterBounds,
    Prefixes,
    ProofReader,
    Rows,
    Scan,
    Versioned,
    View,
)
from seg_assets.core.slices import Recent, Slice
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.sql.dialect import DUCKDB

_LITERALS_AND_TYPES = re.compile(r"""("[^"]*"|`[^`]*`)|'[^']*'|(?:::|\bAS\s)\s*\w+""", re.I)

OpenReader = Callable[[], AbstractContextManager[ProofReader]]


def with_rules(view: View, rules: ColumnRules) -> View:
    """The view as published. It has to have been made with these rules in its hints."""
    return cast(View, RuledView(view, Ruling(rules, view.source_columns))) if rules else view


@dataclass(frozen=True)
class Ruling:
    """Turns the rows that are read into the published ones. It can be sent to a worker."""

    rules: ColumnRules
    source_columns: tuple[str, ...]

    def applied_to(self, table: pa.Table) -> pa.Table:
        read, nulls = set(table.column_names), pa.nulls(len(table))
        columns = {name: table[name] if name in read else nulls for name in self.source_columns}
        return self.rules.applied_to(pa.table(columns))

    def run(self, read: Callable[[Emit], None], emit: Emit) -> None:
        def take(rows: Rows) -> None:
            emit(replace(rows, table=self.applied_to(rows.table)))

        read(take)


@dataclass(frozen=True)
class RuledView:
    """The `View` protocol. What the rules have no bearing on is left to the engine's view."""

    view: View
    ruling: Ruling

    def __getattr__(self, name: str) -> Any:
        return getattr(self.view, name)

    @cached_property
    def schema(self) -> pa.Schema:
        read = {field.name: field.type for field in self.view.schema}
        columns = [(name, read.get(name, pa.null())) for name in self.view.source_columns]
        return self._rules.schema_of(pa.schema(columns))

    @cached_property
    def basis(self) -> str:
        masks = {name: self._rules.mask_of(name) for name in self._names}
        key = ""
        if "hash" in masks.values():
            from seg_assets.schema.keyed_hash import key_id  # late: most tables hash nothing

            key = key_id(self._rules.mask_key)
        return xxh3_64_hexdigest(repr((self.view.basis, self._names, masks, key)).encode())

    def stamp(self, cut: Cut) -> str | None:
        stamp = self.view.stamp(cut)
        return stamp and xxh3_64_hexdigest(f"{stamp} {self.basis}".encode())

    @property
    def source_types(self) -> dict[str, dict[str, str]]:
        shown = {
            engine: {self._names[name]: t for name, t in types.items() if self._rules.shows(name)}
            for engine, types in self.view.source_types.items()
        }
        return {engine: types for engine, types in shown.items() if types}

    @property
    def row_key(self) -> tuple[str, ...]:
        key = self.view.row_key
        return self._rules.key_of(key) if set(key) <= self._names.keys() else ()

    def key(self, column: str, *, ordered: bool = False) -> Key:
        self._refuse_masked(column)
        return self.view.key(column, ordered=ordered)

    def range_columns(self) -> list[str]:
        return list(filter(self._rules.shows, self.view.range_columns()))

    def time_filter(self) -> FilterBounds:
        bounds = self.view.time_filter()
        self._refuse_masked(bounds.key.name)
        return bounds

    def check_filter(self, condition: str) -> None:
        self._refuse_masked(condition)
        self.view.check_filter(condition)

    def horizon(self) -> int | None:
        return self.view.horizon() if isinstance(self.view, Versioned) else None

    def recent_share(self, recent: Recent) -> float:
        assert isinstance(self.view, Versioned)
        return self.view.recent_share(recent)

    def narrowed(self, key: Key, within: Slice) -> View:
        return with_rules(self.view.narrowed(key, within), self._rules)

    def in_lake(self, key: Key) -> Key | None:
        if (loaded := self.view.in_lake(key)) is None:
            return None
        name = self._names[loaded.name]
        old, new = DUCKDB.quote(loaded.name), DUCKDB.quote(name)
        return replace(loaded, name=name, sql=tuple(sql.replace(old, new) for sql in loaded.sql))

    def scan(self, cut: Cut, indexes: Sequence[int]) -> Scan:
        return _RuledScan(self.view.scan(cut, indexes), self.ruling)

    def read(self, cut: Cut, indexes: Sequence[int], emit: Emit) -> None:
        self.ruling.run(partial(self.view.read, cut, indexes), emit)

    def proof_reader(self, cut: Cut, indexes: Sequence[int], *, on_session: bool) -> OpenReader:
        open_reader = self.view.proof_reader(cut, indexes, on_session=on_session)
        return partial(_open_ruled_reader, open_reader, self.ruling)

    @property
    def _rules(self) -> ColumnRules:
        return self.ruling.rules

    @cached_property
    def _names(self) -> dict[str, str]:
        return self._rules.names_of(self.view.source_columns)

    def _refuse_masked(self, sql: str) -> None:
        """Refuse a column's name or some SQL if it names a masked column. In doubt, it does."""
        names = _LITERALS_AND_TYPES.sub(lambda match: match[1] or " ", sql)
        for column in filter(self._rules.mask_of, self._names):
            named = rf"(?<!\w){re.escape(column)}(?![\w(])"
            if column.lower() == sql.strip().lower() or re.search(named, names, re.I):
                raise ConfigError(
                    f"{column} has a `mask`, so it cannot split the table or bound its perimeter: "
                    "segments are stored and shown with their values. Use another column, or "
                    "filter with the source's `where`."
                )


@dataclass(frozen=True)
class _RuledScan:
    scan: Scan
    ruling: Ruling

    def run(self, emit: Emit) -> None:
        self.ruling.run(self.scan.run, emit)


@dataclass(frozen=True)
class _RuledReader:
    reader: ProofReader
    ruling: Ruling

    def list_prefixes(self, bits: int) -> dict[int, Prefixes]:
        return self.reader.list_prefixes(bits)

    def fetch(self, prefixes: Prefixes, emit: Emit) -> None:
        self.ruling.run(partial(self.reader.fetch, prefixes), emit)


@contextmanager
def _open_ruled_reader(open_reader: OpenReader, ruling: Ruling) -> Iterator[ProofReader]:
    with open_reader() as reader:
        yield _RuledReader(reader, ruling)
