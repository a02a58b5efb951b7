"""What is known of a table's segment keys from its settings alone."""

from dataclasses import dataclass
from datetime import date

from seg_assets.core.windows import Calendar


@dataclass(frozen=True)
class StaticKeys:
    """Segment keys that the settings fix."""

    keys: tuple[str, ...]


@dataclass(frozen=True)
class DynamicKeys:
    """Segment keys that are known only once a run has been planned."""


@dataclass(frozen=True)
class WindowKeys:
    """One segment key for each window, from `start` through today and `days_ahead` more days."""

    calendar: Calendar
    start: date
    days_ahead: int = 0


Partitions = StaticKeys | DynamicKeys | WindowKeys
