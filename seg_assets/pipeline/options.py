"""What a caller asks of a run, beyond the project's settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from seg_assets.core.s3 import S3Access


@dataclass(frozen=True)
class Share:
    """One of `count` processes that each stage some segments, for another to publish."""

    number: int
    count: int


@dataclass(frozen=True)
class RunOptions:
    """What the command line, Python or Dagster asks of one run."""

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
    """The segments that were asked for, by table. Publishing a full load still needs the others."""
    stage_only: frozenset[str] = frozenset()
    """The tables whose segments are staged, and not published."""
    waiting_only: bool = False
    """Where segments accumulate, publish the staged ones and leave the perimeter alone."""
    settled_only: bool = False
    """Leave a file that is still being written for a later run, and do not wait for it."""
    new_only: bool = False
    """Read only the accounts that have not been read yet."""
    share: Share | None = None
    """The share of the segments to stage, for `stage_only` tables."""
    begun_at: datetime | None = None
    """When a run in shares began. What they have read since counts as read by this one."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """Dagster's resources by name, for the arguments of a table's function."""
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
        """The keys that this run works on: all, unless it only stages picked ones or a share."""
        chosen, picked = set(keys), self.picked.get(table)
        if table in self.stage_only and picked is not None:
            chosen.intersection_update(picked)
        share = self.share
        return set(sorted(chosen)[share.number :: share.count]) if share else chosen

    def picks(self, table: str) -> bool:
        """Whether what this run stages is for the next one to publish, whatever its perimeter."""
        return table in self.stage_only and self.share is None

    def has_read(self, at: datetime) -> bool:
        """Whether a segment that was read at this time was read by one of this run's shares."""
        return self.begun_at is not None and at >= self.begun_at
