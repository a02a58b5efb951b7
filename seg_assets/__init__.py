"""Load large tables in segments on Dagster, and merge them into one Delta table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seg_assets.api import plan, read_changes, read_table, run
    from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError
    from seg_assets.core.segment_info import SegmentInfo
    from seg_assets.definitions import load_definitions
    from seg_assets.orchestration.decorator import SegmentedAsset, segmented_asset
    from seg_assets.orchestration.specs import AssetOf

__all__ = [
    "AssetOf",
    "ConfigError",
    "LoadError",
    "SegAssetsError",
    "SegmentInfo",
    "SegmentedAsset",
    "load_definitions",
    "plan",
    "read_changes",
    "read_table",
    "run",
    "segmented_asset",
]

# Names load on first use, so that the command line and the workers start without Dagster.
_HOMES = {
    "AssetOf": "orchestration.specs",
    "ConfigError": "core.errors",
    "LoadError": "core.errors",
    "SegAssetsError": "core.errors",
    "SegmentInfo": "core.segment_info",
    "SegmentedAsset": "orchestration.decorator",
    "load_definitions": "definitions",
    "plan": "api",
    "read_changes": "api",
    "read_table": "api",
    "run": "api",
    "segmented_asset": "orchestration.decorator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seg_assets' has no attribute {name!r}")
    return getattr(import_module(f"seg_assets.{_HOMES[name]}"), name)
