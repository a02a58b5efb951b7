"""What a table remembers of how its files write their values, in the manifest's `memo`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Memo:
    """How the files so far write their values, which settles doubts in later files."""

    notations: frozenset[str] = frozenset()
    """The decimal marks, and the orders of day and month, that some file has proved."""
    assumed_point: str | None = None
    """A file whose 1.234 was read as a fraction, while no file had proved a decimal mark."""
    key_styles: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By column of the primary key, the styles that all its values share."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        styles = {key: frozenset(names) for key, names in stored.get("key_styles", {}).items()}
        return cls(frozenset(stored.get("notation", ())), stored.get("assumed_point"), styles)

    @property
    def stored(self) -> dict[str, Any]:
        fields = {
            "notation": sorted(self.notations),
            "assumed_point": self.assumed_point,
            "key_styles": {key: sorted(names) for key, names in self.key_styles.items()},
        }
        return {name: value for name, value in fields.items() if value}
