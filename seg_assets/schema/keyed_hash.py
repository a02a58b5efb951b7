"""The hash of `mask: hash`: AES-256-CMAC (RFC 4493) of a value's text, as 32 hexadecimal digits.

Its key is the SHA-256 of `mask_key`. A call for each value would double the time of a load, so the
blocks of a whole column go through AES together. Hashes are stored, so none of this may change.
"""

from decimal import Decimal
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

_BLOCK = 16
_ROWS_AT_ONCE = 16_384  # their blocks stay in the processor's cache
_KEY_CHECK = "seg-assets mask_key"

Blocks = NDArray[np.uint64]
"""Two words for each block."""


def hashed(values: pa.Array, mask_key: str) -> pa.Array:
    """The hash of each value. NULL stays NULL."""
    text, mac = _as_text(values), _Cmac(sha256(mask_key.encode()).digest())
    _, offsets_buffer, data = text.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int32, len(text) + 1, text.offset * 4)
    digits = b"".join(
        mac.of(memoryview(data or b""), offsets[at : at + _ROWS_AT_ONCE + 1]).data.hex().encode()
        for at in range(0, len(text), _ROWS_AT_ONCE)
    )
    ends = np.arange(len(text) + 1, dtype=np.int32) * (2 * _BLOCK)
    is_valid = pc.is_valid(text).buffers()[1] if text.null_count else None
    return pa.StringArray.from_buffers(
        len(text), pa.py_buffer(ends), pa.py_buffer(digits), is_valid
    )


def key_id(mask_key: str) -> str:
    """Tells keys apart, and gives away no more of one than any hash of a known value does."""
    return str(hashed(pa.array([_KEY_CHECK]), mask_key)[0].as_py())


def _as_text(values: pa.Array) -> pa.Array:
    """Equal values as equal text: 5, 5.0 and 5.00 are all `5`. Bytes stay as they are."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _as_text(values.dictionary_decode())
    if kind in (pa.string(), pa.binary()):
        return values
    if pa.types.is_timestamp(kind):  # an instant in UTC
        return _without_trailing_zeros(values.cast(pa.timestamp("us")).cast(pa.string()))
    text = values.cast(pa.string())
    if not (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return text
    if pc.any(pc.match_substring(text, "e", ignore_case=True)).as_py():  # as in 1e+21 or 1E-7
        spelled = (value and format(Decimal(value), "f") for value in text.to_pylist())
        text = pa.array(spelled, pa.string())
    return pc.replace_substring_regex(_without_trailing_zeros(text), "^-0$", "0")


def _without_trailing_zeros(text: pa.Array) -> pa.Array:
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return pc.if_else(pc.match_substring(text, "."), trimmed, text)


class _Cmac:
    """CMAC under one key, for many messages at once."""

    def __init__(self, key: bytes) -> None:
        self._aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()  # CMAC does the chaining
        whole = _doubled(self._aes.update(bytes(_BLOCK)))
        # By the length of a message's last block: its bytes to keep, and its padding and subkey.
        self._kept = _blocks(b"".join(_padded(b"\xff" * n) for n in range(_BLOCK + 1)))
        paddings = b"".join(_padded(bytes(n) + b"\x80") for n in range(_BLOCK)) + bytes(_BLOCK)
        self._ending = _blocks(paddings) ^ _blocks(_doubled(whole) * _BLOCK + whole)

    def of(self, data: memoryview, offsets: NDArray[np.int32]) -> Blocks:
        """The code of each message, which lies between two adjacent offsets in the data."""
        padded = b"".join((data[offsets[0] : offsets[-1]], bytes(_BLOCK)))
        block_at = np.ndarray((len(padded) - _BLOCK + 1,), f"V{_BLOCK}", padded, strides=(1,))
        starts, left = (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets)
        states = np.zeros(len(left), f"V{_BLOCK}")
        rows = np.flatnonzero(left > _BLOCK)
        while len(rows):
            states[rows] = self._encrypted(_blocks(states[rows]) ^ _blocks(block_at[starts[rows]]))
            starts[rows] += _BLOCK
            left[rows] -= _BLOCK
            rows = rows[left[rows] > _BLOCK]
        last = _blocks(block_at[starts]) & self._kept.take(left, 0) ^ self._ending.take(left, 0)
        return _blocks(self._encrypted(_blocks(states) ^ last))

    def _encrypted(self, blocks: Blocks) -> NDArray[np.void]:
        return np.frombuffer(self._aes.update(blocks.data.cast("B")), f"V{_BLOCK}")


def _blocks(data: bytes | NDArray[np.void]) -> Blocks:
    return np.frombuffer(data, np.uint64).reshape(-1, 2)


def _padded(start: bytes) -> bytes:
    return start.ljust(_BLOCK, b"\0")


def _doubled(block: bytes) -> bytes:
    """The block times two in GF(2**128), by which CMAC derives its subkeys."""
    value = int.from_bytes(block) << 1
    return (value ^ (2**128 | 0x87 if value >> 128 else 0)).to_bytes(_BLOCK)
