"""Slices say which rows a segment holds. Modes make them and sources read them.

Bounds and values are exact Python values in the key's own terms: naive datetimes for a
timestamp key, UTC ones for an instant key, tuples for a key of several columns.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TypeAlias

from seg_assets.core.stored import stored_as

Value: TypeAlias = bool | int | float | Decimal | str | bytes | date | tuple["Value", ...]


@stored_as("Whole")
@dataclass(frozen=True, slots=True)
class Whole:
    """Every row."""


@stored_as("KeyRange", "start stop closed")
@dataclass(frozen=True, slots=True)
class KeyRange:
    """Keys from `start` up to `stop`, which counts only if `closed`. None is an open end."""

    start: Value | None = None
    stop: Value | None = None
    closed: bool = False


@stored_as("ValueSet", "values")
@dataclass(frozen=True, slots=True)
class ValueSet:
    """Keys equal to one of the values. None stands for NULL."""

    values: tuple[Value | None, ...]


@stored_as("Filter", "sql")
@dataclass(frozen=True, slots=True)
class Filter:
    """Rows that match the user's SQL condition."""

    sql: str


@stored_as("RowRange", "start stop")
@dataclass(frozen=True, slots=True)
class RowRange:
    """Rows by their position in one scan, for a source that has no key."""

    start: int
    stop: int


@stored_as("Recent", "since before")
@dataclass(frozen=True, slots=True)
class Recent:
    """Rows at positions `before` this one, written by transaction `since` or a later one.

    They are in no range of positions.
    """

    since: int
    before: int


@stored_as("Rest")
@dataclass(frozen=True, slots=True)
class Rest:
    """Rows that no slice before this one matches."""


Slice = Whole | KeyRange | ValueSet | Filter | RowRange | Recent | Rest

NULL_KEY = ValueSet((None,))
