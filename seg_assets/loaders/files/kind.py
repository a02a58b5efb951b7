"""A table of files, as the engine works on it."""

from seg_assets.loaders.files.checking import news, plan, verify
from seg_assets.loaders.files.load import FileLoad
from seg_assets.loaders.registry import Kind

KIND = Kind(FileLoad, plan, verify, news)
