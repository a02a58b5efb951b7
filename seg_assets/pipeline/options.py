"""What a caller asks of a run, beyond the project's settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from seg_assets.core.s3 import S3Access


@dataclass(frozen=True)
class Share:
    """One of `count` processes that read a table's segments ahead of its merge."""

    number: int
    count: int


@dataclass(frozen=True)
class RunOptions:
    first_day: date | None = None
    last_day: date | None = None
    """With `first_day`, replaces the perimeter's dates. Either may stand alone."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    full: bool = False
    """Read every segment in the perimeter, whatever its fingerprint says."""
    failed: bool = False
    """Only tables with failed segments and, where segments accumulate, only those segments."""
    workers: int | None = None
    allow_shrink: bool = False
    picked: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Segment keys by table. A merge of a full load still takes in all the others."""
    stage_only: frozenset[str] = frozenset()
    """Tables whose segments are read and left waiting, with no merge."""
    waiting_only: bool = False
    """Where segments accumulate, merge the waiting ones and leave the perimeter alone."""
    settled_only: bool = False
    """Leave a file that is still being written for a later run, and do not wait for it."""
    new_only: bool = False
    """Read only the accounts that have not been read yet."""
    share: Share | None = None
    """Of the segments of `read_only` tables."""
    begun_at: datetime | None = None
    """When a run in shares began. What they have read since counts as read by this one."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """For the arguments of a table's function, by name."""
    s3: S3Access | None = None
    """For files on S3, where their connection does not say."""

    @property
    def has_dates(self) -> bool:
        return self.first_day is not None or self.last_day is not None

    @property
    def is_partial(self) -> bool:
        """Whether the run may cover less than the perimeter in the table's settings."""
        restrained = self.failed or self.waiting_only or self.new_only
        return self.has_dates or bool(self.picked) or restrained

    def only(self, table: str, keys: Iterable[str]) -> set[str]:
        """Those of the table's keys to keep to: all, unless segments are read with no merge."""
        chosen, picked = set(keys), self.picked.get(table)
        if table in self.stage_only and picked is not None:
            chosen.intersection_update(picked)
        share = self.share
        return set(sorted(chosen)[share.number :: share.count]) if share else chosen

    def picks(self, table: str) -> bool:
        """Whether what is read waits for the next merge, whatever that one's perimeter."""
        return table in self.stage_only and self.share is None

    def has_read(self, at: datetime) -> bool:
        return self.begun_at is not None and at >= self.begun_at
