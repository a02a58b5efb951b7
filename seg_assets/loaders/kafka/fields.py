"""The columns of a topic's table: one for each field of its messages, and those that we add."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from seg_assets.lake.records import Columns, DataFile
from seg_assets.schema.evolve import TableColumns, TypeConflictError, stored_needs
from seg_assets.schema.shapes import Shape
from seg_assets.sql.convert import DIGITS_OF_A_DOUBLE
from seg_assets.sql.types import INSTANT

ADDED_COLUMNS = pa.schema(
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
class Fields(TableColumns):
    """A topic's columns. No typed one becomes text, since a read may not be repeatable."""

    added: pa.Schema = field(default_factory=lambda: ADDED_COLUMNS)

    def with_published(self, columns: Columns, data_files: Sequence[DataFile]) -> Self:
        """These columns with room for the table's published rows."""
        return self.widened(stored_needs(columns, data_files, self.added))

    def with_data_file(self, data_file: DataFile) -> Self | None:
        """These columns with room for rows that another reader typed. None if the types clash."""
        needs = stored_needs(data_file.columns, [data_file], self.added)
        try:
            return self.admitting(needs, spelled=False)
        except TypeConflictError:
            return None

    def _joined(self, before: Shape, need: Shape) -> Shape:
        shape = super()._joined(before, need)
        if shape.whole + shape.scale > DIGITS_OF_A_DOUBLE and shape.type != pa.float64():
            # A later run could not tell from the lake that a double holds these numbers.
            return replace(shape, doubles=False)
        return shape


def unparsed_rows(data_file: DataFile) -> int:
    """How many rows of a data file have an `_error`."""
    return data_file.rows - data_file.profile.get("_error", (data_file.rows,))[0]
