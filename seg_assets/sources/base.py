"""What the settings of every source declare."""

from typing import TYPE_CHECKING, ClassVar

from seg_assets.core.settings import Settings
from seg_assets.core.table_kinds import TableKind

if TYPE_CHECKING:
    from seg_assets.sources.feed import Feed, FeedContext


class Source(Settings):
    connection: str | None = None

    label: ClassVar[str]
    """As a message calls it."""
    sign: ClassVar[str]
    """The key that tells it from other sources."""
    kind: ClassVar[TableKind]
    badge: ClassVar[str]
    """The icon of its assets in Dagster, which calls that their kind."""
    modes: ClassVar[tuple[str, ...]]
    """By name, or all that cut by a key as `KEY_MODES`."""
    consistency: ClassVar[str]
    """What a run sees while the source is written to. For a database, its engine says."""
    tested_on: ClassVar[str | None] = None
    """The real server, if there was one."""

    def in_words(self) -> str:
        """Where the rows come from."""
        raise NotImplementedError

    def feed(self, site: "FeedContext") -> "Feed":
        """For a source that is read account by account, or that the `feeds` engine loads."""
        raise NotImplementedError
