"""Write slices as SQL: a condition that selects their rows, and a label that tells them apart.

The source decides order and equality, so every comparison is made in its SQL. A row's label is
the index of the first slice that matches it, found in a number of steps that grows with the
logarithm of the number of slices.
"""

import re
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import assert_never

from seg_assets.core.plan import ROWS_PER_PAGE, TIME_KINDS, Key
from seg_assets.core.slices import (
    Filter,
    KeyRange,
    Recent,
    Rest,
    RowRange,
    Slice,
    Value,
    ValueSet,
    Whole,
)
from seg_assets.sql.dialect import Dialect, MySQLDialect, SQLiteDialect

ALWAYS, NEVER = "1 = 1", "1 = 0"
UNWANTED = -1
_BRANCHES = 4  # keeps 100,000 slices within the ten levels of CASE that engines allow
_MAX_FLAT_BRANCHES = 40  # an engine builds a table for each list of values, which takes memory
_MAX_RANGES = 8
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}|-?(0|[1-9][0-9]{0,7})\.[0-9]{0,6}[1-9]")

_IndexedSlice = tuple[int, Slice]


def all_of(*conditions: str) -> str:
    return " AND ".join(c for c in conditions if c != ALWAYS) or ALWAYS


def any_of(conditions: Sequence[str]) -> str:
    if ALWAYS in conditions:
        return ALWAYS
    return _balanced(conditions, "OR") if conditions else NEVER


def sum_of(terms: Sequence[str]) -> str:
    return _balanced(terms, "+")


def _balanced(terms: Sequence[str], operator: str) -> str:
    """Join terms as a balanced tree, because SQLite limits an expression's depth."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({_balanced(terms[:half], operator)} {operator} {_balanced(terms[half:], operator)})"


def enclosed(sql: str) -> str:
    """A user's SQL in parentheses. A line break ends any comment before the closing one."""
    return f"({sql}\n)" if "--" in sql or "#" in sql else f"({sql})"


