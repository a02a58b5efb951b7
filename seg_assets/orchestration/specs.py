"""The specs of `X_segments` and `X` for each table and transform, as the user has shaped them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import dagster as dg

from seg_assets.commands.status import partitions
from seg_assets.config.project import Project
from seg_assets.config.table import Table, Transform
from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import redact
from seg_assets.orchestration import descriptions, names
from seg_assets.orchestration.names import AssetPart, Names, identifier, output_name
from seg_assets.orchestration.partitions import partitions_definition
from seg_assets.orchestration.transforms import transform_specs


@dataclass(frozen=True)
class AssetOf:
    """What an asset is of."""

    name: str
    """The table or transform, as the lake calls it."""
    part: AssetPart
    settings: Table | Transform = field(repr=False)

    @property
    def output(self) -> str:
        return output_name(self.name, self.part)


GetAssetSpec = Callable[[dg.AssetSpec, AssetOf], dg.AssetSpec]


def project_specs(
    project: Project,
    key_prefix: str | Sequence[str] | None,
    group_name: str | None,
    get_asset_spec: GetAssetSpec | None,
) -> dict[str, dg.AssetSpec]:
    """By output. Whatever the hook does, the project's assets depend on each other as before."""
    prefix = prefix_parts(key_prefix)
    assets = list(_assets(project))
    default = Names(
        "",
        {
            of.output: dg.AssetKey([*prefix, of.name + "_segments" * (of.part == "segments")])
            for of in assets
        },
    )
    given = {
        output: spec.replace_attributes(group_name=group_name)
        for name in project.names
        for output, spec in _default_specs(project, default, name).items()
    }
    shaped = {of.output: _shaped(given[of.output], of, get_asset_spec) for of in assets}
    owners: dict[dg.AssetKey, AssetOf] = {}
    for of in assets:
        if (other := owners.setdefault(key := shaped[of.output].key, of)) is not of:
            raise ConfigError(
                f"`get_asset_spec` gives the key {names.key_text(key)} to the {other.part} of "
                f"{other.name} and to the {of.part} of {of.name}. Give each a key of its own."
            )
    renamed = {given[output].key: spec.key for output, spec in shaped.items()}
    return {
        of.output: _marked(project, of, shaped[of.output]).replace_attributes(
            deps=_deps(of, given[of.output], shaped[of.output], renamed, owners)
        )
        for of in assets
    }


def prefix_parts(key_prefix: str | Sequence[str] | None) -> list[str]:
    return key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())


def _assets(project: Project) -> Iterator[AssetOf]:
    for name, settings in project.names.items():
        if name in project.tables or not _is_reduction(project, name):
            yield AssetOf(name, "segments", settings)
        yield AssetOf(name, "table", settings)


def _is_reduction(project: Project, name: str) -> bool:
    from seg_assets.loaders.transforms.inputs import strategy_of  # late: it loads two parsers

    return strategy_of(project, name).kind == "full_reduction"


def _default_specs(project: Project, keys: Names, name: str) -> dict[str, dg.AssetSpec]:
    if name in project.transforms:
        return transform_specs(project, keys, name)
    badge = project.tables[name].source.badge
    segments = dg.AssetSpec(
        keys.segments(name),
        description=descriptions.of_segments(project, name),
        deps=[keys.table(upstream) for upstream in project.upstream(name)],
        partitions_def=partitions_definition(keys.partitions(name), partitions(project, name)),
        kinds={badge, "parquet"},
    )
    merged = dg.AssetSpec(
        keys.table(name),
        description=descriptions.of_table(project, name),
        deps=[segments.key],
        metadata={"dagster/table_name": name},
        kinds={badge, "deltalake"},
    )
    return {output_name(name, "segments"): segments, output_name(name, "table"): merged}


def _shaped(spec: dg.AssetSpec, of: AssetOf, hook: GetAssetSpec | None) -> dg.AssetSpec:
    if hook is None:
        return spec
    if not isinstance(shaped := hook(spec, of), dg.AssetSpec):
        raise ConfigError(
            f"`get_asset_spec` gives no AssetSpec for the {of.part} of {of.name}. Return the spec "
            "that it was given, or `spec.replace_attributes(...)`."
        )
    if shaped.partitions_def != spec.partitions_def:
        raise ConfigError(
            f"`get_asset_spec` changes the partitions of the {of.part} of {of.name}, which follow "
            "from its `segmentation`. Change that, and use `spec.replace_attributes(...)`."
        )
    if isinstance(spec.partitions_def, dg.DynamicPartitionsDefinition):
        own = dg.DynamicPartitionsDefinition(name=identifier(shaped.key))
        return shaped.replace_attributes(partitions_def=own)
    return shaped


def _deps(
    of: AssetOf,
    given: dg.AssetSpec,
    shaped: dg.AssetSpec,
    renamed: Mapping[dg.AssetKey, dg.AssetKey],
    owners: Mapping[dg.AssetKey, AssetOf],
) -> list[dg.AssetDep]:
    ours = {dep.asset_key: renamed[dep.asset_key] for dep in given.deps}
    added = [dep for dep in shaped.deps if dep.asset_key not in {*ours, *ours.values()}]
    if inner := [owners[dep.asset_key] for dep in added if dep.asset_key in owners]:
        raise ConfigError(
            f"`get_asset_spec` puts {of.name} below {inner[0].name}, but the project alone orders "
            "its tables. Remove the dependency, or put the two in separate projects."
        )
    return [*map(dg.AssetDep, ours.values()), *added]


def _marked(project: Project, of: AssetOf, spec: dg.AssetSpec) -> dg.AssetSpec:
    """With what selections and the IO manager find it by."""
    try:
        lake = project.lake_uri
    except ConfigError:  # definitions load without the environment
        lake = project.lake
    entry = names.TABLE_ENTRY if of.part == "table" else names.SEGMENTS_ENTRY
    return spec.merge_attributes(
        tags={names.PART_TAG: of.part}, metadata={entry: of.name, names.LAKE_ENTRY: redact(lake)}
    )
