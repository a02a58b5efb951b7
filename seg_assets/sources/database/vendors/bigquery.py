"""BigQuery: tables are read as of one time. Scans are billed, so none is made to learn a type."""

import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.core.errors import RejectedError
from seg_assets.core.protocols import View
from seg_assets.sources.database.generic.link import GenericLink
from seg_assets.sources.database.session import SqlColumn, TableFacts
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sources.database.vendors.base import VendorSession, decimal
from seg_assets.sql.types import INSTANT, TIMESTAMP
from seg_assets.sql.vendors import VENDORS

_TYPES = {
    **dict.fromkeys(("BOOLEAN", "BOOL"), pa.bool_()),
    **dict.fromkeys(("INTEGER", "INT64"), pa.int64()),
    **dict.fromkeys(("FLOAT", "FLOAT64"), pa.float64()),
    "NUMERIC": pa.decimal128(38, 9),
    "DATE": pa.date32(),
    "DATETIME": TIMESTAMP,
    "TIMESTAMP": INSTANT,
    "BYTES": pa.binary(),
}
_AS_TEXT = {
    **dict.fromkeys(("JSON", "RECORD", "STRUCT"), "IF({} IS NULL, NULL, TO_JSON_STRING({}))"),
    "INTERVAL": "CAST({} AS STRING)",
}
_WITH_HISTORY = ("BASE TABLE", "CLONE")


@dataclass(frozen=True, kw_only=True)
class BigQueryLink(GenericLink):
    """A link that escapes `%`, which BigQuery's driver takes for a parameter."""

    def sendable(self, sql: str) -> str:
        return VENDORS["bigquery"].for_driver(super().sendable(sql))


class BigQuerySession(VendorSession):
    """Reads BigQuery's tables with FOR SYSTEM_TIME AS OF, wherever that is allowed."""

    link_type = BigQueryLink
    consistency = (
        "one instant: all workers read the table as of one time. A subquery in a segment's "
        "filter or key sees the present."
    )
    now_as_text = "FORMAT_TIMESTAMP('%F %H:%M:%E6S', CURRENT_TIMESTAMP())"
    clocks: ClassVar = {
        ("current_timestamp", "current_timestamp()"): "TIMESTAMP '{utc}+00:00'",
        ("current_datetime", "current_datetime()"): "DATETIME '{utc}'",
        ("current_date", "current_date()"): "DATE '{utc:.10}'",
    }
    _time_travel = True

    def view(self, source: DatabaseSource, hints: TypeHints) -> View:
        user_sql = f"{source.where} {source.join and source.join.condition}"
        if self._time_travel and (source.query or re.search(r"(?i)\bselect\b", user_sql)):
            # The user's SQL reads the present, and a statement may see a table at one time only.
            present = copy(self)
            present._time_travel, present.consistency = False, VendorSession.consistency
            return present.view(source, hints)
        return super().view(source, hints)

    @cached_property
    def _kinds(self) -> dict[str, dict[str, str]]:
        """By dataset, the type of each table."""
        return {}

    def table(self, name: str) -> TableFacts:
        quote = self.dialect.quote
        *path, wanted = (part.strip("`") for part in name.split("."))
        dataset = "".join(f"{quote(part)}." for part in path)
        if dataset not in self._kinds:
            listing = f"SELECT table_name, table_type FROM {dataset}INFORMATION_SCHEMA.TABLES"
            self._kinds[dataset] = dict(self.rows(listing))
        kinds = self._kinds[dataset]
        _, table = self._names_in(dataset, lambda: (("", t, True) for t in kinds)).find(wanted)
        alias = quote(table)
        present = TableFacts(f"{dataset}{alias} AS {alias}", alias)
        # A view takes the clause, and reads its tables as they are now.
        if self._time_travel and kinds[table] in _WITH_HISTORY:
            past = f"{present.name} FOR SYSTEM_TIME AS OF {self.dialect.time(self.now)}"
            with suppress(RejectedError):  # row-level security needs a further permission
                self.rows(f"SELECT 1 FROM {past} LIMIT 0")
                return replace(present, name=past)
        self.consistency = VendorSession.consistency
        return present

    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        if code == "BIGNUMERIC":
            return decimal(name, None, None)
        if code in _AS_TEXT:
            return SqlColumn(name, "", pa.string(), _AS_TEXT[code], sortable=False)
        # The driver describes an array by its items' type. Its first value turns it into text.
        return SqlColumn(name, "", _TYPES.get(code, pa.string()), unresolved=code in _TYPES)
