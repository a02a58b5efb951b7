"""`files`: buckets of files. A file stays in its bucket when others come and go."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import ClassVar, Literal

from seg_assets.core.plan import check_buckets
from seg_assets.core.settings import Texts
from seg_assets.modes.base import ChunkSize, Mode, in_buckets
from seg_assets.modes.value_list import bucket_key

_AUTOMATIC_BUCKETS = 100
# A new file rewrites its bucket, so one that is this large takes no more.
_FULL_BYTES = 128 * 2**20


class Files(Mode):
    """One segment for each file, or for each `chunksize` files."""

    type: Literal["files"] = "files"
    values: Texts = ()
    chunksize: ChunkSize | Literal["auto"] = 1

    cuts_by_key: ClassVar[bool] = False
    _accumulates: ClassVar[bool] = True

    def layout(self) -> str:
        return f"files by {self.chunksize if self.active else 'all'}"

    def in_words(self) -> str:
        return in_buckets("file", self.chunksize)

    def place(
        self, buckets: dict[str, list[str]], sizes: Mapping[str, int], new: Sequence[str]
    ) -> None:
        """Add the new files to the last bucket, and to more as needed."""
        if not self.active:
            buckets.setdefault("all", []).extend(new)
            return
        if self.chunksize == "auto":
            max_files = ceil(len(sizes) / _AUTOMATIC_BUCKETS)
            max_bytes = max(_FULL_BYTES, sum(sizes.values()) // _AUTOMATIC_BUCKETS)
        else:
            check_buckets(len(sizes), max_files := self.chunksize)
            max_bytes = sum(sizes.values()) + 1
        last = next(reversed(buckets.values()), [])
        size = sum(sizes.get(name, 0) for name in last)
        for name in new:
            if not last or len(last) >= max_files or size >= max_bytes:
                key = bucket_key(name, max_files)
                while key in buckets:  # named for a file that left it, and has come back
                    key += "+"
                last, size = buckets.setdefault(key, []), 0
            last.append(name)
            size += sizes[name]
