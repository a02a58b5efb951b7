"""The prefix that Schema Registry's serializers put before a value: a zero, and a schema's id.

JSON never starts with a zero byte, and it needs no schema to be read, so no registry is asked.
"""

import pyarrow as pa
import pyarrow.compute as pc

_MAGIC = b"\x00"
_PREFIX_BYTES = 5


def split_prefix(value: bytes) -> tuple[int | None, bytes]:
    """The schema's id, or None if the value has no prefix, and the rest of the value."""
    if value.startswith(_MAGIC) and len(value) >= _PREFIX_BYTES:
        return int.from_bytes(value[1:_PREFIX_BYTES]), value[_PREFIX_BYTES:]
    return None, value


def without_prefixes(values: pa.Array) -> pa.Array:
    """Remove the prefix from each value that has one."""
    has_prefix = pc.starts_with(values, _MAGIC)
    if not has_prefix.true_count:
        return values
    return pc.if_else(has_prefix, pc.binary_replace_slice(values, 0, _PREFIX_BYTES, b""), values)
