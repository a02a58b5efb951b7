"""The versions of a table that its history has yet to record.

That is at most the current one, since a table publishes no version before its history has the one
before. There are more only if `history` was off for a while.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from seg_assets.core.errors import ConfigError
from seg_assets.lake.commits import Commit, list_commits, read_commit
from seg_assets.lake.records import Manifest
from seg_assets.lake.state import State
from seg_assets.lake.versions import TableVersions
from seg_assets.loaders.history.segments import Recorded


@dataclass(frozen=True)
class TableVersion:
    """One published version of a table."""

    version: int
    """Its Delta version."""
    published_at: datetime
    manifest: Manifest


class UnrecordedVersions:
    """Gives a table's versions after the recorded one, in order. The last is the current one."""

    def __init__(self, table: State, recorded: Recorded | None, retention_days: float) -> None:
        self._table, self._recorded, self._retention_days = table, recorded, retention_days
        self.has_gap = False
        """Whether a version that was passed over can no longer be read."""

    def __iter__(self) -> Iterator[TableVersion]:
        published = self._table.published
        assert published
        commits = self._publishing_commits(published.delta.version())
        yield from self._earlier(commits[:-1])
        if commits:
            yield TableVersion(commits[-1].version, commits[-1].at, published.manifest)
        else:  # the log has been cleaned since, after another tool's commit
            manifest = published.manifest
            yield TableVersion(published.delta.version(), manifest.checked_at, manifest)

    def _publishing_commits(self, latest: int) -> list[Commit]:
        """Our commits after the recorded version, and at least the last. The oldest first."""
        store, commits = self._table.table.store, list[Commit]()
        log = list_commits(store)
        recorded = self._recorded.version if self._recorded else latest
        for version in range(latest, -1, -1):
            if commits and version <= recorded:
                break
            if version not in log or not (commit := read_commit(store, version, log[version])):
                self.has_gap = version > recorded
                break
            if commit.publishes:
                commits.append(commit)
        return commits[::-1]

    def _earlier(self, commits: list[Commit]) -> Iterator[TableVersion]:
        if not commits:
            return
        versions = TableVersions(self._table.table, self._retention_days)
        for commit in commits:
            try:
                manifest = versions.open(commit.version).manifest
            except ConfigError:  # it is past retention
                manifest = None
            if manifest:
                yield TableVersion(commit.version, commit.at, manifest)
            else:
                self.has_gap = True
