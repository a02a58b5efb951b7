"""JSON in which numbers keep their digits."""

import json
from decimal import Decimal
from json.encoder import encode_basestring
from types import NoneType
from typing import Any

STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
"""As a pattern."""
_WORDS = {None: "null", True: "true", False: "false"}


class Number(str):
    """As it was written."""

    __slots__ = ()


TEXTS = frozenset({str, Number, NoneType})

loads = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number).decode


def as_texts(values: list[Any], kinds: set[type]) -> list[Any]:
    """Of a column whose values have these types. Whatever is no text or NULL becomes JSON."""
    if kinds <= TEXTS:
        return values
    return [
        value if value is None or isinstance(value, str) else to_json(value) for value in values
    ]


def to_json(value: Any) -> str:
    if isinstance(value, Number):
        return value
    if isinstance(value, str):
        return encode_basestring(value)
    if value is None or isinstance(value, bool):
        return _WORDS[value]
    if isinstance(value, dict):
        pairs = [f"{encode_basestring(str(k))}:{to_json(v)}" for k, v in value.items()]
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(to_json, value))}]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return f'"{value.hex()}"'
    return json.dumps(value, ensure_ascii=False, default=str)
