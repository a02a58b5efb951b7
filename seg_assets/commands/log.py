"""List a table's versions, with what each changed. Reads only the Delta log."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from seg_assets.commands.versions import versions_of
from seg_assets.config.project import Project
from seg_assets.lake.commits import ColumnChanges, Commit
from seg_assets.lake.records import RowChanges
from seg_assets.lake.table import LakeTable


@dataclass(frozen=True)
class LogEntry:
    """One version of a table. What its commit does not tell is None."""

    version: int
    at: datetime
    rows: int | None
    operation: str
    """Our command (`run`, `drop` or `restore`), or else Delta's name, such as `OPTIMIZE`."""
    changes: RowChanges | None
    columns: ColumnChanges | None = None
    restored: int | None = None
    """The version that a restore published again."""
    undid_other_tool: bool = False


def log(project: Project, name: str) -> Iterator[LogEntry]:
    """The versions that are within retention, the latest first. They are read lazily."""
    versions = versions_of(project, name)
    for commit in versions.commits():
        yield _entry(versions.table, commit, commit.at.astimezone(project.timezone))


def _entry(table: LakeTable, commit: Commit, at: datetime) -> LogEntry:
    if (summary := commit.summary) is None:
        changes = None if commit.changes_data else RowChanges()
        rows = table.rows_at(commit.version)
        return LogEntry(commit.version, at, rows, commit.operation, changes)
    return LogEntry(
        version=commit.version,
        at=at,
        rows=summary.rows,
        operation=summary.origin.command,
        changes=summary.changes,
        columns=summary.columns,
        restored=summary.origin.restored,
        undid_other_tool=summary.undid_other_tool,
    )
