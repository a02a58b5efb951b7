"""The quick way through JSON Lines that one program wrote: flat, and with the same keys in order.

Arrow's JSON parser drops digits, so its CSV parser cuts the lines after each key. Patterns then
prove that each line is that object and nothing else. All other lines are left to `json_lines`.
"""

import json
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from seg_assets.sources.json_text import STRING, loads

_CUT = 0x1F  # no JSON has it
_COLON, _QUOTE, _BACKSLASH = b':"\\'
_SCALAR = rf"{STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|null|true|false"


@dataclass(frozen=True)
class Values:
    text: pa.Array
    is_string: pa.Array


def uniform_columns(data: bytes) -> dict[str, Values] | None:
    """By key, with a value for each line."""
    try:
        return None if _CUT in data else _columns(data)
    except (ValueError, RecursionError):
        return None


def _columns(data: bytes) -> dict[str, Values] | None:
    line = BytesIO(data).readline().decode()
    if not (isinstance(first := loads(line), dict) and first):
        return None
    if any(isinstance(value, dict | list) for value in first.values()):
        return None
    space = " " * line.partition('":')[2].startswith(" ")
    openings = [json.dumps(key, ensure_ascii=line.isascii()) for key in first]
    endings = [*(f",{space}{opening}" for opening in openings[1:]), "}"]
    names = list(map(str, range(len(first) + 1)))
    start, *pieces = csv.read_csv(
        pa.BufferReader(_cut_after_keys(data, len(space))),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 16, column_names=names),
        csv.ParseOptions(delimiter=chr(_CUT), quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns
    if start.unique().to_pylist() != ["{" + openings[0]]:
        return None
    columns = {}
    for key, piece, ending in zip(first, pieces, endings, strict=True):
        if (values := _values(piece.combine_chunks(), space, ending)) is None:
            return None
        columns[key] = values
    return columns


def _cut_after_keys(data: bytes, spaces: int) -> pa.Buffer:
    """A wrong guess at which colons those are only makes the lines look unlike."""
    cut = np.frombuffer(data, np.uint8).copy()
    colons = np.flatnonzero(cut == _COLON)
    # A text may hold JSON, or start with a colon.
    quote, escape, earlier = (cut.take(colons - n, mode="clip") for n in (1, 2, 2 + spaces))
    cut[colons[(quote == _QUOTE) & (escape != _BACKSLASH) & (earlier != _COLON)]] = _CUT
    return pa.py_buffer(cut)


def _values(piece: pa.Array, space: str, ending: str) -> Values | None:
    if pc.ends_with(piece, ending).false_count:
        return None
    written = _within(piece, 0, len(ending.encode()))
    if pc.match_substring_regex(written, f"^{space}(?:{_SCALAR})$").false_count:
        return None
    written = _within(written, 1, 0) if space else written
    text, is_string = written, pc.starts_with(written, '"')
    if is_string.true_count:
        inner = _within(written, 1, 1)
        text = pc.if_else(is_string, inner, written) if is_string.false_count else inner
        if b"\\" in inner.buffers()[2].to_pybytes():
            escaped = pc.match_substring(written, "\\")
            meant = json.loads(f"[{','.join(written.filter(escaped).to_pylist())}]")
            text = pc.replace_with_mask(text, escaped, pa.array(meant, pa.string()))
    is_null = pc.equal(written, "null")
    return Values(pc.if_else(is_null, None, text) if is_null.true_count else text, is_string)


def _within(text: pa.Array, first: int, last: int) -> pa.Array:
    """Without so many bytes at each end."""
    cut = pc.binary_slice(text.view(pa.binary()), first, -last or 2**31)
    return cut.view(pa.string())
