"""Rows as PostgreSQL's COPY takes them.

The binary format spares the server two fifths of its work, and is used where every column has a
type that is written here. Any other table goes as CSV, which the server reads into any type.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from seg_assets.destinations.columns import TargetColumn, as_text
from seg_assets.sql.types import DIGITS_IN_64_BITS

_PIECE_ROWS = 8_192
_CSV = csv.WriteOptions(include_header=False, batch_size=_PIECE_ROWS)
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_NULL = b"\xff" * 4
_DAYS_TO_2000 = 10_957
_NEGATIVE = 0x4000

Encoder = Callable[[pa.Array], list[pa.Array]]
"""Encodes a column as binary arrays that, joined, are each value's length and then its bytes."""


def copy_input(
    columns: Sequence[TargetColumn], tables: Iterable[pa.Table]
) -> tuple[str, Iterator[bytes]]:
    """The name of the COPY format for these columns, and the rows in that format."""
    encoders = list(filter(None, map(_encoder, columns)))
    pieces = (piece for table in tables for piece in table.to_batches(_PIECE_ROWS) if len(piece))
    if len(encoders) == len(columns):
        return "binary", _as_binary(encoders, pieces)
    return "csv", map(_as_csv, pieces)


def _as_csv(piece: pa.RecordBatch) -> bytes:
    for at, field in enumerate(piece.schema):
        if field.type == pa.binary():
            hexed = pc.binary_join_element_wise("\\x", as_text(piece[at]), "")
            piece = piece.set_column(at, field.name, hexed)
    csv.write_csv(piece, sink := pa.BufferOutputStream(), _CSV)
    return bytes(sink.getvalue())


def _as_binary(encoders: Sequence[Encoder], pieces: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield _HEADER
    count = len(encoders).to_bytes(2)
    for piece in pieces:
        fields = [
            a
            for encode, values in zip(encoders, piece.columns, strict=True)
            for a in encode(values)
        ]
        rows = pc.binary_join_element_wise(count, *fields, b"")
        _, offsets, data = rows.buffers()
        yield bytes(data[: np.frombuffer(offsets, np.int32)[len(rows)]])
    yield _TRAILER


def _encoder(column: TargetColumn) -> Encoder | None:
    declared, kind = column.declared, column.source.type
    name = re.sub(r"\(.*\)", "", declared.sql)
    if declared.family in ("text", "binary") and name != "citext":
        return _bytes
    if declared.family == "decimal":
        short = declared.size is not None and declared.size <= DIGITS_IN_64_BITS
        return _numeric if short and 0 <= (declared.scale or 0) <= (declared.size or 0) else None
    if declared.family in ("timestamp", "instant"):
        return partial(_number, pa.int64(), ">i8", _DAYS_TO_2000 * 86_400 * 10**6)
    if name == "date":
        return partial(_number, pa.int32(), ">i4", _DAYS_TO_2000)
    sizes = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
    # What may be out of range goes as text, so that the server names the column.
    if name in sizes and pa.types.is_integer(kind) and kind.bit_width <= sizes[name].bit_width:
        return partial(_number, sizes[name], f">i{sizes[name].byte_width}", 0)
    plain = {
        "real": (pa.float32(), ">f4"),
        "double precision": (pa.float64(), ">f8"),
        "boolean": (pa.int8(), "i1"),
    }
    return partial(_number, *plain[name], 0) if name in plain else None


def _bytes(values: pa.Array) -> list[pa.Array]:
    lengths = pc.binary_length(values).fill_null(-1).to_numpy().astype(">i4")
    return [_cells(lengths), values.cast(pa.binary()).fill_null(b"")]


def _number(kind: pa.DataType, layout: str, epoch: int, values: pa.Array) -> list[pa.Array]:
    numbers = values.cast(kind).fill_null(0).to_numpy()
    cells = np.empty(len(values), [("length", ">i4"), ("value", layout)])
    cells["length"], cells["value"] = cells.itemsize - 4, numbers - epoch if epoch else numbers
    return [_or_null(cells, values)]


def _numeric(values: pa.Array) -> list[pa.Array]:
    """Encode decimals as groups of four digits around the point. The server drops zero groups."""
    scale = values.type.scale
    before, after = -(-(values.type.precision - scale) // 4), -(-scale // 4)
    digits = np.frombuffer(values.buffers()[1], np.int64, len(values) * 2, values.offset * 16)[::2]
    cells = np.empty((len(values), 6 + before + after), ">u2")
    cells[:, :6] = 0, cells.shape[1] * 2 - 4, before + after, (before - 1) % 2**16, 0, scale
    cells[:, 4] = (digits < 0) * _NEGATIVE
    rest = np.abs(digits)
    for at in reversed(range(before + after)):
        places = (scale % 4 or 4) if at == before + after - 1 else 4
        ahead = rest // 10**places
        cells[:, 6 + at], rest = (rest - ahead * 10**places) * 10 ** (4 - places), ahead
    return [_or_null(cells, values)]


def _or_null(cells: NDArray[Any], values: pa.Array) -> pa.Array:
    encoded = _cells(cells)
    return pc.if_else(values.is_valid(), encoded, _NULL) if values.null_count else encoded


def _cells(cells: NDArray[Any]) -> pa.Array:
    """A binary array with the bytes of each row of `cells`."""
    width = cells.nbytes // len(cells)
    offsets = np.arange(0, cells.nbytes + 1, width, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)
