"""A table of files, as the engine works on it."""

from seg_assets.loaders.files.checking import pending_changes, plan, verify
from seg_assets.loaders.files.load import FileLoad
from seg_assets.loaders.registry import Kind

KIND = Kind(FileLoad, plan, verify, pending_changes)
