"""Turn slices into search queries. A document that several slices match belongs to the first.

Whole numbers and dates are compared by `gte` and `lt` alone, with bounds in the field's own unit,
so the server has nothing to round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from math import ceil, floor
from typing import Any

from seg_assets.core.errors import ConfigError
from seg_assets.core.slices import KeyRange, Rest, Slice, Value, ValueSet, Whole
from seg_assets.sources.search.client import Json
from seg_assets.sources.search.point_in_time import SEQUENCE

EVERYTHING: Json = {"match_all": {}}
NOTHING: Json = {"match_none": {}}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INTEGERS = {"byte": 7, "short": 15, "integer": 31, "long": 63}

_MOST_TERMS = 50_000
_TICK = timedelta(microseconds=1)
# A server refuses a bound that the field could not hold. Dates are in milli- and microseconds.
_INTEGER_LIMITS = {
    **{name: (-(2**bits), 2**bits - 1) for name, bits in INTEGERS.items()},
    "unsigned_long": (0, 2**64 - 1),
    "date": (-(2**63), 2**63 - 1),
    "date_nanos": (0, 2**63 // 1000),
}
_FLOAT_LIMITS = {"half_float": 65504.0, "float": 3.4e38, "scaled_float": 1e300, "double": 1.79e308}


def all_of(*queries: Json, excluding: Sequence[Json] = ()) -> Json:
    return {"bool": {"filter": list(queries) or [EVERYTHING], "must_not": list(excluding)}}


def any_of(*queries: Json) -> Json:
    return {"bool": {"should": list(queries), "minimum_should_match": 1}} if queries else NOTHING


@dataclass(frozen=True)
class KeyField:
    """The field that a table is split on, which writes the query for a slice of its values."""

    name: str
    exact: str
    mapped: str
    longest: int | None = None

    def matching(self, piece: Slice) -> Json:
        match piece:
            case Whole():
                return EVERYTHING
            case KeyRange(start, stop) if isinstance(start or stop, tuple):
                ends = [_from_line(stop)] if stop else []
                return all_of(_from_line(start) if start else EVERYTHING, excluding=ends)
            case KeyRange(None, None):
                return EVERYTHING if self.name == SEQUENCE else self._present()
            case KeyRange():
                return self._range(piece)
            case ValueSet(values):
                absent = [all_of(excluding=[self._present()])] if None in values else []
                return any_of(*self._equal([v for v in values if v is not None]), *absent)
            case _:
                raise AssertionError(f"no mode of a search engine makes {piece}")

    def _present(self) -> Json:
        return {"exists": {"field": self.name}}

    def _equal(self, values: list[Any]) -> list[Json]:
        if self.mapped in ("date", "date_nanos"):
            return [self._range(KeyRange(value, value, closed=True)) for value in values]
        if self.mapped in _INTEGER_LIMITS:
            least, most = _INTEGER_LIMITS[self.mapped]
            values = [int(v) for v in values if v == int(v) and least <= v <= most]
        elif self.mapped in _FLOAT_LIMITS:
            values = [v for v in values if abs(v) <= _FLOAT_LIMITS[self.mapped]]
        elif self.longest and any(len(v.encode("utf-16-le")) > 2 * self.longest for v in values):
            raise ConfigError(
                f"{self.exact} indexes no value of more than {self.longest} characters, so a "
                "longer one cannot be found. Leave it out, and set `rest: load`.",
                "segmentation",
            )
        starts = range(0, len(values), _MOST_TERMS)
        return [{"terms": {self.exact: values[start : start + _MOST_TERMS]}} for start in starts]

    def _range(self, piece: KeyRange) -> Json:
        start: Any = piece.start
        stop: Any = piece.stop
        if self.mapped in _INTEGER_LIMITS:
            least, most = _INTEGER_LIMITS[self.mapped]
            start = None if start is None else ceil(self._units(start))
            if stop is not None:
                stop = floor(self._units(stop)) + 1 if piece.closed else ceil(self._units(stop))
        else:
            least, most = -_FLOAT_LIMITS[self.mapped], _FLOAT_LIMITS[self.mapped]
        if (start is not None and start > most) or (stop is not None and stop <= least):
            return NOTHING
        bounds = {}
        if start is not None and start > least:
            bounds["gte"] = self._as_bound(start)
        if stop is not None and stop <= most:
            closed = piece.closed and self.mapped not in _INTEGER_LIMITS
            bounds["lte" if closed else "lt"] = self._as_bound(stop)
        if not bounds:
            return self.matching(KeyRange())
        formats = {"date": "epoch_millis", "date_nanos": "strict_date_optional_time_nanos"}
        if self.mapped in formats:
            bounds["format"] = formats[self.mapped]
        return {"range": {self.exact: bounds}}

    def _units(self, value: Any) -> Fraction:
        """A value in the unit in which the field is indexed."""
        if not isinstance(value, date):
            return Fraction(value)
        moment = value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
        return Fraction((moment - EPOCH) // _TICK, 1000 if self.mapped == "date" else 1)

    def _as_bound(self, bound: Any) -> Any:
        if self.mapped == "date_nanos":
            return f"{EPOCH + bound * _TICK:%Y-%m-%dT%H:%M:%S.%f}Z"
        return bound


class SliceQueries:
    """The query for each slice of a cut.

    If `overlapping`, a document may match several slices, so each query excludes the earlier ones.
    """

    def __init__(self, key_field: KeyField, slices: Sequence[Slice], *, overlapping: bool) -> None:
        self._key_field, self._slices, self._overlapping = key_field, slices, overlapping
        self._slice_of_value: dict[Value | None, int] = {}
        for index, piece in enumerate(slices):
            for value in piece.values if isinstance(piece, ValueSet) else ():
                self._slice_of_value.setdefault(value, index)

    def query(self, index: int) -> Json:
        piece = self._slices[index]
        if isinstance(piece, Rest):
            return all_of(excluding=self._before(index))
        if isinstance(piece, ValueSet):
            piece = ValueSet(tuple(v for v in piece.values if self._slice_of_value[v] == index))
        if self._overlapping and isinstance(piece, KeyRange):
            # All up to its end, less all up to its start, leaves no gap however bounds are rounded.
            first = next(other for other in self._slices if isinstance(other, KeyRange))
            piece = KeyRange(first.start, piece.stop, piece.closed)
        earlier = self._before(index) if self._overlapping else []
        return all_of(self._key_field.matching(piece), excluding=earlier)

    def _before(self, index: int) -> list[Json]:
        pieces: list[Slice] = [
            ValueSet(tuple(v for v, owner in self._slice_of_value.items() if owner < index))
        ]
        if ranges := [piece for piece in self._slices[:index] if isinstance(piece, KeyRange)]:
            pieces.append(KeyRange(ranges[0].start, ranges[-1].stop, ranges[-1].closed))
        return [self._key_field.matching(piece) for piece in pieces]


def line_of(hit: Json) -> str:
    """A document's index and id as one text. No index has a slash in its name."""
    return f"{hit['_index']}/{hit['_id']}"


def _from_line(edge: Any) -> Json:
    """A query for the documents from an edge of `lines` on.

    An edge is a sequence number, followed by the documents with that number that come before it.
    """
    number, *before = edge
    passed: dict[str, list[str]] = {}
    for index, _, name in (line.partition("/") for line in before):
        passed.setdefault(index, []).append(name)
    lines = [all_of({"term": {"_index": i}}, {"ids": {"values": n}}) for i, n in passed.items()]
    tied = all_of({"term": {SEQUENCE: number}}, any_of(*lines))
    return all_of({"range": {SEQUENCE: {"gte": number}}}, excluding=[tied])
