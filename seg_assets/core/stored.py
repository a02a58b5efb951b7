"""The names and the field order under which values are stored in the lake.

The lake holds some dataclasses as lists of their fields, and others as a hash of their `repr`.
`stored_as` spells out both, so that a class can be renamed, and so that adding, renaming or moving
a field fails at once and does not change the format.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

_NAMES: dict[type, str] = {}


def stored_as(name: str, field_names: str = "") -> Callable[[T], T]:
    """Fix a dataclass's stored name and its fields, which are given in order with spaces."""

    def fix(cls: T) -> T:
        expected = field_names.split()
        if [field.name for field in fields(cls) if field.repr] != expected:
            raise TypeError(f"{cls.__name__} is stored with the fields {expected}: see format.md")

        def as_text(self: Any) -> str:
            return f"{name}({', '.join(f'{key}={getattr(self, key)!r}' for key in expected)})"

        cls.__repr__ = as_text  # type: ignore[method-assign, assignment]
        _NAMES[cls] = name
        return cls

    return fix


def stored_name(cls: type) -> str:
    return _NAMES[cls]
