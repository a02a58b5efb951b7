"""Answer a mode's questions about a feed's split key, from the table's settings alone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NoReturn

from seg_assets.config.table import Table
from seg_assets.core.errors import ConfigError
from seg_assets.core.plan import Cut, Key, KeyKind
from seg_assets.core.slices import KeyRange, Slice, Value
from seg_assets.modes.attributes import DwhAttributes
from seg_assets.modes.base import Context
from seg_assets.modes.bounds import Parameter, Query
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.ranges import Range
from seg_assets.modes.value_list import PredefinedSet
from seg_assets.sql.dialect import PLAIN
from seg_assets.sql.predicates import Predicates
from seg_assets.sql.types import kind_of, parse_types

_BOUND_PATTERNS: dict[KeyKind, str] = {
    "integer": r"-?\d+",
    "decimal": r"-?\d*\.?\d+",
    "date": r"\d{4}-\d\d-\d\d|now(?!.*h$).*",
}


@dataclass(frozen=True)
class KeysFromSettings:
    """Stands in for a database's view when a mode cuts a feed, and refuses what needs a query."""

    table: Table
    context: Context
    count_rows: Callable[[], int] | None = None
    """Counts the rows of the file that `lines` cuts."""

    def key(self, column: str, *, ordered: bool = False) -> Key:
        declared = {name.lower(): kind for name, kind in parse_types(self.table.types).items()}
        declared_type = declared.get(column.lower())
        return Key(column, (column,), kind_of(declared_type) if declared_type else self._kind())

    def filter(self, cut: Cut, index: int) -> str | None:
        if cut.key and not cut.key.name:
            return None
        return Predicates(PLAIN, cut.key).condition(cut.slices, [index])

    def range_columns(self) -> list[str]:
        return []

    def sort_key(self, *, unique: bool) -> None:
        return None

    def pages(self) -> None:
        return None

    def check_filter(self, condition: str) -> None:
        pass

    def count(self, key: Key | None, within: Slice) -> int:
        if self.count_rows and key is None:
            return self.count_rows()
        _refuse("the number of rows", ", or set a number of `partitions`" if key else " or `path`")

    def extremes(self, key: Key, within: KeyRange) -> NoReturn:
        _refuse("the least and greatest key", ", or set both `lower` and `upper`")

    def every_nth(self, key: Key, within: KeyRange, n: int) -> NoReturn:
        _refuse("the keys")

    def scalar(self, query: str, key: Key) -> NoReturn:
        _refuse("a query's result")

    def distinct(self, table: str, column: str, key: Key, limit: int) -> NoReturn:
        _refuse(f"the values of {table}", ", or name a file or another table of the project")

    def time_filter(self) -> NoReturn:
        _refuse("a `where`", ", or use `range`")

    def _kind(self) -> KeyKind:
        """The split key's kind, as the mode's values or bounds suggest it."""
        match mode := self.table.segmentation:
            case WorkflowDates():
                return "instant" if mode.granularity == "hour" else "date"
            case PredefinedSet():
                return _kind_of_values(mode.values)
            case DwhAttributes():
                values = self.context.project_values(mode.object, mode.attribute)
                return _kind_of_values(values or ())
            case Range():
                bounds = [
                    self.context.parameters.get(b.parameter) if isinstance(b, Parameter) else b
                    for b in (mode.lower, mode.upper)
                ]
                texts = [str(b) for b in bounds if not isinstance(b, Query | None)]
                fits = (
                    kind
                    for kind, pattern in _BOUND_PATTERNS.items()
                    if all(re.fullmatch(pattern, text) for text in texts)
                )
                return next(fits, "timestamp")
        return "text"


def _kind_of_values(values: Sequence[Value | None]) -> KeyKind:
    types = {type(value) for value in values if value is not None}
    kinds: dict[type, KeyKind] = {
        int: "integer",
        Decimal: "decimal",
        float: "float",
        bool: "boolean",
        date: "date",
        datetime: "instant" if any(getattr(v, "tzinfo", None) for v in values) else "timestamp",
    }
    return kinds.get(types.pop(), "text") if len(types) == 1 else "text"


def _refuse(what: str, or_else: str = "") -> NoReturn:
    raise ConfigError(
        f"this mode needs {what}, which it cannot get from a function. Give the source a "
        f"`connection` and a `table`{or_else}.",
        "segmentation",
    )
