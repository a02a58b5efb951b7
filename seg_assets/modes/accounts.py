"""`accounts`: buckets of a connection's accounts. An account stays in its bucket."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from seg_assets.core.plan import check_buckets
from seg_assets.core.settings import Texts
from seg_assets.modes.base import ChunkSize, Mode, in_buckets
from seg_assets.modes.value_list import fill_buckets


class Accounts(Mode):
    """One segment for each account of the connection, or for each `chunksize` accounts."""

    type: Literal["accounts"] = "accounts"
    values: Texts = ()
    chunksize: ChunkSize = 1

    cuts_by_key: ClassVar[bool] = False
    _accumulates: ClassVar[bool] = True

    def layout(self) -> str:
        return f"accounts by {self.chunksize if self.active else 'all'}"

    def in_words(self) -> str:
        return in_buckets("account", self.chunksize)

    def place(self, buckets: dict[str, list[str]], new: Sequence[str]) -> None:
        """Add the new accounts to the last bucket, and to more buckets as needed."""
        if not self.active:
            buckets.setdefault("all", []).extend(new)
            return
        check_buckets(len(new) + sum(map(len, buckets.values())), self.chunksize)
        fill_buckets(buckets, new, self.chunksize)
