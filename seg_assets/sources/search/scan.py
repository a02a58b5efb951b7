"""Read documents, and turn them into rows.

A scan is plain data, and this module imports little, so that a worker starts quickly.
"""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from seg_assets.core.errors import RejectedError, UnfitValueError
from seg_assets.core.protocols import Emit, Rows
from seg_assets.core.stored import stored_as
from seg_assets.net.slots import Slots
from seg_assets.sources.database.link import quoting_no_value
from seg_assets.sources.json_text import TEXTS, as_texts, to_json
from seg_assets.sources.search.client import Json, SearchAddress, SearchClient
from seg_assets.sources.search.point_in_time import PointInTime
from seg_assets.sql.convert import conform, convert, unfit

DATE_FORMAT = "strict_date_optional_time_nanos"
HIT_FIELDS = ("_id", "_index", "_source")
_DAY = r"[1-8]\d{3}-\d\d-\d\d"
_TIME = r"(T\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?"
_MILLISECONDS = r"^[1-9]\d{10,13}$"


@stored_as("Column", "name natural dated")
@dataclass(frozen=True)
class SearchColumn:
    """A column of the table, and how its values are read from documents."""

    name: str
    natural: pa.DataType
    """What its values are read as, before they take the table's type."""
    dated: bool = False
    """Whether the server parses its values, since only it knows all of the date formats."""
    is_iso: bool = field(default=False, repr=False)
    """Whether ISO dates and milliseconds can be parsed here, which is much quicker."""


@dataclass(frozen=True)
class SearchScan:
    """One query's documents, which a worker or the main process reads as rows."""

    address: SearchAddress
    slots: Slots
    point: PointInTime
    uuids: Mapping[str, str]
    query: Json
    columns: tuple[SearchColumn, ...]
    schema: pa.Schema

    def run(self, emit: Emit) -> None:
        with closing(SearchClient(self.address)) as client:
            self.read(client, emit, time.sleep)

    def read(self, client: SearchClient, emit: Emit, pause: Callable[[float], None]) -> None:
        """Emit every row. Once a date needs the server's parsing, ask it to parse all dates."""
        dated = [column for column in self.columns if column.dated]
        resume: Json = {}
        for server_parsed in ([column for column in dated if not column.is_iso], dated):
            dates = [{"field": column.name, "format": DATE_FORMAT} for column in server_parsed]
            # The whole source, since a server that filters it rounds its numbers to doubles.
            options: Json = {"fields": dates, **resume} if dates else resume
            with closing(self._pages(client, options, pause)) as pages:
                for hits in pages:
                    if (table := self._table(hits, server_parsed)) is None:
                        break
                    emit(Rows(table, proofs=self._proofs(hits) if self.point.sequenced else None))
                    resume = {"search_after": hits[-1]["sort"]}
                else:
                    return

    def _table(self, hits: list[Json], server_parsed: list[SearchColumn]) -> pa.Table | None:
        """A page as rows, or None if it has dates that the server should have parsed."""
        sources = [hit["_source"] for hit in hits]
        dotted, arrays = any("." in name for name in set().union(*sources)), []
        for column in self.columns:
            name = column.name
            if name in HIT_FIELDS:
                values = [hit[name] for hit in hits]
            elif dotted or "." in name:
                values = [_value_at(source, name) for source in sources]
            else:
                values = list(map(dict.get, sources, repeat(name)))
            if not column.dated or column in server_parsed:
                arrays.append(_array(column, values, hits))
            elif (plain := _plain_dates(values, pa.field(name, column.natural))) is not None:
                arrays.append(plain)
            else:
                return None
        return conform(pa.table(arrays, names=self.schema.names), self.schema)

    def proof(self, client: SearchClient, pause: Callable[[float], None]) -> int:
        """What the proofs of a read would add up to, without the documents' contents."""
        pages = self._pages(client, {"_source": False}, pause)
        return sum(int(self._proofs(hits).sum()) for hits in pages) % 2**64

    def _pages(
        self, client: SearchClient, options: Json, pause: Callable[[float], None]
    ) -> Generator[list[Json], None, None]:
        options = {**options, "seq_no_primary_term": self.point.sequenced}
        with self.slots.taken(pause), quoting_no_value((RejectedError,)):
            yield from self.point.pages(client, self.query, options)

    def _proofs(self, hits: list[Json]) -> NDArray[np.uint64]:
        """Hash each document's version: a write changes its number, and a new index its UUID."""
        versions = (
            f"{self.uuids[hit['_index']]} {hit['_primary_term']} {hit['_seq_no']} {hit['_id']}"
            for hit in hits
        )
        return np.fromiter((xxh3_64_intdigest(v.encode()) for v in versions), np.uint64)


