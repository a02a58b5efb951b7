"""List a table's versions, and open an earlier one by its number or by a time.

A version is one commit of the Delta log, whichever tool made it. It is kept for `retention_days`
after the next commit. From then on it is refused, whether or not its files have been removed yet.
"""

import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise, takewhile

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake import codec
from seg_assets.lake.clock import corrected_manifest
from seg_assets.lake.commits import Commit, commit_path, list_commits, read_commit
from seg_assets.lake.live import Live
from seg_assets.lake.manifests import find_manifest
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import LakeTable
from seg_assets.lake.writer import DATA

_DAY = 86_400
_MARGIN_SECONDS = 60
"""A version is refused this much early, since retention may be about to remove its files."""
_COMMITS_AT_ONCE = 16


@dataclass(frozen=True)
class Version:
    """One version of a table, all of whose data files are in the lake."""

    number: int
    """The Delta version."""
    live: Live
    manifest: Manifest | None
    """The one that was published last up to this version, or None if the lake has lost it.

    It has the version's rows unless there is a `foreign_change`, though maybe in other files.
    """


class TableVersions:
    """The versions that a table had when this object was made."""

    def __init__(self, table: LakeTable, retention_days: float) -> None:
        self.table, self._retention_days = table, retention_days
        self._log = list_commits(table.store)
        self._commits: dict[int, Commit | None] = {}
        if not self._log:
            raise LoadError(
                f"{table.name} is not published yet. Load it with `seg-assets run {table.name}`."
            )
        self.latest = max(self._log)

    def commits(self) -> Iterator[Commit]:
        """The commits of the versions that are kept, the latest first. They are read lazily."""
        numbers = range(self.latest, self._oldest - 1, -1)
        for start in range(0, len(numbers), _COMMITS_AT_ONCE):
            for commit in self._read(numbers[start : start + _COMMITS_AT_ONCE]):
                if commit is None:
                    return
                yield commit
                # As after another tool's VACUUM, or under a shorter retention than today's.
                if not self.has_files(commit.removed_paths):
                    return

    def open(self, at: int | datetime) -> Version:
        """The version with this number, or the one that the table had at this time."""
        number = self._number_at(at) if isinstance(at, datetime) else at
        name = self.table.name
        if not 0 <= number <= self.latest:
            raise ConfigError(f"{name} has no version {number}. {self._choices()}")
        if number < self._oldest:
            horizon = time.time() - self._retention_days * _DAY
            if self._oldest == min(self._log) and self._log[self._oldest].modified > horizon:
                raise ConfigError(
                    f"`clean` has removed version {number} of {name}. {self._choices()}"
                )
            days = f"{self._retention_days:g} day{'' if self._retention_days == 1 else 's'}"
            raise ConfigError(
                f"version {number} of {name} is past its retention of {days}. {self._choices()}"
            )
        live, manifest_number = self.table.live_at(number)
        if not live.files_are_plain:
            raise LoadError(
                f"version {number} of {name} cannot be read, since another tool "
                f"{', '.join(live.foreign_definition)}. Choose another: seg-assets log {name}"
            )
        if not self.has_files(live.paths):
            raise ConfigError(
                f"version {number} of {name} has lost files, to retention or to another tool. "
                + self._choices()
            )
        manifest = None if manifest_number is None else self._manifest(manifest_number)
        return Version(number, live, manifest)

    def before(self, number: int) -> int | None:
        """The version that was replaced by our last commit up to this one. None if none was."""
        ours = (commit.version for commit in self._back_from(number) if commit.publishes)
        published = next(ours, min(self._log))
        return published - 1 if published else None

    def foreign_change(self, number: int) -> Commit | None:
        """A commit by which another tool had changed this version's rows or columns, if any."""
        foreign = takewhile(lambda commit: not commit.publishes, self._back_from(number))
        return next((commit for commit in foreign if commit.changes_data), None)

    def has_files(self, paths: Iterable[str]) -> bool:
        """Whether all these data files are in the lake."""
        unlisted = [path for path in paths if path not in self._data_files]
        return all(map(self.table.store.entry, unlisted))

    @cached_property
    def _data_files(self) -> set[str]:
        return set(self.table.store.list(DATA))

    @cached_property
    def _oldest(self) -> int:
        """The first version that is within retention."""
        seconds = self._retention_days * _DAY
        horizon = time.time() - seconds + min(_MARGIN_SECONDS, seconds / 100)
        for later, number in pairwise(sorted(self._log, reverse=True)):
            if number != later - 1 or self._log[later].modified <= horizon:
                return later
        return min(self._log)

    def _number_at(self, moment: datetime) -> int:
        def is_later(number: int) -> bool:
            [commit] = self._read([number])
            return commit is not None and commit.at > moment

        numbers = range(self._oldest, self.latest + 1)
        if position := bisect_right(numbers, False, key=is_later):
            return numbers[position - 1]
        name, when = self.table.name, moment.isoformat(" ")
        *_, first = self.commits()
        since = first.at.astimezone(moment.tzinfo).isoformat(" ", "milliseconds")
        cause = "is past retention" if self._oldest else "does not exist"
        raise ConfigError(
            f"the version of {name} at {when} {cause}. The earliest that it has is version "
            f"{first.version}, of {since}."
        )

    def _back_from(self, number: int) -> Iterator[Commit]:
        while number in self._log and (commit := self._read([number])[0]):
            yield commit
            number -= 1

    def _read(self, numbers: Sequence[int]) -> list[Commit | None]:
        store = self.table.store
        unread = {commit_path(n): n for n in numbers if n not in self._commits}

        def read(path: str) -> Commit | None:
            return read_commit(store, unread[path], self._log[unread[path]])

        self._commits |= {unread[path]: found for path, found in store.each(read, unread).items()}
        return [self._commits[number] for number in numbers]

    def _manifest(self, number: int) -> Manifest | None:
        if found := find_manifest(self.table.store, number):
            with suppress(*codec.DAMAGE):
                return corrected_manifest(codec.load_manifest(found[0]), found[1])
        return None

    def _choices(self) -> str:
        first = min((commit.version for commit in self.commits()), default=self.latest)
        kept = f"versions {first} to {self.latest}"
        if first == self.latest:
            kept = f"only version {first}"
        return f"It has {kept}: seg-assets log {self.table.name}"
