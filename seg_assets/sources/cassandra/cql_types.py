"""CQL types, and how their values convert from and to the bytes of the native protocol.

The driver's own decoding fails a whole page on a timestamp outside Python's years, and gives NULL
for an empty value. Here such a value becomes text, which a column of another type refuses by name.
"""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from ipaddress import ip_address
from itertools import cycle, zip_longest
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from cassandra import cqltypes
from cassandra.marshal import varint_pack, vints_unpack

from seg_assets.core.errors import ConfigError
from seg_assets.core.values import as_text
from seg_assets.sources.json_text import Number, to_json
from seg_assets.sql.types import INSTANT, MAX_PRECISION

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DAY_MS = 86_400_000
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats
_MOST_ZEROS = 1_000
_LONGEST_KEY = 65_535
_WIDTHS = {"tinyint": 1, "smallint": 2, "int": 4, "bigint": 8, "float": 4, "double": 8}
_NESTED = ("list", "set", "map", "tuple", "vector")


@dataclass(frozen=True)
class CqlType:
    """A column's CQL type, with the types of its parts if it is a collection or a user type."""

    name: str
    parts: tuple["CqlType", ...] = ()
    fields: tuple[str, ...] = ()

    @classmethod
    def of(cls, driver_type: Any) -> "CqlType":
        """Convert the driver's class for a type. A type that is unknown here is read as bytes."""
        if issubclass(driver_type, cqltypes.VectorType):
            part = cls.of(driver_type.subtype)
            return cls("vector", (part,)) if part.name in ("float", "double") else cls("blob")
        parts = tuple(map(cls.of, driver_type.subtypes))
        if issubclass(driver_type, cqltypes.UserType):
            return cls("user type", parts, tuple(driver_type.fieldnames))
        name = "text" if driver_type.typename == "varchar" else driver_type.typename
        return cls(name, parts) if name in (*_SCALARS, *_NESTED) else cls("blob")

    @property
    def arrow(self) -> pa.DataType:
        return pa.string() if self.parts else _SCALARS[self.name][0]

    def decode(self, cell: bytes | None) -> Any:
        """A cell's value. A collection, a tuple or a user type becomes JSON text."""
        if cell is None:
            return None
        if not cell and self.name != "blob":
            return ""
        return to_json(self._nested(cell)) if self.parts else _SCALARS[self.name][1](cell)

    def encode(self, value: Any) -> bytes | None:
        """A partition key's bytes, for one of KEY_TYPES. None if no row can have the value."""
        try:
            cell = None if value is None else self._encode(value)
        except OverflowError:
            return None
        except ValueError:
            raise ConfigError(f"{value!r} is not a valid {self.name}. Correct it.") from None
        if not cell or len(cell) > _LONGEST_KEY:
            return None
        if (loaded := self.decode(cell)) == value:
            return cell
        if isinstance(value, str):  # it would not find its rows in the lake
            raise ConfigError(
                f"the {self.name} {value!r} is loaded as {loaded!r}. Write it that way."
            )
        return None

    def _encode(self, value: Any) -> bytes:
        match self.name:
            case "text" | "ascii":
                return str(value).encode("ascii" if self.name == "ascii" else "utf-8")
            case "uuid" | "timeuuid":
                return UUID(value).bytes
            case "inet":
                return ip_address(value).packed
            case "blob":
                return bytes(value)
            case "boolean":
                return bytes([value])
            case "date":
                return int((value - _EPOCH.date()).days + 2**31).to_bytes(4)
            case "timestamp":
                return int((value - _EPOCH) // _MILLISECOND).to_bytes(8, signed=True)
            case "varint":
                return bytes(varint_pack(int(value)))
            case _:
                return int(value).to_bytes(_WIDTHS[self.name], signed=True)

    def _nested(self, cell: bytes | None) -> Any:
        if not (cell and self.parts):
            value = self.decode(cell)
            if isinstance(value, float):
                text = str(np.float32(value) if self.name == "float" else value)
                return Number(text) if math.isfinite(value) else text
            return value
        if self.name == "vector":
            [part], width = self.parts, _WIDTHS[self.parts[0].name]
            return [
                part._nested(cell[offset : offset + width]) for offset in range(0, len(cell), width)
            ]
        if self.name in ("tuple", "user type"):
            # A value that is older than a field ends before it.
            cells = list(_cells(cell, 0))[: len(self.parts)]
            values = [p._nested(c) for p, c in zip_longest(self.parts, cells) if p]
            return dict(zip(self.fields, values, strict=True)) if self.fields else values
        values = [part._nested(item) for part, item in zip(cycle(self.parts), _cells(cell, 4))]
        if self.name != "map":
            return values
        key_as_text = to_json if self.parts[0].parts else as_text
        return dict(zip(map(key_as_text, values[::2]), values[1::2], strict=True))


def _cells(data: bytes, offset: int) -> Iterator[bytes | None]:
    """The length-prefixed items of a collection or a tuple, from this offset on."""
    while offset < len(data):
        size = decode_integer(data[offset : offset + 4])
        start, offset = offset + 4, offset + 4 + max(size, 0)
        yield None if size < 0 else data[start:offset]


def decode_integer(cell: bytes) -> int:
    return int.from_bytes(cell, signed=True)


def _decimal(cell: bytes) -> Decimal | str:
    scale = decode_integer(cell[:4])
    sign, digits, _ = Decimal(decode_integer(cell[4:])).as_tuple()
    number = Decimal((sign, digits, -scale))
    return number if abs(scale) <= _MOST_ZEROS else str(number)


def _moment(milliseconds: int, *, day_only: bool = False) -> date | str:
    """A timestamp or a date, or its text if the year is outside Python's range."""
    cycles = 0
    try:
        moment = _EPOCH + milliseconds * _MILLISECOND
    except OverflowError:
        cycles, milliseconds = divmod(milliseconds, _DAYS_IN_400_YEARS * _DAY_MS)
        moment = _EPOCH + milliseconds * _MILLISECOND
    value = moment.date() if day_only else moment
    return f"{moment.year + 400 * cycles:+06}{str(value)[4:]}" if cycles else value


def _time(cell: bytes) -> str:
    seconds, nanoseconds = divmod(decode_integer(cell), 10**9)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanoseconds:09}"


