"""The columns of a history: all that its table has ever had, and the two of the validity.

A column that leaves the table stays in the history. One that changes its type is converted if
every old value can be converted back, and otherwise its old values move to a column of their own.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count

import pyarrow as pa

from seg_assets.core.errors import UnfitValueError
from seg_assets.lake.digest import digest
from seg_assets.lake.records import Columns
from seg_assets.sql.convert import convert
from seg_assets.sql.types import INSTANT, parse_type

VALID_FROM, VALID_TO = "_valid_from", "_valid_to"
VALIDITY: Columns = ((VALID_FROM, "timestamptz"), (VALID_TO, "timestamptz"))


@dataclass(frozen=True)
class ColumnChange:
    """How a history's columns follow those of a new version of its table."""

    columns: Columns
    """The history's new columns."""
    renamed: Mapping[str, str]
    """The new name of each column whose name or type changes, by its old name."""
    warnings: tuple[str, ...]


def reserved_column(columns: Columns) -> str | None:
    """The table's column whose name its history needs for itself, if there is one."""
    return next((name for name, _ in columns if name.lower() in (VALID_FROM, VALID_TO)), None)


def reserved_column_problem(table: str, column: str) -> str:
    """The message for a table that has a reserved column."""
    return (
        f"{table} has a column {column}, and its history needs that name. Give the column another "
        "name in the table's query, or remove `history`."
    )


def value_columns(history: Columns) -> Columns:
    """A history's columns without those of the validity."""
    return tuple(column for column in history if column not in VALIDITY)


def follow_columns(
    history: Columns, table: Columns, converts: Callable[[str, str], bool]
) -> ColumnChange:
    """Fit a history's columns to a table's. `converts` says if a column's values take a type."""
    current = {name.lower(): (name, kind) for name, kind in table}
    taken = {name.lower() for name, _ in (*history, *table)}
    former, renamed, warnings = [], {}, []
    for name, kind in value_columns(history):
        if name.lower() not in current:
            former.append((name, kind))
            continue
        new_name, new_kind = current[name.lower()]
        if kind != new_kind and not converts(name, new_kind):
            renamed[name] = _name_for_old_values(name, kind, taken)
            former.append((renamed[name], kind))
            warnings.append(
                f"column {name} went from {kind} to {new_kind}, which would change some of its "
                f"earlier values. They are in the column {renamed[name]} now."
            )
        elif (name, kind) != (new_name, new_kind):
            renamed[name] = new_name
    columns = (*table, *former, *VALIDITY)
    # A new order alone is not worth a copy of every file.
    columns = history if set(columns) == set(history) else columns
    return ColumnChange(columns, renamed, tuple(warnings))


def converts_exactly(values: pa.Array, kind: str) -> bool:
    """Whether these values are the same after a conversion to this type and back."""
    field = pa.field("value", parse_type(kind))
    types = (values.type, field.type)
    if INSTANT in types and all(map(pa.types.is_temporal, types)):
        return bool(values.null_count == len(values))  # nothing says in which time zone
    try:
        back = convert(convert(values, field), field.with_type(values.type))
    except UnfitValueError:
        return False
    return digest(pa.table({"value": back})) == digest(pa.table({"value": values}))


def holds_old_values_of(name: str, column: tuple[str, str]) -> bool:
    """Whether a column is named like one with the values that `name` had in an earlier type."""
    suffix = re.fullmatch(rf"{re.escape(name)}__([a-z]+)(_[a-z0-9]+)*", column[0])
    # A masked one is text, whatever its name says.
    return suffix is not None and (column[1] == "text" or column[1].startswith(suffix[1]))


def _name_for_old_values(name: str, kind: str, taken: Collection[str]) -> str:
    first = f"{name}__{'_'.join(re.findall('[a-z0-9]+', kind))}"
    candidates = (first if number == 1 else f"{first}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate.lower() not in taken)
