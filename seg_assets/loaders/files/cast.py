"""Give a chunk the table's columns and types, or find that the types are too narrow for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.core.errors import UnfitValueError
from seg_assets.loaders.files.evidence import Reading, survey, ways_for
from seg_assets.loaders.files.key_styles import styles_of
from seg_assets.loaders.files.quick_cast import plainly
from seg_assets.schema.dates import day_follows_year
from seg_assets.schema.notation import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    THOUSANDS_PLACES,
    cleaned,
    has_codes,
    respell,
)
from seg_assets.schema.shapes import Shape, shape_of_array
from seg_assets.sources.files.formats.chunk import UNNAMED, Chunk, column_key
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file, shown
from seg_assets.sql.convert import convert, types_setting, unfit
from seg_assets.sql.types import type_name

_FIRST_VALUES = 16
_CURRENCY = "[$€£¥₹₩₽₺₪₫₴₦₱฿]"
_CURRENCY_SIGN = rf"^([-+(]?){_CURRENCY}\pZ*|\pZ*{_CURRENCY}(\)?)$"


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
class Caster:
    columns: Mapping[str, Column]
    """By key."""
    options: ReadOptions
    keys: frozenset[str] = frozenset()
    """The columns of the primary key whose types come from their values."""
    commas: bool = False
    """Some file of the table has decimal commas, so no point is taken on trust."""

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
        advice = f"Correct the file, or set `null_values` or {types_setting(name, 'text')}."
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
        if chunk.spelling.is_typed(name):
            if not (known or column.declared or _holds(column, array)):
                raise MisfitError
            return self._exactly(file, array, column, chunk, None)
        if kind == pa.string():
            undecided = column.shape.is_open and not known and array.null_count < len(array)
            if undecided and (column.shape.kind == "empty" or _has_value(array)):
                raise MisfitError
            return array
        ways = [w for w in ways_for(name, chunk, self.options) if _suits(w, kind)]
        way = way if way in ways else ways[0] if len(ways) == 1 else None
        as_written = way != "," and not day_follows_year(way or "")
        if reading.whole:
            if way and as_written and (typed := plainly(array, kind)) is not None:
                return typed
            return self._exactly(file, cleaned(array), column, chunk, way)

        commas = chunk.spelling.semicolons or "," in reading.ways.values()
        places = THOUSANDS_PLACES if pa.types.is_floating(kind) else getattr(kind, "scale", 0)
        doubtful = (commas and places >= THOUSANDS_PLACES) or (self.commas and places)
        if not ways or (doubtful and way is None) or self._may_be_dates(array, column):
            raise MisfitError
        if name in chunk.spelling.labels:
            raise MisfitError
        values = array
        if not as_written or (typed := plainly(array, kind)) is None:
            values = cleaned(array)
            plain = respell(values, way) if way else values
            if plain is None or (typed := plainly(plain, kind)) is None:
                raise MisfitError
            if pa.types.is_integer(kind) and not column.shape.codes and has_codes(values):
                raise MisfitError
        if key in self.keys and values.null_count < len(values):
            styles = column.shape.styles
            if styles is None or not styles <= styles_of(values, way or ways[0]):
                raise MisfitError
        return typed

    def _may_be_dates(self, text: pa.Array, column: Column) -> bool:
        """Under a format such as YYYYMMDD, what passes for integers is read as dates."""
        way = self.options.date_format
        if not (way and way.replace("%", "").isalpha()) or column.declared:
            return False
        first = text.drop_null()[:_FIRST_VALUES] if _is_number(column.type) else ()
        return len(first) > 0 and respell(cleaned(first), way) is not None

    def _exactly(
        self, file: str, array: pa.Array, column: Column, chunk: Chunk, way: str | None
    ) -> pa.Array:
        field = pa.field(column.name, column.type)

        def typed(values: pa.Array, way: str | None) -> pa.Array:
            if chunk.spelling.is_typed(column.name) or column.type == pa.binary():
                return convert(values, field)
            plain = respell(values, way) if way else None
            if plain is None and _is_number(column.type):
                plain = _declared_numbers(values, field, [way] if way else DECIMAL_MARKS)
            return convert(values if plain is None else plain, field)

        def first_unfit(way: str | None) -> int:
            start, stop = 0, len(array)
            while stop - start > 1:
                middle = (start + stop) // 2
                try:
                    typed(array[start:middle], way)
                    start = middle
                except UnfitValueError:
                    stop = middle
            return start

        try:
            return typed(array, way)
        except UnfitValueError:
            undecided = way is None and pa.types.is_temporal(field.type)
            start = max(map(first_unfit, DATE_ORDERS)) if undecided else first_unfit(way)
            value = shown(array[start].as_py())
            problem = f"{column.name} holds {value}, which is not an exact {type_name(field.type)}"
            notation = "date_format" if pa.types.is_temporal(field.type) else "decimal"
            advice = f"Correct the file, or set `null_values`, `{notation}` or other `types`."
            raise bad_file(file, int(chunk.lines[start]), f"{problem}. {advice}") from None


def _holds(column: Column, typed: pa.Array) -> bool:
    if typed.type == column.type and not column.shape.is_open:
        return True
    return column.shape | shape_of_array(typed) == column.shape


def _declared_numbers(values: pa.Array, field: pa.Field, marks: Iterable[str]) -> pa.Array:
    """Only `types` makes numbers of 007 and $5. Even so, no decimal mark is guessed."""
    bare = pc.replace_substring_regex(values, _CURRENCY_SIGN, r"\1\2")
    bare = pc.replace_substring_regex(bare, r"^(?:\+|(-))?0*(\d)", r"\1\2")
    readings = [plain for mark in marks if (plain := respell(bare, mark)) is not None]
    if not readings or not readings[0].equals(readings[-1]):
        raise unfit(field, values.drop_null()[0].as_py())
    return readings[0]


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind)
    )


def _has_value(text: pa.Array) -> bool:
    return bool(cleaned(text).null_count < len(text))


def _suits(way: str, kind: pa.DataType) -> bool:
    return (way in DECIMAL_MARKS) != bool(pa.types.is_temporal(kind))
