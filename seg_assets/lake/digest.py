"""A hash of a table's rows that ignores their order, and how they are cut into chunks.

It is a sum of row hashes. It is part of the lake's format, and tells changes apart; it is not
meant to withstand someone who looks for a collision.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Words = NDArray[np.uint64]
"""An array of 64-bit words."""

_ODD = np.uint64(0x9FB21C651E98DF25)
_NULL = np.uint64(0xB5AD4ECEDA1CE2A9)
_SEED = np.uint64(0x243F6A8885A308D3)
_SHORT_VALUE_BYTES = 64
_BLOCK_ROWS = 16_384  # its work arrays stay in the processor's cache
_WEIGHTS = np.array(
    [xxh3_64_intdigest(bytes([n])) | 1 for n in range(_SHORT_VALUE_BYTES // 8)], np.uint64
)


def digest(table: pa.Table) -> int:
    """The sum of the hashes of a table's rows, modulo 2**64."""
    return sum(int(hashes.sum()) for hashes in _hashes_by_block(table)) % 2**64


def row_hashes(table: pa.Table) -> Words:
    """The hash of each row of a table, in order."""
    return np.concatenate([np.empty(0, np.uint64), *_hashes_by_block(table)])


def _hashes_by_block(table: pa.Table) -> Iterator[Words]:
    for batch in table.to_batches(_BLOCK_ROWS):
        if not batch.num_rows:
            continue
        hashes = np.full(batch.num_rows, _SEED)
        for column in batch.columns:
            _absorb(hashes, column)
        _mix(hashes, _SEED)
        _mix(hashes, _SEED)
        yield hashes


def _mix(hashes: Words, words: Words | np.uint64) -> None:
    hashes ^= words
    hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD


def _absorb(hashes: Words, column: pa.Array) -> None:
    """Mix a column's values into the hashes of their rows."""
    rows, start = len(column), column.offset
    buffers = column.buffers()
    nulls = _bits(buffers[0], start, rows) == 0 if column.null_count else None

    def mix(words: Words) -> None:
        _mix(hashes, words if nulls is None else np.where(nulls, _NULL, words))

    if column.type == pa.bool_():
        mix(_bits(buffers[1], start, rows).astype(np.uint64))
    elif column.type in (pa.string(), pa.binary()):
        offsets = np.frombuffer(buffers[1], np.int32, rows + 1, start * 4).astype(np.intp)
        lengths = np.diff(offsets)
        if nulls is not None:
            lengths[nulls] = 0
        mix(lengths.astype(np.uint64))
        if lengths.any():
            _absorb_bytes(hashes, memoryview(buffers[2]), offsets, lengths)
    elif (width := column.type.byte_width) == 16:
        halves = np.frombuffer(buffers[1], np.uint64, rows * 2, start * 16)
        mix(halves[::2])
        if column.type.precision > 18:
            mix(halves[1::2])
    else:
        mix(
            np.frombuffer(buffers[1], f"u{width}", rows, start * width).astype(
                np.uint64, copy=False
            )
        )


def _absorb_bytes(
    hashes: Words, data: memoryview, offsets: NDArray[np.intp], lengths: NDArray[np.intp]
) -> None:
    """Mix in text or bytes: short values for all rows at once, and long ones one by one."""
    data, starts = data[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
    if (long := np.flatnonzero(lengths > _SHORT_VALUE_BYTES)).size:
        ends = zip(starts[long].tolist(), (starts + lengths)[long].tolist(), strict=True)
        long_hashes = hashes[long]
        _mix(
            long_hashes,
            np.fromiter((xxh3_64_intdigest(data[a:b]) for a, b in ends), np.uint64, len(long)),
        )
        hashes[long] = long_hashes
        lengths[long] = 0
    if not (longest := int(lengths.max())):
        return
    # Each value as a row of words, with zeros after its end. A zero word adds nothing, so the
    # hash does not depend on the longest value in the chunk.
    count = -(-longest // 8)
    padded = b"".join((data, bytes(_SHORT_VALUE_BYTES)))
    cells = np.ndarray((len(data) + 1,), f"V{count * 8}", padded, strides=(1,))
    words = cells[starts].view(np.uint64)
    words &= _masks(count).take(lengths).view(np.uint64)
    words ^= words >> np.uint64(32)
    words *= _ODD
    words ^= words >> np.uint64(29)
    hashes += words * _WEIGHTS[0] if count == 1 else words.reshape(-1, count) @ _WEIGHTS[:count]


@cache
def _masks(count: int) -> NDArray[np.void]:
    """For each length up to `count` 64-bit words, a mask that keeps that many bytes."""
    kept = np.arange(count * 8) < np.arange(count * 8 + 1)[:, None]
    return (kept.astype(np.uint8) * np.uint8(255)).view(f"V{count * 8}").ravel()


def _bits(buffer: pa.Buffer, start: int, rows: int) -> NDArray[np.uint8]:
    """A range of an Arrow bitmap, as one byte for each bit."""
    packed = np.frombuffer(buffer, np.uint8)[start // 8 : (start + rows + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[start % 8 :][:rows]
