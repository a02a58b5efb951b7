"""A transform, as the engine works on it."""

from seg_assets.loaders.registry import Kind
from seg_assets.loaders.transforms.checking import pending_changes, plan, verify
from seg_assets.loaders.transforms.load import TransformLoad

KIND = Kind(TransformLoad, plan, verify, pending_changes)
