"""The styles in which a primary key's values are written, such as "with two decimal places".

A style writes each value in one way only. So if all keys of a column share a style, typing cannot
make one key of two, as it would of 1.1 and 1.10. The names of styles are stored in the manifest.
"""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.schema.notation import DECIMAL_MARKS

_Rules = tuple[tuple[str, str], ...]
"""Patterns and their replacements, which take out of a text what its value alone decides."""

_WORDS: _Rules = (
    ("false", "true"),
    ("False", "True"),
    ("FALSE", "TRUE"),
    ("^-(0[.,]?0*)$", r"minus \1"),
    (r"^-?\d+", "n"),
)
_NAMES: _Rules = ((r"[A-Z][a-z]{2}\b", "Mon"), (r"[A-Z]{3}\b", "MON"), ("PM", "AM"), ("pm", "am"))
_OPTIONAL_IN_TIMES: dict[str, _Rules] = {
    "short fraction": ((r"(:\d\d)\.\d*1($|[Z+-])", r"\1\2"),),
    "bare midnight": ((" 00:00:00$", " midnight"), (r" \d\d:\d\d:\d\d$", "")),
    # What follows a colon is left alone, so the seconds' fraction gets one first.
    "unpadded": ((r"(:\d\d)\.", r"\1:"), (r"(^|[^:\d])1\d?\b", r"\1n")),
}


def styles_of(values: pa.Array, notation: str) -> frozenset[str]:
    """The styles that all these values share. They are valid in `notation`, and not all NULL."""
    outlines = _outlines(values.drop_null())
    candidates: dict[str, _Rules] = {}
    if notation in DECIMAL_MARKS:
        candidates["fixed"] = _WORDS
        for mark in DECIMAL_MARKS:
            if mark == notation or not pc.match_substring(outlines, mark).true_count:
                candidates[f"short{mark}"] = ((rf"(\d)[{mark}]\d*1$", r"\1"), *_WORDS)
    else:
        for names in product(*(("", name) for name in _OPTIONAL_IN_TIMES)):
            chosen = [name for name in names if name]
            optional = (rule for name in chosen for rule in _OPTIONAL_IN_TIMES[name])
            candidates[", ".join(chosen) or "fixed"] = (*optional, *_NAMES)
    styles = set()
    for name, rules in candidates.items():
        masks = outlines
        for pattern, replacement in (*rules, (r"\d", "9")):
            masks = pc.replace_substring_regex(masks, pattern, replacement).unique()
        if len(masks) == 1:
            styles.add(f"{name}: {masks[0].as_py()}")
    return frozenset(styles)


def _outlines(values: pa.Array) -> pa.Array:
    """The distinct values once every digit but 0 is a 1, which are few however many rows."""
    valid, offsets, buffer = values.buffers()
    data = np.frombuffer(buffer, np.uint8)
    ones = np.where((data > ord("1")) & (data <= ord("9")), np.uint8(ord("1")), data)
    buffers = [valid, offsets, pa.py_buffer(ones)]
    return pa.Array.from_buffers(pa.string(), len(values), buffers, offset=values.offset).unique()
