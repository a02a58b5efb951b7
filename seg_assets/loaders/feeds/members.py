"""List a feed's members: its accounts, or the files that its function reads.

Each member of a segment is read on its own. A feed with neither has one member, with no name.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from seg_assets.core.errors import ConfigError, LoadError, blaming, did_you_mean
from seg_assets.core.files import FILE_COLUMN, ListedFile
from seg_assets.core.segment_info import ACCOUNT_COLUMN, SegmentInfo
from seg_assets.modes.files import Files
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.file_listing import Listing
from seg_assets.sources import accounts
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.files.folders.base import Folder
from seg_assets.sources.files.location import locate
from seg_assets.sources.files.pieces import Piece
from seg_assets.sources.files.settings import FileSource
from seg_assets.sources.function.settings import FunctionSource
from seg_assets.sources.function.user_code import code_version, resolve

UNNAMED = ""
"""The name of the only member of a feed that is not read by account or by file."""


class MemberSource(Protocol):
    """What one member is read from. It is plain data, so that it can be sent to a worker."""

    def opened(self, segment: SegmentInfo) -> AbstractContextManager[SegmentInfo]:
        """The segment with this member's account or file, which is valid inside the block."""


@dataclass(frozen=True)
class _WholeFeed:
    @contextmanager
    def opened(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        yield segment


@dataclass(frozen=True)
class _Account:
    listed: accounts.ListedAccount

    @contextmanager
    def opened(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        yield replace(segment, account=self.listed.account())


@dataclass(frozen=True)
class _File:
    folder: Folder
    file: ListedFile

    @contextmanager
    def opened(self, segment: SegmentInfo) -> Iterator[SegmentInfo]:
        with self.folder.fetched(self.file) as path:
            yield replace(segment, file=Path(path))
        self.folder.check(self.file)


@dataclass(frozen=True)
class Members:
    """The members that a feed's source lists now, by name."""

    column: str | None
    """The column that names each row's member. None if the only member is `UNNAMED`."""
    readable: Mapping[str, MemberSource]
    """The members that this run can read."""
    listed: frozenset[str]
    """All members, with those that the mode leaves out and files that are still being written."""
    stamps: Mapping[str, str] = field(default_factory=dict)
    """The versions of the members that have one without being read."""
    count_rows: Callable[[], int] | None = None
    """Counts the rows of a function's only file, for `lines` mode."""

    @property
    def noun(self) -> str:
        """What messages call a member: "account" or "file". Empty if there is no `column`."""
        return (self.column or "").strip("_")


@contextmanager
def open_members(context: TableContext, feed_context: FeedContext) -> Iterator[Members]:
    """The table's members, which can be read until the block ends."""
    project, options, control = context.project, context.options, context.control
    table = project.tables[context.name]
    source, mode = table.source, table.segmentation
    if feed_context.connection.accounts:
        listed = accounts.list_accounts(feed_context, project.connections, control.sleep)
        values = getattr(mode, "values", ())
        unknown = [value for value in values if value not in listed]
        if unknown and isinstance(feed_context.connection.accounts, Mapping):
            raise ConfigError(
                f"there is no account {unknown[0]}. {did_you_mean(unknown[0], listed)}",
                "segmentation.values",
            )
        chosen = set(values or listed)
        readable = {key: _Account(account) for key, account in listed.items() if key in chosen}
        yield Members(ACCOUNT_COLUMN, readable, frozenset(listed))
    elif isinstance(source, FunctionSource) and source.path:
        files = FileSource(
            path=source.path, connection=source.connection, settle_seconds=source.settle_seconds
        )
        connection = feed_context.connection if source.connection else None
        with blaming("source.path"):
            location = locate(
                files, connection, project.folder, project.lake_uri, options.s3, project.environment
            )
        with closing(location.folder):
            rules = feed_context.rules
            listing = Listing(table, files, context.state, replace(location, any_name=True), rules)
            listing.refresh()
            listing.settle(control, patient=not options.new_only)
            code = code_version(resolve(source.function, project.folder))
            yield _files(listing, code) if isinstance(mode, Files) else _one_file(listing)
    else:
        yield Members(None, {UNNAMED: _WholeFeed()}, frozenset([UNNAMED]))


def _files(listing: Listing, code: str | None) -> Members:
    ready = {name: file for name, file in listing.files.items() if name not in listing.unsettled}
    readable = {name: _File(listing.location.folder, file) for name, file in ready.items()}
    stamps = {name: f"{code}:{listing.stamp(file)}" for name, file in ready.items()}
    return Members(FILE_COLUMN, readable, frozenset(listing.files), stamps)


def _one_file(listing: Listing) -> Members:
    if len(listing.files) != 1:
        raise LoadError(
            f"`path` matches {len(listing.files):,} files, and this mode takes one. Correct it, or "
            "use `type: files`."
        )
    folder, [file] = listing.location.folder, listing.files.values()

    def count_rows() -> int:
        with Piece(file).opened(folder, listing.source.options) as (chunks, _):
            return sum(len(chunk.table) for chunk in chunks())

    return Members(
        None, {UNNAMED: _File(folder, file)}, frozenset([UNNAMED]), count_rows=count_rows
    )
