"""Parquet as chunks of the types that Delta has. Any other type is carried as text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seg_assets.sources.files.formats.chunk import Chunk, Spelling, column_names
from seg_assets.sources.files.formats.json_lines import to_json
from seg_assets.sources.files.options import ReadOptions, bad_file
from seg_assets.sql.types import INSTANT, MAX_PRECISION, TIMESTAMP

_CHUNK_ROWS = 32_768
_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


def read_parquet(file: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    with path.open("rb") as stream:
        try:
            reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            names = column_names(file, None, reader.schema_arrow.names)
            batches = reader.iter_batches(_CHUNK_ROWS, use_threads=False)
            row = 1
            for batch in (
                batches if reader.metadata.num_rows else [reader.schema_arrow.empty_table()]
            ):
                table = pa.table(batch).combine_chunks()
                columns = [
                    _column(file, name, column.combine_chunks(), options)
                    for name, column in zip(names, table.columns, strict=True)
                ]
                lines = np.arange(row, row := row + len(table))
                yield Chunk(pa.Table.from_arrays(columns, names), lines, Spelling(typed=True))
        except (pa.ArrowException, OSError) as error:
            raise bad_file(
                file, None, f"it is no Parquet file that can be read ({error}). Write it again."
            ) from None


def _column(file: str, name: str, array: pa.Array, options: ReadOptions) -> pa.Array:
    try:
        array = _for_delta(array)
    except OverflowError:
        problem = f"{name} holds a time beyond any calendar. Check its unit, and write it again."
        raise bad_file(file, None, problem) from None
    if options.null_values and array.type == pa.string():
        return pc.if_else(pc.is_in(array, pa.array(options.null_values)), None, array)
    return array


def _for_delta(array: pa.Array) -> pa.Array:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _for_delta(array.dictionary_decode())
    if types.is_unsigned_integer(kind):
        return array.cast(_SIGNED[kind.bit_width])
    if types.is_timestamp(kind):
        try:
            return array.cast(INSTANT if kind.tz else TIMESTAMP)
        except pa.ArrowInvalid:
            if kind.unit != "ns":
                raise OverflowError from None
            return array.cast(pa.string())
    if types.is_duration(kind):
        return pc.binary_join_element_wise(array.cast(pa.int64()).cast(pa.string()), kind.unit, " ")
    if types.is_date(kind):
        return array.cast(pa.date32())
    if types.is_float16(kind):
        return array.cast(pa.float32())
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= MAX_PRECISION:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if (
        types.is_large_binary(kind)
        or types.is_fixed_size_binary(kind)
        or types.is_binary_view(kind)
    ):
        return array.cast(pa.binary())
    if types.is_signed_integer(kind) or types.is_floating(kind) or types.is_null(kind):
        return array
    if kind in (pa.bool_(), pa.string(), pa.binary()):
        return array
    if types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        spell = to_json if types.is_nested(kind) else str
        return pa.array([v if v is None else spell(v) for v in array.to_pylist()], pa.string())
    return array.cast(pa.string())
