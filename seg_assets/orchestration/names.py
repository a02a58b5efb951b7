"""What a table's parts are called in Dagster. Every name follows from the keys of its assets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import dagster as dg

from seg_assets.orchestration import dagster_internals

AssetPart = Literal["table", "segments"]

PART_TAG = "seg_assets/part"
TABLE_ENTRY = "seg_assets/table"
SEGMENTS_ENTRY = "seg_assets/segments_of"
LAKE_ENTRY = "seg_assets/lake"


def output_name(table: str, part: AssetPart) -> str:
    """Not the asset's own name, since Dagster refuses an output named `config` or `class`."""
    return f"{part}__{table}"


def identifier(key: dg.AssetKey) -> str:
    return re.sub(r"\W", "_", "__".join(key.path), flags=re.ASCII)


def key_text(key: dg.AssetKey) -> str:
    """An asset's key as Dagster's UI shows it."""
    return "/".join(key.path)


def job_name(asset: dg.AssetKey) -> str:
    return f"load_{identifier(asset)}"


@dataclass(frozen=True)
class Names:
    op: str
    keys: Mapping[str, dg.AssetKey]
    """By output."""

    @classmethod
    def of(cls, assets: dg.AssetsDefinition) -> Self:
        """As they are now: Dagster's module loaders may have put a prefix before the keys."""
        return cls(assets.node_def.name, dagster_internals.keys_by_output(assets))

    def has_segments(self, table: str) -> bool:
        """A full reduction has none."""
        return output_name(table, "segments") in self.keys

    def table(self, table: str) -> dg.AssetKey:
        return self.keys[output_name(table, "table")]

    def segments(self, table: str) -> dg.AssetKey:
        return self.keys[output_name(table, "segments")]

    def completeness(self, table: str) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.table(table), "completeness")

    def freshness(self, table: str) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.table(table), "freshness")

    def partitions(self, table: str) -> str:
        return identifier(self.segments(table))

    def job(self, table: str) -> str:
        return job_name(self.table(table))
