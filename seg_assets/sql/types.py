"""The Arrow types that a Delta table can hold, and their names in the `types` setting."""

import re
from collections.abc import Mapping

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, did_you_mean
from seg_assets.core.plan import KeyKind

MAX_PRECISION = 38
DIGITS_IN_64_BITS = 18
TIMESTAMP = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")

_NAMES = {
    pa.string(): ("text", "string", "varchar", "char", "character varying"),
    pa.bool_(): ("boolean", "bool"),
    pa.int8(): ("tinyint",),
    pa.int16(): ("smallint",),
    pa.int32(): ("integer", "int"),
    pa.int64(): ("bigint", "long"),
    pa.float32(): ("real",),
    pa.float64(): ("double", "double precision", "float"),
    pa.date32(): ("date",),
    TIMESTAMP: ("timestamp", "datetime", "timestamp without time zone"),
    INSTANT: ("timestamptz", "timestamp with time zone"),
    pa.binary(): ("binary", "blob", "bytea"),
}
_TYPES = {name: arrow for arrow, names in _NAMES.items() for name in names}


def parse_type(text: str) -> pa.DataType:
    """The Arrow type for a name such as `bigint` or `decimal(18,2)`."""
    name = " ".join(text.lower().split())
    if match := re.fullmatch(r"(?:decimal|numeric) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)", name):
        precision, scale = int(match[1]), int(match[2] or 0)
        if not 1 <= precision <= MAX_PRECISION or scale > precision:
            raise ConfigError(f"{text} does not fit a Delta table. Use up to 38 digits, or text.")
        return pa.decimal128(precision, scale)
    name = re.sub(r" ?\(\d+\)", "", name)
    if name not in _TYPES:
        raise ConfigError(f"{text} is not a type. {did_you_mean(name, [*_TYPES, 'decimal(18,2)'])}")
    return _TYPES[name]


def parse_types(setting: Mapping[str, str]) -> dict[str, pa.DataType]:
    """The Arrow type of each column in a table's `types` setting."""
    types = {}
    for column, text in setting.items():
        with blaming(f"types.{column}"):
            types[column] = parse_type(text)
    return types


def type_name(arrow: pa.DataType) -> str:
    if pa.types.is_decimal(arrow):
        return f"decimal({arrow.precision},{arrow.scale})"
    return _NAMES[arrow][0] if arrow in _NAMES else str(arrow)


def kind_of(arrow: pa.DataType) -> KeyKind:
    """The kind of split key that a column of this type makes."""
    if pa.types.is_integer(arrow) or (pa.types.is_decimal(arrow) and arrow.scale == 0):
        return "integer"
    if pa.types.is_decimal(arrow):
        return "decimal"
    if pa.types.is_floating(arrow):
        return "float"
    kinds: dict[pa.DataType, KeyKind] = {
        pa.date32(): "date",
        TIMESTAMP: "timestamp",
        INSTANT: "instant",
        pa.bool_(): "boolean",
        pa.binary(): "binary",
    }
    return kinds.get(arrow, "text")
