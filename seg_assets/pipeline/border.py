"""The published column that a table's windows or its perimeter are on."""

from seg_assets.core.plan import TIME_KINDS, Key
from seg_assets.core.slices import Slice, ValueSet
from seg_assets.lake.records import Border, Columns
from seg_assets.sql.types import kind_of, parse_type


def border_on(
    key: Key, columns: Columns, zone: str, perimeter: Slice | None = None
) -> Border | None:
    """The border, if the table has a column that can be compared with the split key's bounds."""
    for name, declared in columns:
        kind = key.kind if key.stored_as else kind_of(parse_type(declared))
        finer = key.kind == "date" and kind in TIME_KINDS and not isinstance(perimeter, ValueSet)
        if name.lower() == key.name.lower() and (kind == key.kind or finer):
            return Border(
                Key(name, (), kind, False, key.stored_as, key.null_values), zone, perimeter
            )
    return None
