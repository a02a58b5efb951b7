"""The kinds of table, and what each can do.

Code outside a kind's loader asks for a capability here, and never for the kind's name.
`loaders.registry` gives each kind its loader.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TableKind:
    """The capabilities of one kind of table."""

    name: str
    layout: str | None = None
    """The layout of all its tables, if that does not depend on their segmentation."""
    shares_snapshot: bool = False
    """Its tables are read by SQL or the like, and those of one connection at one instant."""
    counts_rows: bool = False
    """The source counts each segment's rows before they are read."""
    takes_any_perimeter: bool = False
    """Rows outside a perimeter can be kept in every mode, and not only with date windows."""
    takes_windows_by_account: bool = False
    """Accounts can be combined with date windows."""
    keys_follow_from_settings: bool = False
    """In some modes, the segments' keys are known without looking at the source."""
    can_be_spread: bool = False
    """Several processes can each read a share of its segments."""
    is_watched: bool = False
    """New segments come by themselves in every mode, so a sensor looks for them."""
    sensor_option: Literal["settled_only", "new_only"] | None = None
    """The run option with which a sensor's run loads only what is new."""
    added_columns: tuple[str, ...] = ()
    """Those that its loader may add to the source's."""
    journal_seconds: float = 2
    """How long finished segments are gathered into one journal entry."""


DATABASE = TableKind(
    "database",
    shares_snapshot=True,
    counts_rows=True,
    takes_any_perimeter=True,
    keys_follow_from_settings=True,
    can_be_spread=True,
    journal_seconds=0,  # its small segments already finish together, in shared scans
)
FILES = TableKind(
    "files",
    can_be_spread=True,
    is_watched=True,
    sensor_option="settled_only",
    added_columns=("_file",),
)
FEEDS = TableKind(
    "feeds",
    takes_windows_by_account=True,
    keys_follow_from_settings=True,
    can_be_spread=True,
    sensor_option="new_only",
    added_columns=("_file", "_account"),
)
KAFKA = TableKind(
    "kafka",
    layout="offsets",
    is_watched=True,
    added_columns=(
        *("_partition", "_offset", "_timestamp", "_key", "_key_bytes"),
        *("_tombstone", "_error", "_raw"),
    ),
)
TRANSFORMS = TableKind("transforms", layout="transform")
HISTORIES = TableKind("histories", layout="history")