def _duration(cell: bytes) -> str:
    parts = vints_unpack(cell)  # all of one sign
    months, days, nanoseconds = map(abs, parts)
    seconds = f"{nanoseconds // 10**9}.{nanoseconds % 10**9:09}".rstrip("0").rstrip(".")
    sign = "-" if min(parts) < 0 else ""
    return f"{sign}P{months}M{days}DT{seconds}S"


_WIDEST_INTEGER = pa.decimal128(MAX_PRECISION, 0)
_SCALARS: dict[str, tuple[pa.DataType, Callable[[bytes], Any]]] = {
    "text": (pa.string(), bytes.decode),
    "ascii": (pa.string(), bytes.decode),
    "blob": (pa.binary(), bytes),
    "boolean": (pa.bool_(), any),
    "tinyint": (pa.int8(), decode_integer),
    "smallint": (pa.int16(), decode_integer),
    "int": (pa.int32(), decode_integer),
    "bigint": (pa.int64(), decode_integer),
    "counter": (pa.int64(), decode_integer),
    "varint": (_WIDEST_INTEGER, lambda cell: Decimal(decode_integer(cell))),
    "decimal": (_WIDEST_INTEGER, _decimal),
    "float": (pa.float32(), lambda cell: struct.unpack(">f", cell)[0]),
    "double": (pa.float64(), lambda cell: struct.unpack(">d", cell)[0]),
    "timestamp": (INSTANT, lambda cell: _moment(decode_integer(cell))),
    "date": (pa.date32(), lambda c: _moment((int.from_bytes(c) - 2**31) * _DAY_MS, day_only=True)),
    "time": (pa.string(), _time),
    "duration": (pa.string(), _duration),
    "uuid": (pa.string(), lambda cell: str(UUID(bytes=cell))),
    "timeuuid": (pa.string(), lambda cell: str(UUID(bytes=cell))),
    "inet": (pa.string(), lambda cell: str(ip_address(cell))),
}
KEY_TYPES = (
    *("text", "ascii", "uuid", "timeuuid", "inet", "blob", "boolean", "date", "timestamp"),
    *("tinyint", "smallint", "int", "bigint", "varint"),
)
