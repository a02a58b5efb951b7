"""`dwh_attributes`: buckets of the distinct values of a reference table's column.

A value stays in its bucket when others come and go, so only buckets that change are read again.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal

from seg_assets.core.errors import ConfigError, UnfitValueError, blaming
from seg_assets.core.plan import TIME_KINDS, Cut, Key, Segment, check_buckets
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import code
from seg_assets.core.slices import Value, ValueSet
from seg_assets.core.values import value_for
from seg_assets.modes.base import ChunkSize, Context, Mode, RestPolicy, in_buckets, with_rest
from seg_assets.modes.value_list import bucket_key, fill_buckets, typed_values

MAX_VALUES = 1_000_000
_FINER_THAN_MICROSECONDS = re.compile(r":\d\d\.\d{6}0*[1-9]")


class DwhAttributes(Mode):
    """Segments by the values of `column` that a reference table lists."""

    type: Literal["dwh_attributes"] = "dwh_attributes"
    column: str
    object: str
    attribute: str
    chunksize: ChunkSize = 1
    rest: RestPolicy = "skip"

    def in_words(self) -> str:
        return in_buckets(
            f"the values of {code(self.column)} in {code(self.object)}", self.chunksize
        )

    def members(self, source: Keyed, key: Key, context: Context) -> list[Value | None]:
        """The reference values in order, NULL last."""
        reference = context.project_values(self.object, self.attribute)
        if reference is None:
            reference = source.distinct(self.object, self.attribute, key, MAX_VALUES + 1)
        if len(reference) > MAX_VALUES:
            raise ConfigError(
                f"{self.object}.{self.attribute} has more than {MAX_VALUES:,} values. "
                "Split by `range`, and filter with a `join`."
            )
        if key.kind in TIME_KINDS:
            self._check_precision(reference, key)
        values: set[Any] = set(typed_values(source, key, reference, context))
        return sorted(values - {None}) + ([None] if None in values else [])

    def _check_precision(self, values: Sequence[Value | None], key: Key) -> None:
        """Refuse a time that is finer than microseconds: once cut, it would match other rows."""
        for value in values:
            if isinstance(value, str) and _FINER_THAN_MICROSECONDS.search(value):
                raise UnfitValueError(
                    f"{self.object}.{self.attribute} holds {value}, which is finer than the "
                    f"microseconds of {key.name}. Load that column as text with `types`."
                )

    def _cut(self, source: Keyed, context: Context) -> Cut:
        with blaming("segmentation.column"):
            key = source.key(self.column)
        with blaming("segmentation.object"):
            current = self.members(source, key, context)
            earlier = {
                s.key: [value_for(key, value, context.zone) for value in s.slice.values]
                for s, _ in context.previous
                if isinstance(s.slice, ValueSet)
            }
        if not context.keep_gone:
            present = set(current)
            kept = {name: [v for v in old if v in present] for name, old in earlier.items()}
            earlier = {name: values for name, values in kept.items() if values}
        placed = {value for values in earlier.values() for value in values}
        unplaced = [value for value in current if value not in placed]
        check_buckets(len(placed) + len(unplaced), self.chunksize)
        buckets = earlier
        if not self._fits(earlier, context):
            buckets = {}
            unplaced = [value for values in earlier.values() for value in values] + unplaced
        fill_buckets(buckets, unplaced, self.chunksize)
        segments = [Segment(name, ValueSet(tuple(values))) for name, values in buckets.items()]
        return with_rest(segments, key, self.rest)

    def _fits(self, buckets: dict[str, list[Value | None]], context: Context) -> bool:
        """Whether these buckets can have been made with the present `chunksize`."""
        sizes = [len(values) for values in buckets.values()]
        if context.keep_gone and max(sizes[:-1], default=self.chunksize) < self.chunksize:
            return False
        return all(
            len(values) <= self.chunksize
            and (name == bucket_key(values[0], 1)) == (self.chunksize == 1)
            for name, values in buckets.items()
        )
