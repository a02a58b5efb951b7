"""Parse a batch of flat JSON objects in Arrow, where that gives just what the exact way gives.

Arrow's parser is lenient and rounds. So a pattern first has to match every message: one object on
one line, with known fields only, each spelled so that its column holds it as it is.
"""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from seg_assets.core.errors import UnfitValueError
from seg_assets.sources.json_text import STRING
from seg_assets.sql.convert import ARROW_ERRORS, convert
from seg_assets.sql.types import INSTANT, TIMESTAMP

_MOST_FIELDS = 200
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = _DAY + r"[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_PLAIN = {
    pa.string(): (STRING, pa.string()),
    pa.bool_(): ("true|false", pa.bool_()),
    pa.float64(): (r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?(?:[eE][-+]?\d\d?)?", pa.float64()),
    pa.date32(): (f'"{_DAY}"', pa.string()),
    TIMESTAMP: (f'"{_TIME}"', pa.string()),
    INSTANT: (rf'"{_TIME}(?:Z|[+-]\d\d(?::?\d\d)?)"', pa.string()),
}


def parse_flat(values: pa.Array, fields: Sequence[pa.Field]) -> list[pa.Array] | None:
    """A column for each field, or None if the messages need the exact way.

    A field of the null type takes nothing but null. A tombstone has no fields.
    """
    if not 0 < len(fields) <= _MOST_FIELDS:
        return None
    ways = [_way(field.type) for field in fields]
    members = "|".join(
        f"{_literal(field.name)} *: *(?:null|{pattern})"
        for field, (pattern, _) in zip(fields, ways, strict=True)
    )
    pattern = rf"^\{{ *(?:(?:{members}) *(?:, *(?:{members}) *)*)?\}}\n?$"
    parsed = pa.schema([f.with_type(kind) for f, (_, kind) in zip(fields, ways, strict=True)])
    try:
        values = values.fill_null(b"{}")
        if not all(pc.match_substring_regex(v, pattern).false_count == 0 for v in _probes(values)):
            return None
        # Arrow needs nothing between one object and the next.
        ends = pa.Array.from_buffers(pa.int32(), len(values) + 1, [None, values.buffers()[1]])
        data = values.buffers()[2][ends[values.offset].as_py() : ends[-1].as_py()]
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(parsed, True, "error"),
        )
        table.validate(full=True)
        columns = [column.combine_chunks() for column in table.columns]
        return [convert(*pair) for pair in zip(columns, fields, strict=True)]
    except (*ARROW_ERRORS, UnfitValueError):
        return None


def _probes(values: pa.Array) -> tuple[pa.Array, ...]:
    return values[:16], values[16:]


def _way(kind: pa.DataType) -> tuple[str, pa.DataType]:
    """How a value has to be spelled, and what Arrow parses it as."""
    if pa.types.is_integer(kind):
        return r"-?[1-9]\d{0,17}|0", pa.int64()
    if pa.types.is_decimal(kind) and 0 < kind.scale < kind.precision:
        whole = kind.precision - kind.scale
        return rf"-?(?:0|[1-9]\d{{0,{whole - 1}}})(?:\.\d{{1,{kind.scale}}})?", kind
    return _PLAIN.get(kind, ("null", pa.string()))


def _literal(name: str) -> str:
    spelled = json.dumps(name, ensure_ascii=False).encode()
    return "".join(f"\\x{byte:02x}" for byte in spelled)
