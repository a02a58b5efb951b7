"""Compare two multisets of 64-bit hashes, an old one and a new one, in bounded memory.

This is an external sort: sorted runs go to a temporary file, and are read back one range of hashes
at a time. A hash's lowest bit is replaced by its side, so that one sort brings both sides together.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

from seg_assets.lake.digest import Words

OLD, NEW = 0, 1

_RUN_HASHES = 2**20
_RANGE_HASHES = 2**16  # a range's work arrays stay in the processor's cache
_MOST_RANGES = 2**10
_FILTER_BITS = 24
_ONE = np.uint64(1)

Counts = NDArray[np.int64]


class HashFilter:
    """A set of hashes in fixed memory. It has all that were added, and by chance a few more."""

    def __init__(self) -> None:
        self._slots = np.zeros(2**_FILTER_BITS, np.bool_)

    def add(self, hashes: Words) -> None:
        self._slots[_slot(hashes)] = True

    def has(self, hashes: Words) -> NDArray[np.bool_]:
        return self._slots[_slot(hashes)]


@dataclass(frozen=True)
class _Run:
    """Distinct hashes, sorted, in the temporary file. If any came repeatedly, counts follow."""

    position: int
    cuts: NDArray[np.int32]
    """Where each range of hashes starts within the run, and where the last one ends."""
    has_counts: bool


class HashBalance:
    """Takes the hashes of both sides, about `expected` in all, and tells which they share."""

    def __init__(self, expected: int) -> None:
        ranges = min(expected // _RANGE_HASHES + 1, _MOST_RANGES)
        self._starts = np.array([2**63 * n // ranges * 2 for n in range(ranges)], np.uint64)
        self._held: list[Words] = []
        self._held_count = 0
        self._runs: list[_Run] = []
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def add(self, hashes: Words, side: int) -> None:
        self._held.append(hashes | _ONE if side == NEW else hashes & ~_ONE)
        self._held_count += len(hashes)
        if self._held_count >= _RUN_HASHES:
            self._spill()

    def count_shared(self, shared: HashFilter | None = None) -> int:
        """The size of the two sides' intersection, whose hashes are added to `shared`."""
        total = 0
        for hashes, counts in self._ranges():
            pairs = _pairs(hashes)
            if counts is None:
                total += len(pairs)
            else:
                total += int(np.minimum(counts[pairs], counts[pairs + 1]).sum())
            if shared:
                shared.add(hashes[pairs])
        return total

    def unbalanced(self) -> HashFilter:
        """The hashes that one side has more often than the other."""
        found = HashFilter()
        for hashes, counts in self._ranges():
            pairs = _pairs(hashes)
            if counts is not None:
                pairs = pairs[counts[pairs] == counts[pairs + 1]]
            found.add(np.delete(hashes, np.concatenate([pairs, pairs + 1])))
        return found

    def repeated(self, most: int) -> Words | None:
        """The hashes that one side has several times, or None if there are over `most`."""
        found = np.empty(0, np.uint64)
        for hashes, counts in self._ranges():
            if counts is not None:
                found = np.append(found, hashes[counts > 1])
            if len(found) > most:
                return None
        return found

    def _take_held(self) -> tuple[Words, Counts | None]:
        hashes = np.concatenate([np.empty(0, np.uint64), *self._held])
        self._held, self._held_count = [], 0
        return _distinct(hashes, None)

    def _spill(self) -> None:
        hashes, counts = self._take_held()
        self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        cuts = np.append(hashes.searchsorted(self._starts), len(hashes)).astype(np.int32)
        self._runs.append(_Run(file.tell(), cuts, counts is not None))
        file.write(hashes.data)
        if counts is not None:
            file.write(counts.data)

    def _ranges(self) -> Iterator[tuple[Words, Counts | None]]:
        """The result of `_distinct` for each range of hashes."""
        if not self._runs:
            yield self._take_held()
            return
        self._spill()
        has_counts = any(run.has_counts for run in self._runs)
        for at in range(len(self._starts)):
            hashes = np.concatenate([self._read(run, at) for run in self._runs])
            counts = [self._read_counts(run, at) for run in self._runs if has_counts]
            yield _distinct(hashes, np.concatenate(counts) if counts else None)

    def _read(self, run: _Run, at: int, skipped: int = 0) -> Words:
        assert self._file
        start, stop = run.cuts[at : at + 2].tolist()
        self._file.seek(run.position + 8 * (skipped + start))
        return np.frombuffer(self._file.read(8 * (stop - start)), np.uint64)

    def _read_counts(self, run: _Run, at: int) -> Counts:
        if run.has_counts:
            return self._read(run, at, skipped=int(run.cuts[-1])).view(np.int64)
        return np.ones(run.cuts[at + 1] - run.cuts[at], np.int64)


def _distinct(hashes: Words, counts: Counts | None) -> tuple[Words, Counts | None]:
    """The distinct hashes in order, and how often each came. None stands for once each."""
    if counts is None:
        hashes.sort()
    else:
        order = hashes.argsort()
        hashes, counts = hashes[order], counts[order]
    differs = hashes[1:] != hashes[:-1]
    if differs.all():
        return hashes, counts
    lasts = np.flatnonzero(np.append(differs, True))
    running_totals = lasts + 1 if counts is None else counts.cumsum()[lasts]
    return hashes[lasts], np.diff(running_totals, prepend=0)


def _pairs(hashes: Words) -> NDArray[np.intp]:
    """The positions of the old hashes that are followed by the same hash from the new side."""
    return np.flatnonzero((hashes[1:] ^ hashes[:-1]) == _ONE)


def _slot(hashes: Words) -> NDArray[np.int64]:
    return (hashes >> np.uint64(64 - _FILTER_BITS)).view(np.int64)
