"""Give a chunk the table's columns and types, or find that the types are too narrow for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from seg_assets.core.errors import UnfitValueError
from seg_assets.sources.files.evidence import Reading, survey, ways_for
from seg_assets.sources.files.formats.chunk import UNNAMED, Chunk, column_key
from seg_assets.sources.files.notation import MARKS, respell, values_of
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file, shown
from seg_assets.sources.files.plain import plainly
from seg_assets.sources.files.shapes import Shape, shape_of_type
from seg_assets.sql.convert import convert
from seg_assets.sql.types import type_name

_THOUSANDS_PLACES = 3


class MisfitError(Exception):
    """The file needs a closer look before its rows can be typed."""


@dataclass(frozen=True)
class Column:
    name: str
    shape: Shape
    declared: pa.DataType | None = None

    @cached_property
    def type(self) -> pa.DataType:
        return self.declared or self.shape.type


@dataclass(frozen=True)
class Typist:
    columns: Mapping[str, Column]
    """By key."""
    options: ReadOptions

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns.values()])

    def typed(self, file: str, chunk: Chunk, reading: Reading) -> list[pa.Array]:
        arrays = {}
        for name, values in zip(chunk.table.column_names, chunk.table.columns, strict=True):
            key = column_key(name)
            if key in self.columns:
                array = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
                arrays[key] = self._column(file, name, array, chunk, reading)
            elif not (name.startswith(UNNAMED) and values.null_count == len(values)):
                raise MisfitError
        if not reading.whole and chunk.table.num_columns and not arrays:
            raise MisfitError
        rows = len(chunk.table)
        return [
            arrays[key] if key in arrays else pa.nulls(rows, column.type)
            for key, column in self.columns.items()
        ]

    def stray(self, file: str, chunks: Iterable[Chunk], key: str, held: Shape) -> BadFileError:
        """Name the first value that the published column cannot take."""

        def fits(chunk: Chunk) -> bool:
            seen = survey([chunk], self.options).get(key)
            shapes = (
                [] if seen is None else [seen.base] if seen.ways is None else seen.ways.values()
            )
            return seen is None or any(not (held | shape).is_text for shape in shapes)

        name = self.columns[key].name
        advice = f"Correct the file, or set `null_values` or `types: {{{name}: text}}`."
        for chunk in chunks:
            own = [column for column in chunk.table.column_names if column_key(column) == key]
            chunk = replace(chunk, table=chunk.table.select(own))
            if fits(chunk):
                continue
            while len(chunk.table) > 1:
                half = chunk.slice(0, len(chunk.table) // 2)
                chunk = chunk.slice(len(half.table), len(chunk.table)) if fits(half) else half
            if len(chunk.table) and not fits(chunk):
                value = shown(chunk.table[0][0].as_py())
                problem = f"{name} is {type_name(held.type)} in the table, and here holds {value}."
                return bad_file(file, int(chunk.lines[0]), f"{problem} {advice}")
        problem = (
            f"{name} is {type_name(held.type)} in the table, and no one notation fits it here."
        )
        return bad_file(file, None, f"{problem} {advice}")

    def _column(
        self, file: str, name: str, array: pa.Array, chunk: Chunk, reading: Reading
    ) -> pa.Array:
        key = column_key(name)
        column, way = self.columns[key], reading.ways.get(key)
        kind, known = column.type, reading.whole or column.declared == pa.string()
        if chunk.spelling.typed:
            wider = column.shape | shape_of_type(array.type)
            if not (known or column.declared or wider == column.shape):
                raise MisfitError
            return self._exactly(file, array, column, chunk)
        if kind == pa.string():
            undecided = column.shape.is_open and not known and array.null_count < len(array)
            if undecided and (column.shape.kind == "empty" or _has_value(array)):
                raise MisfitError
            return array
        if reading.whole:
            values = values_of(array)
            plain = respell(values, way) if way and _suits(way, kind) else None
            return self._exactly(file, values if plain is None else plain, column, chunk)

        ways = [w for w in ways_for(name, chunk, self.options) if _suits(w, kind)]
        way = way if way in ways else ways[0] if len(ways) == 1 else None
        thousands = chunk.spelling.semicolons and getattr(kind, "scale", 0) >= _THOUSANDS_PLACES
        if not ways or (thousands and way is None):
            raise MisfitError
        if way != "," and (typed := plainly(array, kind)) is not None:
            return typed
        values = values_of(array)
        plain = respell(values, way) if way else values
        if plain is None or (typed := plainly(plain, kind)) is None:
            raise MisfitError
        return typed

    def _exactly(self, file: str, array: pa.Array, column: Column, chunk: Chunk) -> pa.Array:
        field = pa.field(column.name, column.type)
        try:
            return convert(array, field)
        except UnfitValueError as error:
            start, stop = 0, len(array)
            while stop - start > 1:
                middle = (start + stop) // 2
                try:
                    convert(array[start:middle], field)
                    start = middle
                except UnfitValueError:
                    stop = middle
            problem = str(error).partition(". Load it")[0]
            advice = "Correct the file, or set `null_values` or another of the `types`."
            raise bad_file(file, int(chunk.lines[start]), f"{problem}. {advice}") from None


def _has_value(text: pa.Array) -> bool:
    return bool(values_of(text).null_count < len(text))


def _suits(way: str, kind: pa.DataType) -> bool:
    return (way in MARKS) != bool(pa.types.is_temporal(kind))
