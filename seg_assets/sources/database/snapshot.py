"""The protocol of a snapshot: a connection for the length of a run, with or without SQL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from zoneinfo import ZoneInfo

import pyarrow as pa

from seg_assets.core.protocols import View
from seg_assets.net.waits import Waits
from seg_assets.sources.database.settings import DatabaseSource

if TYPE_CHECKING:
    from sqlalchemy import URL


@dataclass(frozen=True)
class ConnectionSpec:
    """All that an engine needs to open a snapshot, with the URL expanded and parsed."""

    name: str
    url: "URL" = field(repr=False)
    max_parallel: int | None
    folder: Path
    zone: ZoneInfo
    now: datetime
    waits: Waits = field(default_factory=Waits)


@dataclass(frozen=True)
class TypeHints:
    """What is known of the columns' types before any value is seen."""

    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    """The types that the user set in `types`."""
    published: Mapping[str, pa.DataType] = field(default_factory=dict)
    thorough: bool = False
    """Whether to look at the values, even where the declared or published type is likely to do."""
    rows_stay: bool = False
    """Whether published rows outlast the run. They may need a wider type than the source does."""


class Snapshot(Protocol):
    """A database as it was at one instant, as far as its engine offers that."""

    opened_at: datetime
    pause: Callable[[float], None]
    """Sleeps while the snapshot waits for a slot. It may raise, to give up."""

    def view(self, source: DatabaseSource, typing: TypeHints) -> View: ...

    def interrupt(self) -> None:
        """End, from another thread, whatever the snapshot is waiting for."""

    def close(self) -> None: ...
