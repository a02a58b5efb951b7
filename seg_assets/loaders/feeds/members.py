"""What a feed's segments are read for, one by one: accounts, files, or nothing in particular."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, blaming, did_you_mean
from seg_assets.core.files import FILE_COLUMN, Listed
from seg_assets.core.segment_info import ACCOUNT_COLUMN, SegmentInfo
from seg_assets.lake.state import State
from seg_assets.modes.files import Files
from seg_assets.pipeline.file_listing import Listing
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.control import RunControl
from seg_assets.sources import accounts
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.files.folders.base import Folder
from seg_assets.sources.files.location import locate
from seg_assets.sources.files.pieces import Piece
from seg_assets.sources.files.settings import FileSource
from seg_assets.sources.function.settings import FunctionSource
from seg_assets.sources.function.user_code import code_version, resolve

NOBODY = ""
"""The one member of a feed that has none."""


class Subject(Protocol):
    """Plain data."""

    def told(self, segment: SegmentInfo) -> Any:
        """A context in which the segment is read."""


@dataclass(frozen=True)
class _Nobody:
    @contextmanager
    def told(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        yield segment


@dataclass(frozen=True)
class _Account:
    listed: accounts.ListedAccount

    @contextmanager
    def told(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        yield replace(segment, account=self.listed.account())


@dataclass(frozen=True)
class _File:
    folder: Folder
    file: Listed

    @contextmanager
    def told(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        with self.folder.fetched(self.file) as path:
            yield replace(segment, file=Path(path))
        self.folder.check(self.file)


@dataclass(frozen=True)
class Members:
    column: str | None
    """Where the table says whose a row is."""
    subjects: Mapping[str, Subject]
    """Those that can be read."""
    present: frozenset[str]
    """Those that are not gone."""
    stamps: Mapping[str, str] = field(default_factory=dict)
    """Fingerprints that are known without a read."""
    rows: Callable[[], int] | None = None

    @property
    def word(self) -> str:
        return (self.column or "").strip("_")


@contextmanager
def members_of(
    project: Project,
    name: str,
    state: State,
    site: FeedContext,
    options: RunOptions,
    control: RunControl[Any],
) -> Iterator[Members]:
    table = project.tables[name]
    source, mode = table.source, table.segmentation
    if site.connection.accounts:
        listed = accounts.list_accounts(site, project.connections, control.sleep)
        values = getattr(mode, "values", ())
        unknown = [value for value in values if value not in listed]
        if unknown and isinstance(site.connection.accounts, Mapping):
            raise ConfigError(
                f"there is no account {unknown[0]}. {did_you_mean(unknown[0], listed)}",
                "segmentation.values",
            )
        chosen = set(values or listed)
        subjects = {key: _Account(one) for key, one in listed.items() if key in chosen}
        yield Members(ACCOUNT_COLUMN, subjects, frozenset(listed))
    elif isinstance(source, FunctionSource) and source.path:
        files = FileSource(
            path=source.path, connection=source.connection, settle_seconds=source.settle_seconds
        )
        connection = site.connection if source.connection else None
        with blaming("source.path"):
            location = locate(
                files, connection, project.folder, project.lake_uri, options.s3, project.environment
            )
        with closing(location.folder):
            listing = Listing(table, files, state, replace(location, any_name=True))
            listing.refresh()
            listing.settle(control, patient=not options.new_only)
            code = code_version(resolve(source.function, project.folder))
            yield _files(listing, code) if isinstance(mode, Files) else _one_file(listing)
    else:
        yield Members(None, {NOBODY: _Nobody()}, frozenset([NOBODY]))


def _files(listing: Listing, code: str | None) -> Members:
    ready = {name: file for name, file in listing.files.items() if name not in listing.unsettled}
    subjects = {name: _File(listing.location.folder, file) for name, file in ready.items()}
    stamps = {name: f"{code}:{listing.stamp(file)}" for name, file in ready.items()}
    return Members(FILE_COLUMN, subjects, frozenset(listing.files), stamps)


def _one_file(listing: Listing) -> Members:
    if len(listing.files) != 1:
        raise LoadError(
            f"`path` matches {len(listing.files):,} files, and this mode takes one. Correct it, or "
            "use `type: files`."
        )
    folder, [file] = listing.location.folder, listing.files.values()

    def rows() -> int:
        with Piece(file).opened(folder, listing.source.options) as (chunks, _):
            return sum(len(chunk.table) for chunk in chunks())

    return Members(None, {NOBODY: _File(folder, file)}, frozenset([NOBODY]), rows=rows)
