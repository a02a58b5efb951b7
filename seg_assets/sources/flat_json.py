"""The fast path for JSON: a batch of flat objects becomes text columns, with no Python per row.

It gives exactly what `json_text` would give, or else None, and the caller then parses each object.

The objects are split by hand because the libraries lose digits. DuckDB's `read_json` turns 1.50
into 1.5, and rounds a long fraction to a double, even for a column of text. `pyarrow.json` cannot
read a number as text at all. With known types it is exact only behind a pattern that checks each
whole object, and that is slower than this.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_UNQUOTED = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false"
_QUOTE, _BACKSLASH, _COLON, _COMMA, _SPACE, _OPEN, _CLOSE, _CR, _LF = b'"\\:, {}\r\n'
_MOST_SPACES = 4
_PROBE_ROWS, _SLICE_BYTES = 16, 2**18
# Objects that share few keys would make a table of mostly NULLs, far larger than its JSON.
_MOST_CELLS, _MOST_CELLS_A_VALUE = 2**22, 8

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class JsonColumn:
    """The values of one key, with a row for each object."""

    text: pa.Array
    """Strings without their quotes and escapes, and other values as they were written."""
    is_string: pa.Array


@dataclass(frozen=True)
class _Members:
    """The members of a batch of objects, in order. A member is a key with its value."""

    pieces: pa.Array
    """Four for each member: its key, a gap, its value without quotes, and a gap."""
    rows: NDArray[np.int32]
    is_string: NDArray[np.bool_]


def flat_columns(
    objects: pa.Array, unquoted: Mapping[str, str] | None = None
) -> dict[str, JsonColumn] | None:
    """The columns of a binary array of JSON objects, in the order in which their keys appear.

    None if an object is nested, repeats a key or is not valid. `unquoted` may name the only keys
    that are allowed, each with a narrower pattern for its numbers and booleans.
    """
    try:
        # Most batches that are not flat show it at once.
        if len(objects) > _PROBE_ROWS:
            _columns(objects[:_PROBE_ROWS], unquoted)
        return _columns(objects, unquoted)
    except ValueError:  # which Arrow's and json's errors are too
        return None


def lines_of(data: bytes) -> pa.Array:
    """The lines that end in a line feed, as a binary array that shares the data's memory."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == _LF) + 1
    return _pieces(data, np.concatenate([[0], ends]))


def _columns(objects: pa.Array, unquoted: Mapping[str, str] | None) -> dict[str, JsonColumn]:
    members = _split(objects)
    count = len(members.rows)
    key_pieces = np.arange(0, 4 * count, 4, dtype=np.int32)
    encoded = members.pieces.take(key_pieces).dictionary_encode()
    width, height = len(encoded.dictionary), len(objects)
    _require(width * height <= max(_MOST_CELLS, _MOST_CELLS_A_VALUE * count))
    keys = [json.loads(key) for key in encoded.dictionary.to_pylist()]
    "".join(keys).encode()  # half of a \u pair is no text
    _require(len(set(keys)) == width and (unquoted is None or unquoted.keys() >= set(keys)))

    # For each key and row, the piece that holds the value, or 0 if the object lacks the key.
    cells = np.zeros(width * height, np.int32)
    cells[encoded.indices.to_numpy() * height + members.rows] = key_pieces + 2
    _require(np.count_nonzero(cells) == count)  # or else an object repeats a key
    return {
        key: _column(members, pieces, unquoted[key] if unquoted else _UNQUOTED)
        for key, pieces in zip(keys, cells.reshape(width, height), strict=True)
    }


