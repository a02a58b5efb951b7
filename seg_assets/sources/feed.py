"""A feed is a source that tells nothing before it is read: no count, and no column types."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import pyarrow as pa

from seg_assets.core.segment_info import SegmentInfo
from seg_assets.net.slots import Slots
from seg_assets.sources.batch import Batch
from seg_assets.sources.connection import Connection


@dataclass(frozen=True)
class FeedContext:
    """What a feed may use of its project, its table and its run."""

    connection_name: str
    connection: Connection
    folder: Path
    zone: ZoneInfo
    now: datetime
    environment: Mapping[str, str] = field(repr=False)
    """The project's variables, for `${NAME}`."""
    workers: int = 1
    processes: bool = False
    """The user asked for that many workers, so the work is worth their start."""
    shares: int = 1
    """Processes like this one that read at the same time, and share its limits."""
    retries: int = 3
    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    resources: Mapping[str, Any] = field(default_factory=dict)

    def slot(self, pause: Callable[[float], None]) -> AbstractContextManager[None]:
        """Keep to `max_parallel` together with the other runs on this machine."""
        limit, patience = self.connection.max_parallel, self.connection.max_wait
        return Slots(self.connection_name, limit, str(self.folder), patience=patience).taken(pause)


@dataclass(frozen=True)
class Sink:
    emit: Callable[[Batch], None]
    pause: Callable[[float], None]
    """How to wait. It raises if the run is stopped."""
    fingerprint: str | None = None
    """Of the rows that the table holds for this read."""


class Feed(Protocol):
    """Several threads read at once. Failures are `LoadError`s; transient ones are retried."""

    @property
    def portable(self) -> bool:
        """Whether it is plain data, and better read in worker processes."""

    @property
    def spare(self) -> int:
        """Reads that can go on beyond the site's workers, since it keeps to that limit itself."""

    def read(self, segment: SegmentInfo, sink: Sink) -> str | None:
        """Emit every row, and give their fingerprint if there is one.

        If that equals the sink's, the rows need not be emitted.
        """

    def close(self) -> None: ...
