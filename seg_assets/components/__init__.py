"""The Dagster Component of seg-assets, which `dg` finds through the package's entry point."""

from seg_assets.components.component import SegAssetsComponent

__all__ = ["SegAssetsComponent"]
