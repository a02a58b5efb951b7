"""`manual`: one segment for each of the user's filters."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from seg_assets.core.errors import blaming
from seg_assets.core.partitions import Partitions
from seg_assets.core.plan import Cut, Segment
from seg_assets.core.protocols import Keyed
from seg_assets.core.slices import Filter
from seg_assets.core.values import spell
from seg_assets.modes.base import Context, Mode, RestPolicy, static_keys, with_rest

MAX_FILTERS = 1_000


def _filters_by_name(filters: Any) -> Any:
    if isinstance(filters, str):
        filters = [filters]
    if isinstance(filters, list | tuple):
        return {f"part-{number:03}": sql for number, sql in enumerate(filters)}
    return filters


class Manual(Mode):
    """One segment for each SQL condition in `filters`."""

    type: Literal["manual"] = "manual"
    filters: Annotated[
        Mapping[str, str],
        Field(min_length=1, max_length=MAX_FILTERS),
        BeforeValidator(_filters_by_name),
    ]
    rest: RestPolicy = "fail"

    def in_words(self) -> str:
        return f"by {len(self.filters):,} filters"

    def _cut(self, source: Keyed, context: Context) -> Cut:
        for name, sql in self.filters.items():
            with blaming(f"segmentation.filters.{name}"):
                source.check_filter(sql)
        segments = [Segment(spell(name), Filter(sql)) for name, sql in self.filters.items()]
        return with_rest(segments, None, self.rest)

    def _keys(self, context: Context) -> Partitions:
        return static_keys([spell(name) for name in self.filters], self.rest)
