"""What a database's catalogue says of its tables, and what the lake remembers of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class SourceTable:
    """A table or view in a database's catalogue."""

    schema: str
    table: str
    is_visible: bool
    """Whether its name needs no schema."""
    kind: Literal["table", "view", "partition"] = "table"
    primary_key: tuple[str, ...] = ()
    comment: str | None = None
    column_comments: Mapping[str, str] = field(default_factory=dict)

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    @property
    def reference(self) -> str:
        """Its name as a source's `table`."""
        return self.table if self.is_visible else self.full_name


@dataclass(frozen=True)
class ListedTable:
    """A table that an entry of `databases` has found."""

    source: SourceTable
    listed_at: datetime
    """When it was first found. Of two tables that need one name, the earlier keeps it."""
    segmentation: Mapping[str, str] | None = None
    """What was chosen for it then, if not `auto`."""
    gone_at: datetime | None = None
    """Since when the source no longer has it."""


Listing = tuple[ListedTable, ...]
