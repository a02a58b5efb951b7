"""`predefined_set`: buckets of the values that the settings list."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import chain, islice
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.partitions import Partitions
from seg_assets.core.plan import Cut, Key, Segment, check_buckets
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import Scalar, code
from seg_assets.core.slices import Value, ValueSet
from seg_assets.core.values import as_time, spell, value_for
from seg_assets.modes.base import (
    ChunkSize,
    Context,
    Mode,
    RestPolicy,
    in_buckets,
    static_keys,
    with_rest,
)

V = TypeVar("V", bound=Value | None)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:]+)?")


def bucket_key(first: Value | None, chunksize: int) -> str:
    """The segment key of a bucket, which is named for its first value."""
    return spell(first) if chunksize == 1 else f"{spell(first)} +"


def fill_buckets(buckets: dict[str, list[V]], new: Sequence[V], chunksize: int) -> None:
    """Add the new values to the last bucket, and to more buckets as needed."""
    last = next(reversed(buckets.values()), None)
    for value in new:
        if last is None or len(last) >= chunksize:
            name = bucket_key(value, chunksize)
            while name in buckets:  # named for a value that left it, and has come back
                name += "+"
            last = buckets[name] = []
        last.append(value)


def typed_values(
    source: Keyed, key: Key, values: Sequence[Value | None], context: Context
) -> list[Value | None]:
    """The values in the key's own type. Dates are written as the key stores them."""
    days = {v for v in values if isinstance(v, date) or _ISO_DATE.fullmatch(str(v))}
    stored = {}
    if days and key.kind in ("text", "integer"):
        with suppress(ConfigError):  # `date_format` may be meant for another column
            if spelling := source.key(key.name, ordered=True).stored_as:
                stored = {day: spelling.write(as_time(day, key)) for day in days if day}
    return [value_for(key, v if v is None else stored.get(v, v), context.zone) for v in values]


class PredefinedSet(Mode):
    """Segments by the listed `values` of `column`."""

    type: Literal["predefined_set"] = "predefined_set"
    column: str
    values: Annotated[tuple[Scalar | None, ...], Field(min_length=1)]
    chunksize: ChunkSize = 1
    rest: RestPolicy = "skip"

    def in_words(self) -> str:
        return in_buckets(f"listed values of {code(self.column)}", self.chunksize)

    def members(self, source: Keyed, key: Key, context: Context) -> list[Value | None]:
        return typed_values(source, key, self.values, context)

    def _buckets(self) -> dict[str, list[Value | None]]:
        values: list[Value | None] = list({spell(value): value for value in self.values}.values())
        starts = range(0, len(values), self.chunksize)
        return {
            bucket_key(values[at], self.chunksize): values[at : at + self.chunksize]
            for at in starts
        }

    def _keys(self, context: Context) -> Partitions:
        return static_keys(list(self._buckets()), self.rest)

    def _cut(self, source: Keyed, context: Context) -> Cut:
        with blaming("segmentation.column"):
            key = source.key(self.column)
        with blaming("segmentation.values"):
            buckets = self._buckets()
            typed = iter(typed_values(source, key, list(chain(*buckets.values())), context))
        segments = [
            Segment(name, ValueSet(tuple(islice(typed, len(bucket)))))
            for name, bucket in buckets.items()
        ]
        return with_rest(segments, key, self.rest)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        try:
            check_buckets(len(self.values), self.chunksize)
        except ConfigError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self