def _array(column: SearchColumn, values: list[Any], hits: list[Json]) -> pa.Array:
    field = pa.field(column.name, column.natural)
    if column.dated:
        values = [_date(field, value, hit) for value, hit in zip(values, hits, strict=True)]
    kinds = set(map(type, values))
    if not (column.dated or column.natural == pa.string()) and kinds & {str, list}:
        values = [_single_value(field, value) for value in values]
        kinds = set(map(type, values))
    return convert(pa.array(as_texts(values, kinds), pa.string()), field)


def _plain_dates(values: list[Any], field: pa.Field) -> pa.Array | None:
    """Parse ISO dates or milliseconds. None if any value is written in another way."""
    import pyarrow.compute as pc  # late: it slows every worker's start

    if not set(map(type, values)) <= TEXTS:
        return None
    text, has_time = pa.array(values, pa.string()), field.type != pa.date32()
    if has_time and not pc.match_substring_regex(text, _MILLISECONDS).false_count:
        return text.cast(pa.int64()).cast(pa.timestamp("ms", "UTC")).cast(field.type)
    pattern = _DAY + _TIME if has_time else _DAY
    if pc.match_substring_regex(text, f"^{pattern}$").false_count:
        return None
    with suppress(UnfitValueError):
        return convert(text, field)
    return None


def _value_at(value: Any, path: str) -> Any:
    """A field's value, which a document may write as `{"a": {"b": 1}}` or as `{"a.b": 1}`."""
    if isinstance(value, list):
        return [inner for item in value if (inner := _value_at(item, path)) is not None] or None
    if not isinstance(value, dict):
        return None
    values = [value[path]] if path in value else []
    inside = {}
    for name, inner in value.items():
        if "." in name and name.startswith(f"{path}."):
            inside[name[len(path) + 1 :]] = inner
        elif "." in path and path.startswith(f"{name}."):
            values.append(_value_at(inner, path[len(name) + 1 :]))
    values = [item for item in (*values, inside or None) if item is not None]
    return values[0] if len(values) == 1 else values or None


def _single_value(field: pa.Field, value: Any) -> Any:
    """A value as the server indexes it: a list of one is its item, and an empty one is NULL."""
    if isinstance(value, list):
        items = [item for item in value if item is not None]
        if len(items) > 1:
            raise unfit(field, to_json(value))
        return _single_value(field, items[0]) if items else None
    if value == "":
        return False if field.type == pa.bool_() else None
    return value


def _date(field: pa.Field, written: Any, hit: Json) -> Any:
    parsed = hit.get("fields", {}).get(field.name, [])
    if field.type == pa.string():
        if isinstance(written, list):
            return parsed if len(parsed) == len(written) else written
        return parsed[0] if parsed and written is not None else written
    if (written := _single_value(field, written)) is None:
        return None
    if len(parsed) != 1:
        raise unfit(field, written)
    if field.type == pa.date32():
        return parsed[0].partition("T")[0]
    # The server keeps milliseconds, and the document may have more.
    with suppress(ValueError, TypeError, OverflowError):
        exact = datetime.fromisoformat(written)
        exact = exact if exact.tzinfo else exact.replace(tzinfo=UTC)
        if timedelta(0) < exact - datetime.fromisoformat(parsed[0]) < timedelta(milliseconds=1):
            return exact.astimezone(UTC).isoformat()
    return parsed[0]
