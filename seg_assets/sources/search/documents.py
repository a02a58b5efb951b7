"""Answer what a mode asks about an index's documents: keys, counts, extremes and edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

import pyarrow as pa

from seg_assets.core.errors import ConfigError, match_name
from seg_assets.core.plan import NUMBER_KINDS, TIME_KINDS, Key
from seg_assets.core.slices import KeyRange, Slice, Value
from seg_assets.net.slots import Slots
from seg_assets.sources.search.client import Json, SearchClient
from seg_assets.sources.search.mapping import MappedField
from seg_assets.sources.search.point_in_time import SEQUENCE, PointInTime
from seg_assets.sources.search.queries import EPOCH, KeyField, all_of, line_of
from seg_assets.sql.types import kind_of


@dataclass(frozen=True)
class Documents:
    """The documents that a source selects, at one point in time."""

    client: SearchClient
    slots: Slots
    pause: Callable[[float], None]
    point: PointInTime
    uuids: dict[str, str]
    """The UUID of each index, by its name."""
    fields: dict[str, list[MappedField]]
    where: Json

    def key(self, column: str, *, ordered: bool = False) -> Key:
        names = list(self.fields)
        exact = {fields[0].exact: name for name, fields in self.fields.items()}
        name = exact.get(column) or match_name(column, names, "field")
        if not self.can_split(name):
            mapped = " and as ".join(dict.fromkeys(field.mapped for field in self.fields[name]))
            usable = ", ".join(filter(self.can_split, names)) or "none"
            raise ConfigError(
                f"cannot split on {name}, which is mapped as {mapped}. It takes a number, date, "
                "boolean or keyword that every index maps alike, and indexes unchanged with doc "
                f"values.\nFields that would work: {usable}."
            )
        field = self.fields[name][0]
        kind = "instant" if field.mapped == "date_nanos" else kind_of(field.type)
        return Key(name, (name,), kind, indexed=True)

    def can_split(self, name: str) -> bool:
        return len(self.fields[name]) == 1 and self.fields[name][0].exact is not None

    def key_field(self, key: Key | None) -> KeyField:
        if key is None or key.name == SEQUENCE:
            return KeyField(SEQUENCE, SEQUENCE, "long")
        field = self.fields[key.name][0]
        return KeyField(key.name, field.exact or key.name, field.mapped, field.longest)

    def range_columns(self) -> list[str]:
        names = filter(self.can_split, self.fields)
        return [name for name in names if self.key(name).kind in TIME_KINDS + NUMBER_KINDS]

    def sort_key(self, *, unique: bool) -> Key | None:
        if self.point.sequenced:
            return Key(SEQUENCE, (SEQUENCE,), "composite" if unique else "integer", indexed=True)
        if unique:
            raise ConfigError(
                "`lines` cuts by sequence numbers, which these indexes do not keep. Split by "
                "`range` or `workflow_dates` on a field such as @timestamp.",
                "segmentation.type",
            )
        return None

    def count(self, key: Key | None, within: Slice) -> int:
        return self.counts([self.key_field(key).matching(within)])[0]

    def counts(self, queries: Sequence[Json]) -> list[int]:
        results = self._aggregate(self.where, {"each": {"filters": {"filters": list(queries)}}})
        return [int(bucket["doc_count"]) for bucket in results["each"]["buckets"]]

    def multivalued(self, names: Sequence[str]) -> set[str]:
        """Those of these fields that have several values in some document."""
        aggregations = {}
        for number, name in enumerate(names):
            field = {"field": self.fields[name][0].exact}
            aggregations[str(number)] = {
                "filter": {"exists": field},
                "aggs": {"n": {"value_count": field}},
            }
        results = self._aggregate(self.where, aggregations) if aggregations else {}
        return {
            names[int(number)]
            for number, bucket in results.items()
            if Decimal(bucket["n"]["value"]) > int(bucket["doc_count"])
        }

    def extremes(self, key: Key, within: KeyRange) -> tuple[Value, Value] | None:
        # By sorting, since aggregations round to doubles.
        field, ends = self.key_field(key), []
        unmapped = "double" if key.kind == "float" else field.mapped
        for order in ("asc", "desc"):
            sort = {"order": order, "unmapped_type": unmapped}
            if key.kind in TIME_KINDS:
                sort |= {"unmapped_type": "date", "numeric_type": "date"}
            body = {"query": self._within(key, within), "size": 1, "_source": False}
            answer = self.point.search(self.client, {**body, "sort": [{field.exact: sort}]})
            ends += [_typed(key, hit["sort"][0]) for hit in answer["hits"]["hits"]]
        if not ends:
            return None
        # A list may have one value inside and another outside.
        first = ends[0] if within.start is None else max(ends[0], within.start)
        return first, ends[1] if within.stop is None else min(ends[1], within.stop)

    def every_nth(self, key: Key, within: KeyRange, n: int) -> list[Value]:
        """Edges about `n` documents apart.

        They are exact for `lines`. Otherwise they are the server's estimate, which is enough, since
        edges only decide how even the segments are.
        """
        if key.kind == "composite":
            return self._lines(n)
        rows = self.count(key, within)
        if not (percents := [100 * row / rows for row in range(n, rows, n)]):
            return []
        percentiles = {"field": self.key_field(key).exact, "percents": percents, "keyed": False}
        results = self._aggregate(
            self._within(key, within), {"edges": {"percentiles": percentiles}}
        )
        edges = {_typed(key, edge["value"]) for edge in results["edges"]["values"]}
        return sorted(
            edge
            for edge in edges
            if (within.start is None or edge > within.start)
            and (within.stop is None or edge < within.stop)
        )

    def _lines(self, n: int) -> list[Value]:
        edges: list[Value] = []
        seen = 0
        for hits in self.point.pages(self.client, self.where, {"_source": False}):
            for number, tied in groupby(hits, lambda hit: int(hit["sort"][0])):
                lines = sorted(map(line_of, tied))
                positions = range(-seen % n if seen else n, len(lines), n)
                edges += [(number, *lines[:position]) for position in positions]
                seen += len(lines)
        return edges

    def _within(self, key: Key, within: Slice) -> Json:
        return all_of(self.where, self.key_field(key).matching(within))

    def _aggregate(self, query: Json, aggregations: Json) -> Json:
        answer = self.point.search(self.client, {"query": query, "aggs": aggregations})
        results: Json = answer["aggregations"]
        return results

    def natural_type(self, name: str) -> pa.DataType:
        """The Arrow type that a field's mapping implies, or text if indexes disagree."""
        kinds = {field.type for field in self.fields.get(name, ())}
        return kinds.pop() if len(kinds) == 1 else pa.string()


def _typed(key: Key, number: str) -> Any:
    """A key's value, from the number by which the server sorts it."""
    if key.kind in NUMBER_KINDS:
        return int(Decimal(number)) if key.kind == "integer" else Decimal(number)
    # Python's calendar is shorter than the server's.
    milliseconds = min(max(int(Decimal(number)), -62_000_000_000_000), 253_000_000_000_000)
    moment = EPOCH + timedelta(milliseconds=milliseconds)
    return moment.date() if key.kind == "date" else moment
