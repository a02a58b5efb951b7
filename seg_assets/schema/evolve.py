"""Widen the columns of a table whose source has no catalogue, so that they hold all rows so far.

Feeds, topics and files all follow this one rule. Columns match by name, a type only widens, and a
typed column does not turn into text once the spelling of its values is lost: 1.50 would become 1.5.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa

from seg_assets.core.errors import UnfitValueError
from seg_assets.lake.records import Columns, DataFile
from seg_assets.lake.writer import columns_of
from seg_assets.schema.shapes import EMPTY, NULL_WORDS, TEXT, Shape, shape_of_nulls
from seg_assets.schema.stored_shapes import stored_shapes
from seg_assets.sql.convert import convert, types_setting
from seg_assets.sql.types import MAX_PRECISION, type_name

Needs = Iterable[tuple[str, Shape]]
"""The columns of some rows: each one's name, and the shape of its values."""


class ColumnShape(NamedTuple):
    """A column's name as it was first spelled, and what its values need of its type."""

    name: str
    shape: Shape


class TypeConflictError(UnfitValueError):
    """New values would turn a typed column into text."""

    column: str = ""


@dataclass(frozen=True)
class TableColumns:
    """The narrowest columns that hold all of a table's rows so far. Each mapping is by `key`."""

    declared: Mapping[str, pa.Field]
    """The columns in the table's `types`, which keep that type whatever their values."""
    key: Callable[[str], str] = str.lower
    """Two names with the same key are one column."""
    added: pa.Schema = field(default_factory=lambda: pa.schema([]))
    """The columns that the loader adds, which come last."""
    inferred: Mapping[str, ColumnShape] = field(default_factory=dict)
    locked: frozenset[str] = frozenset()
    """The typed columns whose values cannot be read again as they were spelled."""

    @cached_property
    def schema(self) -> pa.Schema:
        fields = {key: pa.field(name, shape.type) for key, (name, shape) in self.inferred.items()}
        for key, declared in self.declared.items():
            fields[key] = declared.with_name(fields.get(key, declared).name)
        return pa.schema([*fields.values(), *self.added])

    def shape(self, name: str) -> Shape:
        column = self.inferred.get(self.key(name))
        return column.shape if column else EMPTY

    def locking(self, published: Needs) -> Self:
        """These columns, with a ban on turning those into text that are published with a type."""
        keys = {self.key(name) for name, shape in published if shape.is_typed}
        return replace(self, locked=self.locked | keys.difference(self.declared))

    def widened(self, needs: Needs) -> Self:
        """These columns with room for more rows, even if some have to become text for it."""
        return self._widened(needs, lambda key, before, need: True)

    def admitting(self, needs: Needs, *, spelled: bool) -> Self:
        """These columns with room for more rows. Raises `TypeConflictError` if values would change.

        If the rows are `spelled`, they can be read again as text, so only a locked column stands in
        the way. If not, any column does that is typed on either side.
        """

        def may_be_text(key: str, before: Shape, need: Shape) -> bool:
            if spelled:
                return key not in self.locked
            return key in self.declared or not (before.is_typed or need.is_typed)

        return self._widened(needs, may_be_text)

    def _widened(self, needs: Needs, may_be_text: Callable[[str, Shape, Shape], bool]) -> Self:
        inferred = dict(self.inferred)
        for name, need in needs:
            key = self.key(name)
            first_name, before = inferred.get(key) or (name, EMPTY)
            shape = self._joined(before, need)
            if not may_be_text(key, before, need) and shape.is_text:
                raise _conflict(name, before, need)
            inferred[key] = ColumnShape(first_name, shape)
        return self if inferred == self.inferred else replace(self, inferred=inferred)

    def _joined(self, before: Shape, need: Shape) -> Shape:
        # A column of NULLs keeps the type that it came with until a value needs another.
        return before if need.is_open and before.native is not None else before | need


