"""The names in Dagster of a table's assets, checks and job. All follow from its asset keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import dagster as dg

from seg_assets.orchestration import dagster_internals

AssetPart = Literal["segments", "table", "database"]

# The tag and the metadata entries by which selections and the IO manager recognise our assets.
PART_TAG = "seg_assets/part"
TABLE_ENTRY = "seg_assets/table"
SEGMENTS_ENTRY = "seg_assets/segments_of"
LAKE_ENTRY = "seg_assets/lake"


def output_name(table: str, part: AssetPart) -> str:
    """The op's output for an asset. It has a prefix, since Dagster refuses names like `config`."""
    return f"{part}__{table}"


def identifier(key: dg.AssetKey) -> str:
    """An asset's key in the form that the name of an op or a job may have."""
    return re.sub(r"\W", "_", "__".join(key.path), flags=re.ASCII)


def key_text(key: dg.AssetKey) -> str:
    """An asset's key as Dagster's UI shows it."""
    return "/".join(key.path)


def job_name(asset: dg.AssetKey) -> str:
    return f"load_{identifier(asset)}"


@dataclass(frozen=True)
class Names:
    """Looks up the Dagster names that belong to each of a project's tables."""

    op: str
    """The name of the op in each job `load_X`, and the prefix of the project's other names."""
    keys: Mapping[str, dg.AssetKey]
    """The assets' keys, by output name."""

    @property
    def mirror(self) -> str:
        """The name of the sensor that mirrors the lake."""
        return f"{self.op}_mirror"

    @classmethod
    def of(cls, assets: dg.AssetsDefinition) -> Self:
        """The names that these assets have now: Dagster's module loaders may add a key prefix."""
        return cls(assets.node_def.name, dagster_internals.keys_by_output(assets))

    def seen_from(self, assets: dg.AssetsDefinition) -> Self:
        """These names, with the keys that one step's assets have now."""
        return replace(self, keys={**self.keys, **dagster_internals.keys_by_output(assets)})

    def outputs(self, table: str) -> list[str]:
        """The output names of a table's or a database's assets."""
        candidates = (output_name(table, part) for part in get_args(AssetPart))
        return [output for output in candidates if output in self.keys]

    def assets(self, table: str) -> list[dg.AssetKey]:
        return [self.keys[output] for output in self.outputs(table)]

    def has_segments(self, table: str) -> bool:
        """Whether a table has an asset `X_segments`. A full reduction or a history has none."""
        return output_name(table, "segments") in self.keys

    def table(self, table: str) -> dg.AssetKey:
        return self.keys[output_name(table, "table")]

    def segments(self, table: str) -> dg.AssetKey:
        return self.keys[output_name(table, "segments")]

    def database(self, name: str) -> dg.AssetKey:
        return self.keys[output_name(name, "database")]

    def completeness(self, table: str) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.table(table), "completeness")

    def freshness(self, table: str) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.table(table), "freshness")

    def check(self, table: str, name: str) -> dg.AssetCheckKey:
        """The key of one of a table's `checks`."""
        return dg.AssetCheckKey(self.table(table), name)

    def partitions(self, table: str) -> str:
        """The name of a table's dynamic partitions."""
        return identifier(self.segments(table))

    def job(self, table: str) -> str:
        return job_name(self.keys.get(output_name(table, "database")) or self.table(table))
