"""Turn documents into rows. A scan is plain data that imports little, for a worker."""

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

from seg_assets.core.errors import UnfitValueError
from seg_assets.core.protocols import Emit, Rows
from seg_assets.core.stored import stored_as
from seg_assets.net.slots import Slots
from seg_assets.sources.json_text import TEXTS, as_texts, to_json
from seg_assets.sources.search.client import Address, Client, Json
from seg_assets.sources.search.point import Point
from seg_assets.sql.convert import conform, convert, unfit

DATE_FORMAT = "strict_date_optional_time_nanos"
OF_THE_HIT = ("_id", "_index", "_source")
_DAY = r"[1-8]\d{3}-\d\d-\d\d"
_TIME = r"(T\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?"
_MILLISECONDS = r"^[1-9]\d{10,13}$"


@stored_as("Column", "name natural dated")
@dataclass(frozen=True)
class Column:
    name: str
    natural: pa.DataType
    """What its values are read as, before they take the table's type."""
    dated: bool = False
    """The server reads its values, as only it knows all of the mapping's date formats."""
    is_iso: bool = field(default=False, repr=False)
    """Values that are written plainly need no server, which is much quicker."""


@dataclass(frozen=True)
class SearchScan:
    address: Address
    slots: Slots
    point: Point
    uuids: Mapping[str, str]
    query: Json
    columns: tuple[Column, ...]
    schema: pa.Schema

    def run(self, emit: Emit) -> None:
        with closing(Client(self.address)) as client:
            self.read(client, emit, time.sleep)

    def read(self, client: Client, emit: Emit, pause: Callable[[float], None]) -> None:
        dated = [column for column in self.columns if column.dated]
        place: Json = {}
        for asked in ([column for column in dated if not column.is_iso], dated):
            dates = [{"field": column.name, "format": DATE_FORMAT} for column in asked]
            # The whole source, since a server that filters it rounds its numbers to doubles.
            wanted: Json = {"fields": dates, **place} if dates else place
            with closing(self._pages(client, wanted, pause)) as pages:
                for hits in pages:
                    if (table := self._table(hits, asked)) is None:
                        break
                    emit(Rows(table, proofs=self._proofs(hits) if self.point.sequenced else None))
                    place = {"search_after": hits[-1]["sort"]}
                else:
                    return

    def _table(self, hits: list[Json], asked: list[Column]) -> pa.Table | None:
        """None if it has dates that only the server can read, and that was not `asked` to."""
        sources = [hit["_source"] for hit in hits]
        dotted, arrays = any("." in name for name in set().union(*sources)), []
        for column in self.columns:
            name = column.name
            if name in OF_THE_HIT:
                values = [hit[name] for hit in hits]
            elif dotted or "." in name:
                values = [_at(source, name) for source in sources]
            else:
                values = list(map(dict.get, sources, repeat(name)))
            if not column.dated or column in asked:
                arrays.append(_array(column, values, hits))
            elif (plain := _plain_dates(values, pa.field(name, column.natural))) is not None:
                arrays.append(plain)
            else:
                return None
        return conform(pa.table(arrays, names=self.schema.names), self.schema)

    def proof(self, client: Client, pause: Callable[[float], None]) -> int:
        """What the proofs of a read would add up to, without the documents' contents."""
        pages = self._pages(client, {"_source": False}, pause)
        return sum(int(self._proofs(hits).sum()) for hits in pages) % 2**64

    def _pages(
        self, client: Client, wanted: Json, pause: Callable[[float], None]
    ) -> Generator[list[Json], None, None]:
        wanted = {**wanted, "seq_no_primary_term": self.point.sequenced}
        with self.slots.taken(pause):
            yield from self.point.pages(client, self.query, wanted)

    def _proofs(self, hits: list[Json]) -> NDArray[np.uint64]:
        """Every write gives a document a new number, and an index made anew has a new UUID."""
        versions = (
            f"{self.uuids[hit['_index']]} {hit['_primary_term']} {hit['_seq_no']} {hit['_id']}"
            for hit in hits
        )
        return np.fromiter((xxh3_64_intdigest(v.encode()) for v in versions), np.uint64)


def _array(column: Column, values: list[Any], hits: list[Json]) -> pa.Array:
    own = pa.field(column.name, column.natural)
    if column.dated:
        values = [_date(own, value, hit) for value, hit in zip(values, hits, strict=True)]
    kinds = set(map(type, values))
    if not (column.dated or column.natural == pa.string()) and kinds & {str, list}:
        values = [_single(own, value) for value in values]
        kinds = set(map(type, values))
    return convert(pa.array(as_texts(values, kinds), pa.string()), own)


def _plain_dates(values: list[Any], own: pa.Field) -> pa.Array | None:
    import pyarrow.compute as pc  # late: it slows every worker's start

    if not set(map(type, values)) <= TEXTS:
        return None
    text, has_time = pa.array(values, pa.string()), own.type != pa.date32()
    if has_time and not pc.match_substring_regex(text, _MILLISECONDS).false_count:
        return text.cast(pa.int64()).cast(pa.timestamp("ms", "UTC")).cast(own.type)
    if pc.match_substring_regex(text, f"^{_DAY}{_TIME * has_time}$").false_count:
        return None
    with suppress(UnfitValueError):
        return convert(text, own)
    return None


def _at(value: Any, path: str) -> Any:
    """A field, which a document may write as `{"a": {"b": 1}}` or as `{"a.b": 1}`."""
    if isinstance(value, list):
        return [found for item in value if (found := _at(item, path)) is not None] or None
    if not isinstance(value, dict):
        return None
    found = [value[path]] if path in value else []
    inside = {}
    for name, inner in value.items():
        if "." in name and name.startswith(f"{path}."):
            inside[name[len(path) + 1 :]] = inner
        elif "." in path and path.startswith(f"{name}."):
            found.append(_at(inner, path[len(name) + 1 :]))
    found = [item for item in (*found, inside or None) if item is not None]
    return found[0] if len(found) == 1 else found or None


def _single(field: pa.Field, value: Any) -> Any:
    """To the server, a list of one is its item, and an empty list or text is no number."""
    if isinstance(value, list):
        items = [item for item in value if item is not None]
        if len(items) > 1:
            raise unfit(field, to_json(value))
        return _single(field, items[0]) if items else None
    if value == "":
        return False if field.type == pa.bool_() else None
    return value


def _date(field: pa.Field, written: Any, hit: Json) -> Any:
    read = hit.get("fields", {}).get(field.name, [])
    if field.type == pa.string():
        if isinstance(written, list):
            return read if len(read) == len(written) else written
        return read[0] if read and written is not None else written
    if (written := _single(field, written)) is None:
        return None
    if len(read) != 1:
        raise unfit(field, written)
    if field.type == pa.date32():
        return read[0].partition("T")[0]
    # The server keeps milliseconds, and the document may have more.
    with suppress(ValueError, TypeError, OverflowError):
        exact = datetime.fromisoformat(written)
        exact = exact if exact.tzinfo else exact.replace(tzinfo=UTC)
        if timedelta(0) < exact - datetime.fromisoformat(read[0]) < timedelta(milliseconds=1):
            return exact.astimezone(UTC).isoformat()
    return read[0]
