"""The columns of a table whose source has no catalogue: the narrowest that hold all rows so far.

Columns match by name, whatever the letter case. Types only widen, and no value changes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from seg_assets.core.errors import UnfitValueError
from seg_assets.lake.records import Columns, DataFile
from seg_assets.lake.writer import columns_of
from seg_assets.schema.shapes import EMPTY, MARKS, TEXT, Shape, shape_of_nulls
from seg_assets.schema.stored_shapes import stored_shapes
from seg_assets.sql.convert import convert, types_setting
from seg_assets.sql.types import MAX_PRECISION, type_name


class EvolvingSchema:
    def __init__(self, declared: Mapping[str, pa.DataType], own: pa.Schema) -> None:
        """`own` are the columns that we add, which come last."""
        self._declared = {name.lower(): pa.field(name, kind) for name, kind in declared.items()}
        self._own = own
        self._names: dict[str, str] = {}
        self._shapes: dict[str, Shape] = {}
        self._firm: set[str] = set()
        self._schema: pa.Schema | None = None

    def hold(self, columns: Columns, data_files: Sequence[DataFile], *, firm: bool = True) -> None:
        """Make room for rows in the lake. Their spelling is lost, so `firm` ones stay typed."""
        theirs = tuple(column for column in columns if column[0] not in self._own.names)
        for name, stored in stored_shapes(theirs, data_files).items():
            key, shape = name.lower(), TEXT if stored == MARKS else stored
            if not any(_has_values(data_file, name) for data_file in data_files):
                shape = shape_of_nulls(stored.type)
            self._names.setdefault(key, name)
            self._shapes[key] = _joined(self._shapes.get(key, EMPTY), shape)
            if firm and not (shape.is_open or shape.is_text):
                self._firm.add(key)
        self._schema = None

    def admit(self, needs: Iterable[tuple[str, Shape]], *, spelled: bool) -> None:
        """Widen for these columns or, if one of them cannot be held, raise and change nothing."""
        names, shapes = dict(self._names), dict(self._shapes)
        for name, shape in needs:
            if not name.strip() or (key := name.lower()) in self._own.names:
                cause = (
                    f"is named {name}, as the one that we add" if name.strip() else "has no name"
                )
                raise UnfitValueError(f"a column {cause}. Rename it in the source.")
            before = shapes.get(key, EMPTY)
            names.setdefault(key, name)
            shapes[key] = _joined(before, shape)
            typed = [own for own in (before, shape) if not (own.is_open or own.is_text)]
            lossy = key in self._firm if spelled else bool(typed)
            if lossy and shapes[key].is_text and key not in self._declared:
                raise _conflict(name, before, shape)
        if (names, shapes) != (self._names, self._shapes):
            self._names, self._shapes, self._schema = names, shapes, None

    @property
    def schema(self) -> pa.Schema:
        if self._schema is None:
            fields = {key: pa.field(n, self._shapes[key].type) for key, n in self._names.items()}
            for key, field in self._declared.items():
                fields[key] = field.with_name(self._names.get(key, field.name))
            self._schema = pa.schema([*fields.values(), *self._own])
        return self._schema

    @property
    def columns(self) -> Columns:
        return columns_of(self.schema)

    def fits(self, data_file: DataFile) -> bool:
        """Whether it can be published as it is. A column that it lacks is NULL."""
        return not data_file.rows or set(data_file.columns) <= set(self.columns)

    def lost_spelling(self, data_file: DataFile) -> bool:
        """Whether it has typed values in a column that has since turned out to be text."""
        return any(
            kind != "text"
            and (key := name.lower()) not in self._declared
            and self._shapes.get(key, EMPTY).is_text
            and _has_values(data_file, name)
            for name, kind in data_file.columns
        )


def typed(array: pa.Array, field: pa.Field) -> pa.Array:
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


def _joined(before: Shape, shape: Shape) -> Shape:
    return before if shape.is_open and before != EMPTY else before | shape


def _has_values(data_file: DataFile, name: str) -> bool:
    nulls = data_file.profile[name][0] if name in data_file.profile else 0
    return nulls < data_file.rows and (name in data_file.profile or name in dict(data_file.columns))


def _conflict(name: str, before: Shape, shape: Shape) -> UnfitValueError:
    way_out = "double" if before.kind == shape.kind == "number" else "text"
    return UnfitValueError(
        f"column {name} is {type_name(before.type)} in the table, and {type_name(shape.type)} "
        f"here, and no one type holds both exactly. Correct the source, or set "
        f"{types_setting(name, way_out)}."
    )
