"""`predefined_set`: buckets of the values that the settings list."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from seg_assets.core.errors import blaming
from seg_assets.core.partitions import Partitions
from seg_assets.core.plan import Cut, Key, Segment, check_buckets
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import Scalar
from seg_assets.core.slices import Value, ValueSet
from seg_assets.core.values import spell, value_for
from seg_assets.modes.base import ChunkSize, Context, Mode, RestPolicy, static_keys, with_rest


def bucket_key(first: Value | None, chunksize: int) -> str:
    return spell(first) if chunksize == 1 else f"{spell(first)} +"


class PredefinedSet(Mode):
    type: Literal["predefined_set"] = "predefined_set"
    column: str
    values: Annotated[tuple[Scalar | None, ...], Field(min_length=1)]
    chunksize: ChunkSize = 1
    rest: RestPolicy = "skip"

    def members(self, source: Keyed, key: Key, context: Context) -> list[Value | None]:
        return [value_for(key, value, context.zone) for value in self.values]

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
            segments = [
                Segment(name, ValueSet(tuple(value_for(key, v, context.zone) for v in bucket)))
                for name, bucket in self._buckets().items()
            ]
        return with_rest(segments, key, self.rest)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        check_buckets(len(self.values), self.chunksize)
        return self
