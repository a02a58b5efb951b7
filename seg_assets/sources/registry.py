"""Every source that a table can have: its settings, and the feed that reads it."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import Discriminator, Tag

from seg_assets.sources.base import Source
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.files.settings import FileSource
from seg_assets.sources.function.settings import FunctionSource
from seg_assets.sources.http.settings import HttpSource
from seg_assets.sources.kafka.settings import KafkaSource

if TYPE_CHECKING:
    from seg_assets.sources.feed import Feed, FeedContext

SOURCES: Mapping[type[Source], str | None] = {
    FunctionSource: "function.feed:FunctionFeed",  # first, since it may have a `path` or a `table`
    FileSource: None,
    HttpSource: "http.feed:HttpFeed",
    KafkaSource: None,
    DatabaseSource: "database.account_databases:AccountDatabases",
}
"""Each source's `Feed` class, below `seg_assets.sources`, or None if it is never read as a feed.

The class is given by name so that loading a project imports no reader.
"""


def open_feed(source: Source, context: "FeedContext") -> "Feed":
    """Import the source's feed class, and call it with these two arguments."""
    name = next(feed for settings, feed in SOURCES.items() if isinstance(source, settings))
    feed_class: Callable[[Source, FeedContext], Feed] = resolve_name(f"seg_assets.sources.{name}")
    return feed_class(source, context)


def _class_name(block: Any) -> str:
    """The source that a block is for: by its `sign` key, or else the one with most of its keys."""
    if isinstance(block, Source):
        return next(source for source in SOURCES if isinstance(block, source)).__name__
    keys = block.keys() if isinstance(block, dict) else set()
    recognized = next((source for source in SOURCES if source.sign in keys), None)
    closest = max(reversed([*SOURCES]), key=lambda source: len(keys & source.model_fields.keys()))
    return (recognized or closest).__name__


_TAGGED = tuple(Annotated[source, Tag(source.__name__)] for source in SOURCES)
AnySource: Any = Annotated[Union[_TAGGED], Discriminator(_class_name)]  # noqa: UP007
