"""The description of a segment that a user's function, or an API request, is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

ACCOUNT_COLUMN = "_account"


@dataclass(frozen=True)
class Account:
    """One of a connection's accounts. `account["token"]` gives one of its settings."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The account's own settings, with each `${NAME}` filled in."""

    def __getitem__(self, setting: str) -> Any:
        return self.settings[setting]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class SegmentInfo:
    """A segment to read. The fields that the table's mode does not use are None."""

    table: str
    key: str
    filter: str | None = None
    """A SQL condition for its rows."""
    column: str | None = None

    first_day: date | None = None
    last_day: date | None = None
    """The first and the last day of a window, both included."""
    start: datetime | None = None
    end: datetime | None = None
    """The ends of a window, in the project's zone. `end` is the first moment after it."""

    values: tuple[Any, ...] | None = None
    """The split key's values in this segment, where None is NULL."""
    other_than: tuple[Any, ...] | None = None
    """For the `(rest)` segment: the values that the other segments have."""

    lower: Any = None
    upper: Any = None
    upper_included: bool = False
    """The ends of a range. `lower` is included, and None is an open end."""

    lines: range | None = None
    """Positions of rows, from 0."""
    file: Path | None = None
    account: Account | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
