"""`lines`: `chunksize` rows a segment, by key ranges and never by OFFSET."""

from collections.abc import Sequence
from typing import Literal

from seg_assets.core.plan import Cut, Segment, check_buckets
from seg_assets.core.protocols import Keyed
from seg_assets.core.slices import KeyRange, RowRange, Slice, Whole
from seg_assets.modes.base import ChunkSize, Context, Mode
from seg_assets.modes.splitting import between


class Lines(Mode):
    """Segments of `chunksize` rows each."""

    type: Literal["lines"] = "lines"
    chunksize: ChunkSize = 1

    def in_words(self) -> str:
        return f"{self.chunksize:,} rows to a segment"

    def _cut(self, source: Keyed, context: Context) -> Cut:
        size = self.chunksize
        rows = source.count(None, Whole())
        check_buckets(rows, size)
        key = source.sort_key(unique=True)
        slices: Sequence[Slice]
        if key is None:
            slices = [RowRange(start, start + size) for start in range(0, max(rows, 1), size)]
        else:
            slices = between(KeyRange(), source.every_nth(key, KeyRange(), size))
        names = (f"{n * size + 1}-{(n + 1) * size}" for n in range(len(slices)))
        return Cut(tuple(map(Segment, names, slices)), key)