def flag(condition: str) -> str:
    """SQL that is 1 where the condition holds, and else 0."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


@dataclass(frozen=True)
class Predicates:
    """Writes the conditions and labels of slices, for one split key in one dialect."""

    dialect: Dialect
    key: Key | None

    def union(self, slices: Sequence[Slice]) -> str:
        """The condition for rows in any of these slices, even if an earlier one has them."""
        terms: list[str] = []
        values: list[Value | None] = []
        for piece in slices:
            match piece:
                case Whole() | Rest() | RowRange() | Recent():
                    return ALWAYS
                case Filter(sql):
                    terms.append(enclosed(sql))
                case ValueSet():
                    values += piece.values
                case KeyRange():
                    pass
                case _:
                    assert_never(piece)
        terms += [self._range(joined) for joined in _joined_ranges(slices)]
        return any_of(terms + self._values(values))

    def condition(
        self, slices: Sequence[Slice], wanted: Collection[int], *, rough: bool = False
    ) -> str:
        """The condition for the rows of the wanted slices.

        If `rough`, it may also match rows whose label is UNWANTED.
        """
        chosen = [slices[index] for index in sorted(wanted)]
        ranges = _joined_ranges(chosen)
        exact = len(wanted) == len(slices) or not self._may_overlap(slices, chosen)
        if len(ranges) > _MAX_RANGES:
            hull = replace(ranges[-1], start=ranges[0].start)
            chosen, exact = [hull, *(s for s in chosen if not isinstance(s, KeyRange))], False
        union = self.union(chosen)
        if exact or rough:
            return union
        return all_of(union, f"{self.label(slices, wanted)} <> {UNWANTED}")

    def label(self, slices: Sequence[Slice], wanted: Collection[int]) -> str:
        """SQL for the index of a row's slice, or UNWANTED if that is not in `wanted`.

        The row has to match some slice.
        """
        items = list(enumerate(slices))
        if ranges := [index for index in wanted if isinstance(slices[index], KeyRange)]:
            # Ranges are told apart by their upper ends alone, so NULL keys have to go first.
            others = [item for item in items if not isinstance(item[1], KeyRange)]
            span = items[min(ranges) : max(ranges) + 1]
            if others and any(index in wanted for index, _ in others):
                first, last = (
                    self._case_tree(others, set(wanted)),
                    self._case_tree(span, set(wanted)),
                )
                return (
                    f"CASE WHEN {self.union([s for _, s in others])} THEN {first} ELSE {last} END"
                )
            items = span
        return self._case_tree(items, set(wanted))

    def _case_tree(self, items: list[_IndexedSlice], wanted: set[int]) -> str:
        if wanted.isdisjoint(index for index, _ in items):
            return str(UNWANTED)
        if len(items) == 1:
            return str(items[0][0])
        flat = len(items) <= _MAX_FLAT_BRANCHES and isinstance(items[0][1], ValueSet)
        step = 1 if flat else -(-len(items) // _BRANCHES)
        *groups, last = (items[at : at + step] for at in range(0, len(items), step))
        whens = " ".join(
            f"WHEN {self._group_condition(g)} THEN {self._case_tree(g, wanted)}" for g in groups
        )
        return f"CASE {whens} ELSE {self._case_tree(last, wanted)} END"

    def _group_condition(self, group: list[_IndexedSlice]) -> str:
        last = group[-1][1]
        if isinstance(last, KeyRange) and last.stop is not None:
            return self._compare("<=" if last.closed else "<", last.stop)
        return self.union([piece for _, piece in group])

    def _may_overlap(self, slices: Sequence[Slice], chosen: Sequence[Slice]) -> bool:
        """Whether a row of the chosen slices could belong to an earlier slice.

        Filters that overlap are refused. Value sets can overlap: 'a' and 'A', or 1 and '01'.
        """
        several = sum(isinstance(piece, ValueSet) for piece in slices) > 1
        return any(isinstance(s, Rest) or (several and isinstance(s, ValueSet)) for s in chosen)

    def _range(self, piece: KeyRange) -> str:
        key = self._key
        terms = []
        if piece.start is not None:
            terms.append(self._compare(">=", piece.start))
        if piece.stop is not None:
            terms.append(self._compare("<=" if piece.closed else "<", piece.stop))
        if not terms and key.kind not in ("position", "composite"):
            terms.append(f"{key.sql[0]} IS NOT NULL")
        if null_literals := self._null_literals():
            terms.append(f"{key.sql[0]} NOT IN ({null_literals})")
        return all_of(*terms)

    def _values(self, values: list[Value | None]) -> list[str]:
        if not values:
            return []
        key = self._key
        present = [value for value in dict.fromkeys(values) if value is not None]
        terms = []
        if self._is_iso_text:
            terms = [self._range(KeyRange(value, value, closed=True)) for value in present]
        elif present:
            if isinstance(self.dialect, SQLiteDialect) and key.kind == "text":
                # A column with no type tells 1 from '1', and both are loaded as that text.
                present += [Decimal(str(v)) for v in present if _PLAIN_NUMBER.fullmatch(str(v))]
            step = self.dialect.max_in_items or len(present)
            for at in range(0, len(present), step):
                listed = ", ".join(map(self._literal, present[at : at + step]))
                terms.append(f"{self.ordered} IN ({listed})")
        if None in values:
            # In MySQL, IS NULL also finds the zero dates of a NOT NULL column.
            zero_dates = isinstance(self.dialect, MySQLDialect) and key.kind in TIME_KINDS
            terms.append(f"{key.sql[0]} {'<=>' if zero_dates else 'IS'} NULL")
            if null_literals := self._null_literals():
                terms.append(f"{key.sql[0]} IN ({null_literals})")
        return terms

    def _compare(self, operator: str, bound: Value) -> str:
        key = self._key
        if isinstance(bound, tuple):
            return self._compare_columns(key.sql, operator, bound)
        if isinstance(bound, date) and self._is_iso_text:
            if operator == "<=":  # a longer spelling of the same moment sorts after the bound
                step = timedelta(microseconds=1) if isinstance(bound, datetime) else timedelta(1)
                operator, bound = "<", bound + step
            sql = self.dialect.comparable_time(key.sql[0], bound)
            return f"{sql} {operator} {self.dialect.literal(bound)}"
        return f"{self.ordered} {operator} {self._literal(bound)}"

    def _compare_columns(self, sql: Sequence[str], operator: str, bound: Sequence[Value]) -> str:
        # Spelled out, since MySQL uses no index for a row comparison.
        head = self.dialect.literal(bound[0])
        if len(sql) == 1:
            return f"{sql[0]} {operator} {head}"
        tail = self._compare_columns(sql[1:], operator, bound[1:])
        # The first term stands alone, so that an index serves both ends of a range.
        return f"({sql[0]} {operator[0]}= {head} AND ({sql[0]} {operator[0]} {head} OR {tail}))"

    @property
    def ordered(self) -> str:
        """The key as an expression that sorts in the key's order."""
        sql, stored = self._key.sql[0], self._key.stored_as
        if stored is None or stored.sorts:
            return sql
        part = self.dialect.substring
        return self.dialect.concat([f"{part}({sql}, {at + 1}, {n})" for at, n in stored.places])

    def _literal(self, value: Value) -> str:
        key, stored = self._key, self._key.stored_as
        if key.kind == "position" and isinstance(value, int):
            return f"'({value // ROWS_PER_PAGE},{value % ROWS_PER_PAGE})'"
        if key.single and isinstance(value, int | Decimal) and abs(Decimal(value)) < 10**38:
            return repr(array("f", [float(value)])[0])
        if stored is None or not isinstance(value, date):
            return self.dialect.literal(value)
        text = (stored if stored.sorts else stored.sortable()).write(value)
        return text if stored.numeric else self.dialect.text(text)

    def _null_literals(self) -> str:
        key = self._key
        numeric = key.stored_as is not None and key.stored_as.numeric
        # NOT IN matches no row once its list has a NULL.
        values = [v for v in key.null_values if v or not self.dialect.empty_is_null]
        return ", ".join(str(int(v)) if numeric else self.dialect.text(v) for v in values)

    @property
    def _is_iso_text(self) -> bool:
        key = self._key
        return (
            isinstance(self.dialect, SQLiteDialect) and key.kind in TIME_KINDS and not key.stored_as
        )

    @property
    def _key(self) -> Key:
        assert self.key is not None, "ranges and values come with a key"
        return self.key


def _joined_ranges(slices: Sequence[Slice]) -> list[KeyRange]:
    """The ranges among these slices, with neighbours joined."""
    ranges: list[KeyRange] = []
    for piece in slices:
        if isinstance(piece, KeyRange):
            if ranges and ranges[-1].stop == piece.start:
                piece = replace(piece, start=ranges.pop().start)
            ranges.append(piece)
    return ranges
