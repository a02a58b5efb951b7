"""The types that a SQLite column may have in the lake, given its declared type."""

import re

import pyarrow as pa

from seg_assets.sql.types import INSTANT, MAX_PRECISION, TIMESTAMP

_FALLBACK_TYPES = [pa.string(), pa.binary()]
_NUMBERS = [pa.int64(), pa.float64(), *_FALLBACK_TYPES]


def candidates(declared: str) -> list[pa.DataType]:
    """The types to try for a column, in order. It takes the first that holds all its values."""
    name = declared.upper()
    if match := re.fullmatch(r"(?:DECIMAL|NUMERIC) *\( *(\d+) *(?:, *(\d+) *)?\)", name):
        precision, scale = int(match[1]), int(match[2] or 0)
        if scale <= precision and 1 <= precision <= MAX_PRECISION:
            return [pa.decimal128(precision, scale), *_NUMBERS]
    if "BOOL" in name:
        return [pa.bool_(), *_NUMBERS]
    if name == "DATE":
        return [pa.date32(), TIMESTAMP, INSTANT, *_NUMBERS]
    if name.startswith(("DATETIME", "TIMESTAMP")):
        return [TIMESTAMP, INSTANT, *_NUMBERS]
    if "INT" in name:
        return _NUMBERS
    if re.search("CHAR|CLOB|TEXT", name):
        return _FALLBACK_TYPES
    if "BLOB" in name:
        return [pa.binary()]
    return _NUMBERS[1:] if re.search("REAL|FLOA|DOUB", name) else _NUMBERS


def predicts_values(declared: str) -> bool:
    """Whether the declared type says what the values are likely to be."""
    return "INT" in declared.upper() or candidates(declared) != _NUMBERS
