"""The columns of a topic's table. A type widens, but never to text: a read cannot be repeated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from seg_assets.lake.records import Columns, DataFile
from seg_assets.schema.evolve import EvolvingSchema
from seg_assets.schema.shapes import EMPTY, MARKS, TEXT, Shape
from seg_assets.schema.stored_shapes import stored_shapes
from seg_assets.sql.convert import DIGITS_OF_A_DOUBLE
from seg_assets.sql.types import INSTANT

OWN = pa.schema(
    {
        "_partition": pa.int32(),
        "_offset": pa.int64(),
        "_timestamp": INSTANT,
        "_key": pa.string(),
        "_key_bytes": pa.binary(),
        "_tombstone": pa.bool_(),
        "_error": pa.string(),
        "_raw": pa.binary(),
    }
)


@dataclass(frozen=True)
class Fields:
    declared: Mapping[str, pa.Field]
    found: Mapping[str, tuple[str, Shape]] = field(default_factory=dict)
    """Both are by the name in lower case."""

    @cached_property
    def schema(self) -> pa.Schema:
        widening = EvolvingSchema({own.name: own.type for own in self.declared.values()}, OWN)
        widening.admit(self.found.values(), spelled=True)
        return widening.schema

    def shape(self, name: str) -> Shape:
        return self.found.get(name.lower(), (name, EMPTY))[1]

    def widened(self, needs: Mapping[str, Shape]) -> Self:
        found = dict(self.found)
        for name, need in needs.items():
            name, before = found.get(name.lower(), (name, EMPTY))
            shape = before | need
            if shape.whole + shape.scale > DIGITS_OF_A_DOUBLE and shape.type != pa.float64():
                shape = replace(shape, doubles=False)  # a later run could not tell either
            found[name.lower()] = name, shape
        return self if found == self.found else replace(self, found=found)

    def holding(self, columns: Columns, data_files: Sequence[DataFile]) -> Self:
        return self.widened(_needs(columns, data_files))

    def joined(self, data_file: DataFile) -> Self | None:
        """With room for rows that were typed elsewhere, or None if a column would become text."""
        needs = _needs(data_file.columns, [data_file])
        for name, need in needs.items():
            pair = self.shape(name), need
            typed = any(not (shape.is_open or shape.is_text) for shape in pair)
            if typed and (pair[0] | need).is_text and name.lower() not in self.declared:
                return None
        return self.widened(needs)


def _needs(columns: Columns, data_files: Sequence[DataFile]) -> dict[str, Shape]:
    shapes = stored_shapes(tuple(own for own in columns if own[0] not in OWN.names), data_files)
    return {name: TEXT if shape == MARKS else shape for name, shape in shapes.items()}


def unparsed(data_file: DataFile) -> int:
    """How many of its rows have an `_error`."""
    return data_file.rows - data_file.profile.get("_error", (data_file.rows,))[0]
