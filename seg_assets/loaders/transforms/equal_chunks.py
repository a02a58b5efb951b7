"""Find data files whose used columns are stored as the very same bytes.

A file that was written anew for a change in other columns mostly has its rows in the same order.
Comparing its Parquet column chunks takes a fraction of the time of decoding and hashing the rows.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import pyarrow.parquet as pq
from xxhash import xxh3_128

from seg_assets.lake.records import Columns, DataFile
from seg_assets.lake.store import Store

LEAST_ROWS = 10_000
"""A smaller file is quicker to decode than to look at twice."""

Sides = tuple[list[DataFile], list[DataFile]]
"""Old files and new files."""


def without_equal_chunks(
    store: Store, columns: Columns, old: Sequence[DataFile], new: Sequence[DataFile]
) -> Sides:
    """The files, less the pairs of an old and a new one that have the same bytes in `columns`."""
    large = [
        [file for file in side if file.rows >= LEAST_ROWS and set(columns) <= set(file.columns)]
        for side in (old, new)
    ]
    paired = _paired((large[0], large[1]), lambda file: file.rows)
    for with_bytes in (False, True):  # the footers first, which rule out most files that differ
        paths = [file.path for side in paired for file in side if file.path]
        hashes = store.each(partial(_chunks_hash, store, columns, with_bytes), paths)
        paired = _paired(paired, lambda file: hashes[file.path or ""])  # noqa: B023
    equal = {file.path for side in paired for file in side}
    return [f for f in old if f.path not in equal], [f for f in new if f.path not in equal]


def _paired(sides: Sides, key: Callable[[DataFile], Hashable]) -> Sides:
    """The files whose key the two sides have equally often."""
    old, new = (Counter(map(key, side)) for side in sides)
    kept = [[file for file in side if old[key(file)] == new[key(file)]] for side in sides]
    return kept[0], kept[1]


def _chunks_hash(store: Store, columns: Columns, with_bytes: bool, path: str) -> int:
    """A hash of how a file stores these columns and, if asked, of the bytes themselves."""
    hasher = xxh3_128()
    with store.open(path) as file:
        footer = pq.read_metadata(file)
        positions = {name: position for position, name in enumerate(footer.schema.names)}
        for group in map(footer.row_group, range(footer.num_row_groups)):
            hasher.update(f"{group.num_rows} rows".encode())
            for chunk in (group.column(positions[name]) for name, _ in columns):
                size = chunk.total_compressed_size
                hasher.update(f"{chunk.physical_type} {chunk.compression} {size};".encode())
                if with_bytes:
                    file.seek(_start(chunk))
                    hasher.update(file.read(size))
    return hasher.intdigest()


def _start(chunk: Any) -> int:
    return int(
        chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset
    )
