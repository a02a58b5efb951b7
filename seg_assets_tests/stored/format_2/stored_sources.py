"""The functions that the stored project reads."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

MOMENTS = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime.max]
VALUES = {
    "text": (pa.string(), ["", "é😀\0 and more than eight bytes", "x" * 65]),
    "boolean": (pa.bool_(), [False, True, True]),
    "tinyint": (pa.int8(), [-(2**7), 0, 2**7 - 1]),
    "smallint": (pa.int16(), [-(2**15), 0, 2**15 - 1]),
    "integer": (pa.int32(), [-(2**31), 0, 2**31 - 1]),
    "bigint": (pa.int64(), [-(2**63), 2**53 + 1, 2**63 - 1]),
    "real": (pa.float32(), [-math.inf, 0.5, math.nan]),
    "double": (pa.float64(), [-0.0, 5e-324, math.nan]),
    "decimal_9": (pa.decimal128(9, 2), map(Decimal, ["-9999999.99", "0.01", "9999999.99"])),
    "decimal_18": (pa.decimal128(18, 0), map(Decimal, [1 - 10**18, 0, 10**18 - 1])),
    "decimal_38": (pa.decimal128(38, 1), map(Decimal, [f"-{'9' * 37}.9", "0.1", f"{'9' * 37}.9"])),
    "date": (pa.date32(), [date.min, date(1582, 10, 10), date.max]),
    "timestamp": (pa.timestamp("us"), MOMENTS),
    "timestamptz": (pa.timestamp("us", "UTC"), [m.replace(tzinfo=UTC) for m in MOMENTS]),
    "binary": (pa.binary(), [b"", b"\0\xff", bytes(range(64))]),
}
EVERY_TYPE = pa.table(
    {"n": range(4)} | {name: pa.array([*own, None], kind) for name, (kind, own) in VALUES.items()}
)


def every_type(segment):
    return EVERY_TYPE


def ads(segment):
    clicks = segment.first_day.day * (10 if segment.account.name == "fr" else 1)
    return pa.table({"day": [segment.first_day], "clicks": [clicks]})
