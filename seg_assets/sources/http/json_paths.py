"""Dotted paths into a response, such as `data.items` or `data.-1.id`."""

import re
from difflib import get_close_matches
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.sources.http.transport import excerpt

WHOLE = "."
_INDEX = re.compile(r"-?[0-9]{1,9}")


def find(document: Any, path: str, setting: str) -> Any:
    """The value at a path. If there is none, the error blames `setting`."""
    value, rest = _descend(document, path)
    if rest:
        raise LoadError(
            f"there is no `{path}` in the response. {describe_keys(value)} Check `{setting}`."
        )
    return value


def find_optional(document: Any, path: str, setting: str, *, check_spelling: bool) -> Any:
    """The value at a path, or None if it is absent, as a cursor may be on the last page.

    With `check_spelling`, it is an error if the response has a similar key instead.
    """
    value, rest = _descend(document, path)
    if rest and check_spelling and isinstance(value, dict):
        filled = [key.lower() for key, inner in value.items() if inner]
        if get_close_matches(rest[0].lower(), filled, cutoff=0.85) or rest[-1].lower() in filled:
            find(document, path, setting)
    return None if rest else value


def describe_keys(value: Any) -> str:
    """A sentence that lists a value's keys, for an error about a path."""
    if isinstance(value, dict):
        return f"The keys there are: {excerpt(', '.join(value)) or 'none'}."
    return f"There is {'a list' if isinstance(value, list) else 'no object'} there, with no keys."


def _descend(value: Any, path: str) -> tuple[Any, list[str]]:
    """The deepest value that a path reaches, and the steps left. A key may itself hold dots."""
    rest = [] if path == WHOLE else path.split(".")
    while rest:
        if isinstance(value, dict):
            taken = next((n for n in range(len(rest), 0, -1) if ".".join(rest[:n]) in value), 0)
            if not taken:
                break
            value, rest = value[".".join(rest[:taken])], rest[taken:]
        elif isinstance(value, list) and _INDEX.fullmatch(rest[0]):
            if not -len(value) <= int(rest[0]) < len(value):
                break
            value, rest = value[int(rest[0])], rest[1:]
        else:
            break
    return value, rest
