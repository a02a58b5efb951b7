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
from itertools import pairwise

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake import codec
from seg_assets.lake.clock import corrected_manifest
from seg_assets.lake.commits import Commit, commit_path, list_commits, read_commit
from seg_assets.lake.live import Live
from seg_assets.lake.manifests import find_manifest
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import LakeTable, schema_of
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
    """None if another tool had changed the table, or if the lake has lost the manifest."""
    is_foreign: bool
    """Whether another tool had changed the table's files or columns."""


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
        if manifest:
            is_foreign = live.paths != manifest.paths or live.schema != schema_of(manifest.columns)
        else:
            is_foreign = not all(path.startswith(f"{DATA}/") for path in live.paths)
        return Version(number, live, None if is_foreign else manifest, is_foreign)

    def before(self, number: int) -> int | None:
        """The version that this one replaced, or None if there was none.

        Commits that change no data and are not ours, such as a VACUUM's, are passed over.
        """
        while number > self._oldest:
            [commit] = self._read([number])
            if commit is None or commit.publishes or commit.changes_data:
                break
            number -= 1
        return number - 1 if number else None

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
