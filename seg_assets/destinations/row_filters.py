"""Filters that select some of a target's rows by their values."""

from collections.abc import Callable
from dataclasses import replace

from seg_assets.core.plan import Key
from seg_assets.core.slices import Slice
from seg_assets.sql.dialect import Dialect
from seg_assets.sql.predicates import Predicates, all_of, any_of

Clause = tuple[tuple[Key, tuple[Slice, ...]], ...]
"""Selects the rows in which every one of these keys matches one of its slices."""
RowFilter = tuple[Clause, ...]
"""Selects the rows that any of these clauses does."""

NO_ROWS: RowFilter = ()
ALL_ROWS: RowFilter = ((),)


def condition(row_filter: RowFilter, dialect: Dialect, sql_of: Callable[[Key], str]) -> str:
    """The filter as an SQL condition. `sql_of` gives the expression for a key."""

    def matches(key: Key, slices: tuple[Slice, ...]) -> str:
        return Predicates(dialect, replace(key, sql=(sql_of(key),))).union(slices)

    return any_of(
        [all_of(*(matches(*side) for side in clause)) for clause in dict.fromkeys(row_filter)]
    )