def _split(objects: pa.Array) -> _Members:
    _, offsets, buffer = objects.buffers()
    edges = np.frombuffer(offsets, np.int32, len(objects) + 1, 4 * objects.offset)
    _require(edges[-1] > edges[0])
    _pieces(buffer, edges[[0, -1]]).cast(pa.string())  # which checks that it is UTF-8
    text = np.frombuffer(buffer, np.uint8)
    # A slice at a time, so that the temporary arrays stay in the processor's cache.
    step = max(1, len(objects) * _SLICE_BYTES // int(edges[-1] - edges[0]))
    slices = (edges[first : first + step + 1] for first in range(0, len(objects), step))
    cuts, counts, is_string = zip(*(_cut(text, some) for some in slices), strict=True)
    return _Members(
        _pieces(buffer, np.concatenate([*cuts, edges[-1:]])).view(pa.string()),
        np.repeat(np.arange(len(objects), dtype=np.int32), np.concatenate(counts)),
        np.concatenate(is_string),
    )


def _cut(
    text: NDArray[np.uint8], offsets: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Positions, NDArray[np.bool_]]:
    """Where each piece starts, how many members each object has, and which values are strings.

    This checks every byte between the keys and values. Those are checked afterwards, so a wrong
    cut in invalid JSON ends in a refusal.
    """
    text, edges = text[offsets[0] : offsets[-1]], (offsets - offsets[0]).astype(np.intp)
    _require(len(text))

    def at(positions: Positions) -> NDArray[np.uint8]:
        return text.take(positions, mode="clip")

    def past_spaces(positions: Positions, step: int) -> Positions:
        for _ in range(_MOST_SPACES):
            if not (is_space := at(positions) == _SPACE).any():
                break
            positions = positions + is_space if step > 0 else positions - is_space
        return positions

    opens, closes = edges[:-1], edges[1:] - 1
    for line_break in (_LF, _CR):
        closes -= at(closes) == line_break
    _require((opens < closes).all() and (at(opens) == _OPEN).all() and (at(closes) == _CLOSE).all())
    # Those line breaks are the only control characters, so no string holds one.
    _require(np.count_nonzero(text < _SPACE) == (edges[1:] - 1 - closes).sum())

    strings = _quotes(text).reshape(-1, 2)
    string_stops = strings[:, 1] + 1
    followers = past_spaces(string_stops, 1)
    keys = np.flatnonzero(at(followers) == _COLON)
    key_starts = strings.take(2 * keys)

    firsts = np.searchsorted(key_starts, edges)
    counts = np.diff(firsts)
    has_members = counts > 0
    _require((past_spaces(opens[~has_members] + 1, 1) == closes[~has_members]).all())
    firsts, lasts = firsts[:-1][has_members], firsts[1:][has_members] - 1
    before_keys = past_spaces(key_starts - 1, -1)
    _require((before_keys[firsts] == opens[has_members]).all())
    _require(np.count_nonzero(at(before_keys) == _COMMA) == len(keys) - len(firsts))
    after_values = np.roll(before_keys, -1)
    after_values[lasts] = closes[has_members]

    value_starts = past_spaces(followers.take(keys) + 1, 1)
    value_stops = past_spaces(after_values - 1, -1) + 1
    is_string = at(value_starts) == _QUOTE
    is_one_string = string_stops.take(keys + 1, mode="clip") == value_stops
    _require((is_one_string | ~is_string).all())

    cuts = np.empty(4 * len(keys), np.int32)
    cuts[0::4], cuts[1::4] = key_starts, string_stops.take(keys)
    cuts[2::4], cuts[3::4] = value_starts + is_string, value_stops - is_string
    _require((cuts[1:] >= cuts[:-1]).all())
    return cuts + offsets[0], counts, is_string


def _quotes(text: NDArray[np.uint8]) -> Positions:
    """The positions of the quotes that open and close strings."""
    is_quote = text == _QUOTE
    if len(slashes := np.flatnonzero(text == _BACKSLASH)):
        # In a run of backslashes, the first, third and so on escape the byte after them.
        run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
        is_quote[slashes[(slashes - run_starts) & 1 == 0] + 1] = False
    return np.flatnonzero(is_quote)


def _column(members: _Members, pieces: NDArray[np.int32], unquoted: str) -> JsonColumn:
    is_missing = None if pieces.all() else pieces == 0
    text = members.pieces.take(pa.array(pieces, mask=is_missing))
    bits = np.packbits(members.is_string.take(pieces >> 2) & (pieces > 0), bitorder="little")
    is_string = pa.Array.from_buffers(pa.bool_(), len(pieces), [None, pa.py_buffer(bits)])
    if is_string.false_count > text.null_count:
        others = text.filter(pc.invert(is_string)) if is_string.true_count else text
        _require(_all_match(others, f"{unquoted}|null"))
        if _has_byte(others, b"n"):
            text = pc.if_else(pc.and_not(pc.equal(text, "null"), is_string), None, text)
    if is_string.true_count and _has_byte(text, b"\\"):
        text = _unescaped(text)
    return JsonColumn(text, is_string)


def _all_match(values: pa.Array, pattern: str) -> bool:
    """One match of all values is quicker than a match of each. None of them holds a line feed."""
    lines = _joined(values.drop_null(), "\n")
    return not pc.match_substring_regex(lines, rf"^(?:{pattern})(?:\n(?:{pattern}))*$").false_count


def _has_byte(text: pa.Array, byte: bytes) -> bool:
    return byte in text.buffers()[2].to_pybytes()


def _unescaped(values: pa.Array) -> pa.Array:
    """Have Arrow's JSON parser read all of the values as one list of strings."""
    import pyarrow.json  # late: most batches have no escapes

    document = b'{"all":["%b"]}' % _joined(values.fill_null(""), '","')[0].as_buffer()
    [column] = pyarrow.json.read_json(
        pa.BufferReader(document),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 1),
        pyarrow.json.ParseOptions(pa.schema({"all": pa.list_(pa.string())})),
    ).columns
    strings = column.chunk(0).values
    strings.validate(full=True)  # half of a \u pair is no text
    return pc.if_else(values.is_valid(), strings, None) if values.null_count else strings


def _joined(values: pa.Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), separator)


def _pieces(data: bytes | pa.Buffer, cuts: NDArray[np.signedinteger]) -> pa.Array:
    buffers = [None, pa.py_buffer(cuts.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(cuts) - 1, buffers)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("these objects need the general parser")
