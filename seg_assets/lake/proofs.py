"""Keep the proof of each row beside its data file, in the order of that file's rows.

A file of proofs is a run of little-endian 64-bit words, and serves all the data files of one scan.
Losing it costs a whole read and no rows, so whatever is wrong with one counts as having none.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.core.errors import LoadError
from seg_assets.lake.digest import Words, row_hashes
from seg_assets.lake.records import DataFile, ProofsAt
from seg_assets.lake.store import Store
from seg_assets.lake.writer import UNREADABLE, new_path, row_groups

MOST_PROVED_ROWS = 5_000_000
"""A larger data file gets no proofs, since all of them are held in memory to patch it."""

WORD = np.dtype("<u8")


class ProofSink:
    """Writes the proofs of one data file after another. After an error it leaves no file."""

    def __init__(self, store: Store) -> None:
        self._store, self.path = store, new_path("proofs")
        self._file: Any = None
        self._start = self._written = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        if self._file is None:
            return
        if not failed:
            with self._store.explained():
                self._file.close()
            return
        with suppress(Exception):  # the first error is the one to report
            self._file.close()
        with suppress(LoadError):
            self._store.delete(self.path)

    def write(self, proofs: Words) -> None:
        if not len(proofs):
            return
        with self._store.explained():
            if self._file is None:
                self._file = self._store.create(self.path)
            self._file.write(proofs.astype(WORD, copy=False).tobytes())
        self._written += len(proofs)

    def attach(self, data_file: DataFile) -> DataFile:
        """The data file, with the proofs that were written since the last call as its own."""
        start, self._start = self._start, self._written
        assert self._written - start == data_file.rows
        return replace(data_file, proofs=ProofsAt(self.path, start) if data_file.rows else None)


def read_proofs(store: Store, data_files: Mapping[int, DataFile]) -> dict[int, Words]:
    """The proofs of those of these data files that have them."""
    proofs = {n: np.empty(0, np.uint64) for n, file in data_files.items() if not file.rows}
    by_path = defaultdict(list)
    for number, data_file in data_files.items():
        if data_file.proofs:
            by_path[data_file.proofs.path].append((data_file.proofs.start, data_file.rows, number))
    for path, places in by_path.items():
        with suppress(OSError), store.open(path) as file:
            for start, rows, number in sorted(places):
                file.seek(start * WORD.itemsize)
                if len(data := file.read(rows * WORD.itemsize)) == rows * WORD.itemsize:
                    proofs[number] = np.frombuffer(data, WORD)
    return proofs


def moved_to_published(
    store: Store, schema: pa.Schema, new: Mapping[int, DataFile], published: Mapping[int, DataFile]
) -> dict[int, DataFile]:
    """The new data files, except that one with the published rows gives its proofs to that file.

    A source gives unchanged rows new proofs and another order, as when it rewrites its table. The
    published file stays then, so that the table needs no commit.
    """
    same = {
        number: data_file
        for number, data_file in new.items()
        if data_file.proofs and data_file.rows <= MOST_PROVED_ROWS and number in published
        if published[number].version == data_file.version
    }
    chosen = dict(new)
    with ProofSink(store) as sink:
        for number, proofs in read_proofs(store, same).items():
            if (order := _order_of(store, schema, published[number], new[number])) is not None:
                sink.write(proofs[order])
                chosen[number] = sink.attach(published[number])
    delete_unused(store, new.values(), chosen.values())
    return chosen


def delete_unused(store: Store, written: Iterable[DataFile], used: Iterable[DataFile]) -> None:
    """Delete the files that were written, except those that the used data files refer to."""
    needed = {path for data_file in used for path in data_file.all_paths}
    store.each(store.delete, {path for f in written for path in f.all_paths} - needed)


def with_proofs(table: pa.Table, proofs: Words) -> pa.Table:
    """The table with the proofs as its last column."""
    column = pa.Array.from_buffers(pa.uint64(), len(proofs), [None, pa.py_buffer(proofs)])
    return table.append_column("proof", column)


def split_proofs(table: pa.Table) -> tuple[pa.Table, Words]:
    """Undo `with_proofs`."""
    last = table.num_columns - 1
    return table.remove_column(last), table.column(last).to_numpy()


def positions_of(hashes: Words, among: Words) -> NDArray[np.int32] | None:
    """For each hash, a position of its own in `among`. None unless the two have the same hashes."""
    if len(hashes) != len(among):
        return None
    positions = np.empty(len(hashes), np.int32)
    positions[np.argsort(hashes)] = np.argsort(among)
    return positions if np.array_equal(among[positions], hashes) else None


def _order_of(
    store: Store, schema: pa.Schema, old: DataFile, new: DataFile
) -> NDArray[np.int32] | None:
    """For each row of the old file, its position in the new one. None if one is damaged."""
    try:
        old_hashes, new_hashes = (
            np.concatenate([row_hashes(table) for table in row_groups(store, file, schema)])
            for file in (old, new)
        )
    except UNREADABLE:
        return None
    return positions_of(old_hashes, new_hashes)
