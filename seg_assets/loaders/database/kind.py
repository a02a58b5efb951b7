"""A table of a database, as the engine works on it."""

from seg_assets.loaders.database.checking import pending_changes, plan, verify
from seg_assets.loaders.database.load import Load
from seg_assets.loaders.registry import Kind

KIND = Kind(Load, plan, verify, pending_changes)
