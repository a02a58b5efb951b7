"""Give a chunk the table's columns and types, or find that the types are too narrow for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.core.errors import UnfitValueError
from seg_assets.core.quoting import shown
from seg_assets.loaders.files.evidence import notations_for
from seg_assets.loaders.files.interpretation import Interpretation
from seg_assets.loaders.files.key_styles import styles_of
from seg_assets.loaders.files.quick_cast import quick_cast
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
from seg_assets.sources.files.options import ReadOptions, bad_file
from seg_assets.sql.convert import convert, unfit
from seg_assets.sql.types import type_name

_FIRST_VALUES = 16
_CURRENCY = "[$€£¥₹₩₽₺₪₫₴₦₱฿]"
_CURRENCY_SIGN = rf"^([-+(]?){_CURRENCY}\pZ*|\pZ*{_CURRENCY}(\)?)$"


class MisfitError(Exception):
    """A file has to be examined whole before its rows can be typed."""


@dataclass(frozen=True)
class OutputColumn:
    """A column of the table, whose type is the declared one or else that of its shape."""

    name: str
    shape: Shape
    declared: pa.DataType | None = None

    @cached_property
    def type(self) -> pa.DataType:
        return self.declared or self.shape.type


@dataclass(frozen=True)
class Caster:
    """Gives the chunks of a table's files its columns and types."""

    columns: Mapping[str, OutputColumn]
    """By `column_key`."""
    options: ReadOptions
    key_columns: frozenset[str] = frozenset()
    """The columns of the primary key whose types come from their values."""
    has_commas: bool = False
    """Some file of the table has decimal commas, so no point is taken on trust."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns.values()])

    def typed(self, file: str, chunk: Chunk, interpretation: Interpretation) -> list[pa.Array]:
        """An array for each of the table's columns. Raises `MisfitError` if a type is in doubt."""
        arrays = {}
        for name, values in zip(chunk.table.column_names, chunk.table.columns, strict=True):
            key = column_key(name)
            if key in self.columns:
                array = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
                arrays[key] = self._cast_column(file, name, array, chunk, interpretation)
            elif not (name.startswith(UNNAMED) and values.null_count == len(values)):
                raise MisfitError
        if not interpretation.is_complete and chunk.table.num_columns and not arrays:
            raise MisfitError
        rows = len(chunk.table)
        return [
            arrays[key] if key in arrays else pa.nulls(rows, column.type)
            for key, column in self.columns.items()
        ]

    def _cast_column(
        self, file: str, name: str, array: pa.Array, chunk: Chunk, interpretation: Interpretation
    ) -> pa.Array:
        key = column_key(name)
        column, notation = self.columns[key], interpretation.notations.get(key)
        data_type = column.type
        is_final = interpretation.is_complete or column.declared == pa.string()
        if chunk.spelling.is_typed(name):
            if not (is_final or column.declared or _holds(column, array)):
                raise MisfitError
            return self._cast_or_refuse(file, array, column, chunk, None)
        if data_type == pa.string():
            undecided = column.shape.is_open and not is_final and array.null_count < len(array)
            if undecided and (column.shape.kind == "empty" or _has_value(array)):
                raise MisfitError
            return array
        notations = [n for n in notations_for(name, chunk, self.options) if _suits(n, data_type)]
        if notation not in notations:
            notation = notations[0] if len(notations) == 1 else None
        as_written = notation != "," and not day_follows_year(notation or "")
        if interpretation.is_complete:
            if notation and as_written and (typed := quick_cast(array, data_type)) is not None:
                return typed
            return self._cast_or_refuse(file, cleaned(array), column, chunk, notation)

        # The types are a guess so far, so any value that might change them is a misfit.
        commas = chunk.spelling.semicolons or "," in interpretation.notations.values()
        places = (
            THOUSANDS_PLACES if pa.types.is_floating(data_type) else getattr(data_type, "scale", 0)
        )
        doubtful = (commas and places >= THOUSANDS_PLACES) or (self.has_commas and places)
        if not notations or (doubtful and notation is None) or self._may_be_dates(array, column):
            raise MisfitError
        if name in chunk.spelling.labels:
            raise MisfitError
        values = array
        if not as_written or (typed := quick_cast(array, data_type)) is None:
            values = cleaned(array)
            plain = respell(values, notation) if notation else values
            if plain is None or (typed := quick_cast(plain, data_type)) is None:
                raise MisfitError
            if pa.types.is_integer(data_type) and not column.shape.codes and has_codes(values):
                raise MisfitError
        if key in self.key_columns and values.null_count < len(values):
            styles = column.shape.styles
            if styles is None or not styles <= styles_of(values, notation or notations[0]):
                raise MisfitError
        return typed

    def _may_be_dates(self, text: pa.Array, column: OutputColumn) -> bool:
        """Under a format such as YYYYMMDD, what passes for integers is read as dates."""
        notation = self.options.date_format
        if not (notation and notation.replace("%", "").isalpha()) or column.declared:
            return False
        first = text.drop_null()[:_FIRST_VALUES] if _is_number(column.type) else ()
        return len(first) > 0 and respell(cleaned(first), notation) is not None

    def _cast_or_refuse(
        self, file: str, array: pa.Array, column: OutputColumn, chunk: Chunk, notation: str | None
    ) -> pa.Array:
        """Cast to a type that is final, or raise an error that names the first unfit value."""
        field = pa.field(column.name, column.type)

        def typed(values: pa.Array, notation: str | None) -> pa.Array:
            if chunk.spelling.is_typed(column.name) or column.type == pa.binary():
                return convert(values, field)
            plain = respell(values, notation) if notation else None
            if plain is None and _is_number(column.type):
                plain = _declared_numbers(values, field, [notation] if notation else DECIMAL_MARKS)
            return convert(values if plain is None else plain, field)

        def first_unfit(notation: str | None) -> int:
            start, stop = 0, len(array)
            while stop - start > 1:
                middle = (start + stop) // 2
                try:
                    typed(array[start:middle], notation)
                    start = middle
                except UnfitValueError:
                    stop = middle
            return start

        try:
            return typed(array, notation)
        except UnfitValueError:
            undecided = notation is None and pa.types.is_temporal(field.type)
            start = max(map(first_unfit, DATE_ORDERS)) if undecided else first_unfit(notation)
            value = shown(array[start].as_py())
            problem = f"{column.name} holds {value}, which is not an exact {type_name(field.type)}"
            setting = "date_format" if pa.types.is_temporal(field.type) else "decimal"
            advice = f"Correct the file, or set `null_values`, `{setting}` or other `types`."
            raise bad_file(file, int(chunk.lines[start]), f"{problem}. {advice}") from None


def _holds(column: OutputColumn, typed: pa.Array) -> bool:
    if typed.type == column.type and not column.shape.is_open:
        return True
    return column.shape | shape_of_array(typed) == column.shape


def _declared_numbers(values: pa.Array, field: pa.Field, marks: Iterable[str]) -> pa.Array:
    """Respell 007 and $5, which only `types` makes numbers. No decimal mark is guessed."""
    bare = pc.replace_substring_regex(values, _CURRENCY_SIGN, r"\1\2")
    bare = pc.replace_substring_regex(bare, r"^(?:\+|(-))?0*(\d)", r"\1\2")
    candidates = [plain for mark in marks if (plain := respell(bare, mark)) is not None]
    if not candidates or not candidates[0].equals(candidates[-1]):
        raise unfit(field, values.drop_null()[0].as_py())
    return candidates[0]


def _is_number(data_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(data_type)
        or pa.types.is_decimal(data_type)
        or pa.types.is_floating(data_type)
    )


def _has_value(text: pa.Array) -> bool:
    return bool(cleaned(text).null_count < len(text))


def _suits(notation: str, data_type: pa.DataType) -> bool:
    return (notation in DECIMAL_MARKS) != bool(pa.types.is_temporal(data_type))
