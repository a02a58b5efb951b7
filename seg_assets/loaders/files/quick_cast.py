"""The fast path from text to a type, for values that are written plainly and fit it.

Whatever passes here would have led to the same type in `notation`. Anything else is left to that.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seg_assets.schema.notation import are_doubles, has_padding
from seg_assets.sql.convert import ARROW_ERRORS, DIGITS_OF_A_DOUBLE, short_decimals
from seg_assets.sql.types import INSTANT, MAX_PRECISION, TIMESTAMP

_POINT, _MINUS, _ZERO, _NINE, _PLUS, _COLON = b".-09+:"


def quick_cast(text: pa.Array, data_type: pa.DataType) -> pa.Array | None:
    """The text in this type, or None if any value is not plain or does not fit."""
    if text.null_count == len(text):
        return pa.nulls(len(text), data_type)
    if data_type in (pa.float32(), pa.binary()):
        return None
    _, offsets, buffer = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4)
    data = np.frombuffer(buffer, np.uint8, ends[-1])
    digits = int(np.diff(ends).max()) + data_type.scale if pa.types.is_decimal(data_type) else 0
    if digits > MAX_PRECISION and _most_whole_digits(text) + data_type.scale > MAX_PRECISION:
        return None  # Arrow's cast would wrap it around
    try:
        if 0 < digits <= min(DIGITS_OF_A_DOUBLE, getattr(data_type, "precision", 0)):
            typed = short_decimals(text.cast(pa.float64()), data_type)
        else:
            typed = text.cast(data_type)
            if digits:
                typed.validate(full=True)
    except ARROW_ERRORS:
        return None
    starts, stops = ends[:-1], ends[1:]
    if text.null_count:
        present = text.is_valid().to_numpy(zero_copy_only=False)
        starts, stops = starts[present], stops[present]
    if data_type == pa.bool_():
        is_plain = bool((stops - starts >= len("true")).all())
    elif data_type in (TIMESTAMP, INSTANT):
        timed = starts[stops - starts > len("2024-12-31")]
        is_plain = bool((data.take(timed + 13, mode="clip") == _COLON).all())
    elif data_type == pa.float64():
        is_plain = _is_number(data, starts, stops, min(int((stops - starts).max()), MAX_PRECISION))
        is_plain = is_plain and not has_padding(text) and are_doubles(text)
    else:
        is_plain = data_type == pa.date32() or _is_number(
            data, starts, stops, getattr(data_type, "scale", 0)
        )
    return typed if is_plain else None


def _most_whole_digits(text: pa.Array) -> int:
    """An upper bound on the digits before the point. `_is_number` checks those after it."""
    point = pc.find_substring(text, ".")
    return int(pc.max(pc.if_else(pc.less(point, 0), pc.binary_length(text), point)).as_py())


def _is_number(
    data: NDArray[np.uint8], starts: NDArray[np.int32], stops: NDArray[np.int32], scale: int
) -> bool:
    """Whether there is no code such as 007, +49 or 0x1F, no exponent, and no excess place."""
    characters = data[starts[0] : stops[-1]]
    lowest = characters.min()
    if characters.max() > _NINE or lowest <= _PLUS:
        return False
    first = data.take(starts)
    if lowest == _MINUS:
        starts = starts + (first == _MINUS)
        first = data.take(starts)
    zeros = np.flatnonzero(first == _ZERO)
    after = starts.take(zeros) + 1
    if ((after < stops.take(zeros)) & (data.take(after, mode="clip") != _POINT)).any():
        return False
    points = np.count_nonzero(characters == _POINT) if lowest <= _POINT else 0
    for places in range(scale, 0, -1):
        if not points:
            break
        at = stops - (places + 1)
        points -= np.count_nonzero((data.take(at, mode="clip") == _POINT) & (at >= starts))
    return not points
