"""A table from a feed, as the engine works on it."""

from seg_assets.loaders.feeds.checking import pending_changes, plan, verify
from seg_assets.loaders.feeds.load import FeedLoad
from seg_assets.loaders.registry import Kind

KIND = Kind(FeedLoad, plan, verify, pending_changes)
