"""The token ring: which CQL bounds select a range of tokens, and which rows a range holds.

No row has the minimum token. As an upper bound it means the end of the ring, so `<= minimum` would
select every row. Bounds made here never use it so, and never wrap around.
"""

import os
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from seg_assets.core.slices import KeyRange

_TOKEN_BYTES = 17


@dataclass(frozen=True)
class TokenRing:
    """The range of tokens that a partitioner gives, and their CQL type."""

    minimum: int
    maximum: int
    token_type: str

    def bounds(self, piece: KeyRange) -> tuple[int, int] | None:
        """The bounds for `token > first AND token <= second`, or None if no token is in range."""
        start, stop = piece.start, piece.stop
        assert isinstance(start, int | None) and isinstance(stop, int | None)
        after = self.minimum if start is None else max(start - 1, self.minimum)
        last = self.maximum if stop is None else min(stop - (not piece.closed), self.maximum)
        return (after, last) if after < last else None


RINGS = {
    "Murmur3Partitioner": TokenRing(-(2**63), 2**63 - 1, "bigint"),
    "RandomPartitioner": TokenRing(-1, 2**127, "varint"),
}


class TokenIndex:
    """Every row's token in order, for counting and cutting. It is a file, so memory stays flat."""

    def __init__(self, ring: TokenRing, pages: Iterable[Iterable[int]], file: IO[bytes]) -> None:
        self._ring, self._file = ring, file
        for tokens in pages:
            file.write(b"".join(token.to_bytes(_TOKEN_BYTES, signed=True) for token in tokens))
        file.flush()
        self._rows = range(file.tell() // _TOKEN_BYTES)

    def count(self, piece: KeyRange) -> int:
        return len(self._within(piece))

    def every_nth(self, piece: KeyRange, n: int) -> list[int]:
        """Edges about `n` rows apart. A partition has one token, so none is cut in two."""
        tokens = dict.fromkeys(map(self._token, self._within(piece)[::n]))
        return list(tokens)[1:]

    def _within(self, piece: KeyRange) -> range:
        if (bounds := self._ring.bounds(piece)) is None:
            return range(0)
        first, stop = (bisect_left(self._rows, bound + 1, key=self._token) for bound in bounds)
        return range(first, stop)

    def _token(self, row: int) -> int:
        stored = os.pread(self._file.fileno(), _TOKEN_BYTES, row * _TOKEN_BYTES)
        return int.from_bytes(stored, signed=True)
