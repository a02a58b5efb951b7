"""What the engine asks of a connection for the length of a run, whether or not it speaks SQL."""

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
    """By the user, in `types`."""
    published: Mapping[str, pa.DataType] = field(default_factory=dict)
    thorough: bool = False
    """Look at the values, even where the declared or published type is likely to do."""
    rows_stay: bool = False
    """Published rows outlast the run, and may need a wider type than the source now does."""


class Snapshot(Protocol):
    opened_at: datetime
    pause: Callable[[float], None]
    """How to wait for a slot. It may raise, to give up."""

    def view(self, source: DatabaseSource, typing: TypeHints) -> View: ...

    def interrupt(self) -> None:
        """From another thread, end what it waits for."""

    def close(self) -> None: ...
