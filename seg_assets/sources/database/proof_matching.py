"""Find the rows by which a data file differs from its source, from the proofs of both.

To spare the network, the source lists only a prefix of each proof. Wherever the two sides have a
prefix a different number of times, all our rows with it are stale, and all the source's are
fetched. That also settles duplicate rows, and two proofs that share a prefix. It misses only a row
that left and one that came with the same prefix, which the check of the fingerprint then notices.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seg_assets.core.protocols import Prefixes
from seg_assets.lake.digest import Words

SHORT_PREFIX, WHOLE_PROOF = 32, 64
"""In bits."""

_ACCEPTED_MISS_RATE = 0.05
_ROWS_AT_ONCE = 500_000
_FILTER_BITS = 20


@dataclass(frozen=True)
class Matching:
    """How one data file's rows differ from those that the source has now."""

    bits: int
    stale: NDArray[np.bool_]
    """For each row of the file, whether it has to go."""
    wanted: Prefixes
    """The sorted prefixes whose rows have to be fetched."""
    wanted_rows: int

    @property
    def may_miss(self) -> bool:
        """Whether so many rows left and came that two of them may well share a prefix."""
        pairs = int(np.count_nonzero(self.stale)) * len(self.wanted)
        return bool(pairs > _ACCEPTED_MISS_RATE * 2**self.bits)

    def is_wanted(self, proofs: Words) -> NDArray[np.bool_]:
        return among(prefixes_of(proofs, self.bits), self.wanted)


def match(proofs: Words, listed: Prefixes, bits: int) -> Matching:
    """Compare a data file's proofs with the prefixes that the source has listed."""
    ours = prefixes_of(proofs, bits)
    differing = _differing(ours, listed)
    wanted = listed[among(listed, differing)]
    return Matching(bits, among(ours, differing), _distinct(wanted), len(wanted))


def prefixes_of(proofs: Words, bits: int) -> Prefixes:
    return (proofs >> np.uint64(64 - bits)).astype(f"u{bits // 8}")


def among(values: Prefixes, members: Prefixes) -> NDArray[np.bool_]:
    """Like `np.isin` for sorted members, and several times as quick where they are few."""
    shift = values.dtype.type(
        values.itemsize * 8 - min(_FILTER_BITS, len(members).bit_length() + 6)
    )
    starts_one = np.zeros(2 ** (values.itemsize * 8 - int(shift)), np.bool_)
    starts_one[members >> shift] = True
    result = starts_one.take(values >> shift)
    candidates = values[result]
    places = np.searchsorted(members, candidates)
    result[result] = members.take(places, mode="clip") == candidates if len(members) else False
    return result


def _differing(ours: Prefixes, theirs: Prefixes) -> Prefixes:
    """The values that the two sides have a different number of times, sorted."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    # Range by range, to bound the memory.
    edges = _distinct(ours[_ROWS_AT_ONCE::_ROWS_AT_ONCE])
    ranges = (np.split(side, np.searchsorted(side, edges)) for side in (ours, theirs))
    return np.concatenate([_differing_sorted(*pair) for pair in zip(*ranges, strict=True)])


def _differing_sorted(ours: Prefixes, theirs: Prefixes) -> Prefixes:
    both = np.sort(np.concatenate([ours, theirs]))
    repeats = both[1:] == both[:-1]
    # Most values are on each side once. Only the others are counted.
    alone = np.ones(len(both), np.bool_)
    alone[1:] &= ~repeats
    alone[:-1] &= ~repeats
    repeated = (side[1:][side[1:] == side[:-1]] for side in (ours, theirs))
    suspects = _distinct(np.concatenate([both[alone], *repeated]))
    return suspects.compress(_counts(ours, suspects) != _counts(theirs, suspects))


def _counts(side: Prefixes, values: Prefixes) -> Any:
    return np.searchsorted(side, values, "right") - np.searchsorted(side, values, "left")


def _distinct(values: Prefixes) -> Prefixes:
    """Sorted, and each once. `np.unique` hashes, which is slower than sorting."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