class EvolvingSchema:
    """A feed's columns during one run, which widen as its segments are read."""

    def __init__(self, declared: Mapping[str, pa.DataType], added: pa.Schema) -> None:
        fields = {name.lower(): pa.field(name, data_type) for name, data_type in declared.items()}
        self._columns = TableColumns(fields, added=added)

    def hold(self, columns: Columns, data_files: Sequence[DataFile], *, firm: bool = True) -> None:
        """Make room for rows in the lake. If they are `firm`, their typed columns are locked."""
        needs = [
            (name, shape)
            if any(_has_values(data_file, name) for data_file in data_files)
            else (name, shape_of_nulls(shape.type))
            for name, shape in stored_needs(columns, data_files, self._columns.added)
        ]
        self._columns = self._columns.widened(needs).locking(needs if firm else ())

    def admit(self, needs: Needs, *, spelled: bool) -> None:
        """Make room for new rows or, if a column cannot take them, raise and change nothing."""
        needs = list(needs)
        for name, _ in needs:
            if not name.strip():
                raise UnfitValueError("a column has no name. Rename it in the source.")
            if name.lower() in self._columns.added.names:
                raise UnfitValueError(
                    f"a column is named {name}, as the one that we add. Rename it in the source."
                )
        self._columns = self._columns.admitting(needs, spelled=spelled)

    @property
    def schema(self) -> pa.Schema:
        return self._columns.schema

    @property
    def columns(self) -> Columns:
        return columns_of(self.schema)

    def fits(self, data_file: DataFile) -> bool:
        return fits_columns(data_file, self.columns)

    def lost_spelling(self, data_file: DataFile) -> bool:
        """Whether a data file has typed values in a column that has since become text."""
        return any(
            stored_type != "text"
            and name.lower() not in self._columns.declared
            and self._columns.shape(name).is_text
            and _has_values(data_file, name)
            for name, stored_type in data_file.columns
        )


def stored_needs(
    columns: Columns, data_files: Sequence[DataFile], added: pa.Schema
) -> list[tuple[str, Shape]]:
    """What rows in the lake need, for a source in which a word such as NA is text, not NULL."""
    from_source = tuple(column for column in columns if column[0] not in added.names)
    shapes = stored_shapes(from_source, data_files)
    return [(name, TEXT if shape == NULL_WORDS else shape) for name, shape in shapes.items()]


def fits_columns(data_file: DataFile, columns: Columns) -> bool:
    """Whether a data file can be published as it is. A column that it lacks is NULL."""
    return not data_file.rows or set(data_file.columns) <= set(columns)


def typed(array: pa.Array, field: pa.Field) -> pa.Array:
    """An array in the field's type. Raises `UnfitValueError` if that would change a value."""
    try:
        return convert(array, field)
    except UnfitValueError:
        if array.type == pa.string() and pa.types.is_integer(field.type):
            with suppress(UnfitValueError):  # 1e3 and 1.0 are whole numbers too
                whole = field.with_type(pa.decimal128(MAX_PRECISION, 0))
                return convert(convert(array, whole), field)
        raise


def conformed(
    table: pa.Table,
    schema: pa.Schema,
    key: Callable[[str], str] = str.lower,
    cast: Callable[[pa.Array, pa.Field], pa.Array] = typed,
) -> pa.Table:
    """The table in this schema. Columns match if their names have one `key`; others are NULL."""
    columns = dict(zip(map(key, table.column_names), table.columns, strict=True))
    arrays = [
        cast(columns[key(field.name)].combine_chunks(), field)
        if key(field.name) in columns
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _has_values(data_file: DataFile, name: str) -> bool:
    nulls = data_file.profile[name][0] if name in data_file.profile else 0
    return nulls < data_file.rows and (name in data_file.profile or name in dict(data_file.columns))


def _conflict(name: str, before: Shape, need: Shape) -> TypeConflictError:
    way_out = "double" if before.kind == need.kind == "number" else "text"
    error = TypeConflictError(
        f"column {name} is {type_name(before.type)} in the table, and {type_name(need.type)} "
        f"here, and no one type holds both exactly. Correct the source, or set "
        f"{types_setting(name, way_out)}."
    )
    error.column = name
    return error
