"""The specs of each table's assets `X_segments` and `X`, after the user's `get_asset_spec`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import dagster as dg

from seg_assets.commands.status import partitions
from seg_assets.config.database import Database
from seg_assets.config.project import Project
from seg_assets.config.table import History, Table, Transform
from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import redact
from seg_assets.orchestration import descriptions, names
from seg_assets.orchestration.databases import database_spec
from seg_assets.orchestration.names import AssetPart, Names, identifier, output_name
from seg_assets.orchestration.partitions import partitions_definition
from seg_assets.orchestration.transforms import transform_specs


@dataclass(frozen=True)
class AssetOf:
    """Tells `get_asset_spec` which table an asset belongs to, and which of its assets it is."""

    name: str
    """The name of the table, transform, history or database."""
    part: AssetPart
    settings: Table | Transform | History | Database = field(repr=False)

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
    """The specs of a project's assets, by output name.

    Whatever `get_asset_spec` changes, the assets depend on each other as the project says.
    """
    prefix = prefix_parts(key_prefix)
    assets = list(_assets(project))
    default = Names("", {of.output: dg.AssetKey([*prefix, _default_name(of)]) for of in assets})
    defaults = {
        output: spec.replace_attributes(group_name=_database_of(project, name) or group_name)
        for name in (*project.names, *project.databases)
        for output, spec in _default_specs(project, default, name).items()
    }
    custom = {of.output: _customised(defaults[of.output], of, get_asset_spec) for of in assets}
    owners: dict[dg.AssetKey, AssetOf] = {}
    for of in assets:
        if (other := owners.setdefault(key := custom[of.output].key, of)) is not of:
            raise ConfigError(
                f"`get_asset_spec` gives the key {names.key_text(key)} to the {other.part} of "
                f"{other.name} and to the {of.part} of {of.name}. Give each a key of its own."
            )
    renamed = {defaults[output].key: spec.key for output, spec in custom.items()}
    return {
        of.output: _with_markers(project, of, custom[of.output]).replace_attributes(
            deps=_deps(of, defaults[of.output], custom[of.output], renamed, owners)
        )
        for of in assets
    }


def prefix_parts(key_prefix: str | Sequence[str] | None) -> list[str]:
    return key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())


def _assets(project: Project) -> Iterator[AssetOf]:
    for name, settings in project.names.items():
        if name in project.tables or (
            name in project.transforms and not _is_reduction(project, name)
        ):
            yield AssetOf(name, "segments", settings)
        yield AssetOf(name, "table", settings)
    yield from (AssetOf(name, "database", entry) for name, entry in project.databases.items())


def _database_of(project: Project, name: str) -> str | None:
    """The entry of `databases` to whose group an asset belongs."""
    table = project.histories[name].table if name in project.histories else name
    return name if name in project.databases else project.database_of(table)


def _default_name(of: AssetOf) -> str:
    return f"{of.name}_segments" if of.part == "segments" else of.name


def _is_reduction(project: Project, name: str) -> bool:
    from seg_assets.loaders.transforms.inputs import strategy_of  # late: it loads two parsers

    return strategy_of(project, name).kind == "full_reduction"


def _default_specs(project: Project, keys: Names, name: str) -> dict[str, dg.AssetSpec]:
    if name in project.databases:
        return {output_name(name, "database"): database_spec(project, keys.database(name), name)}
    if name in project.transforms:
        return transform_specs(project, keys, name)
    if name in project.histories:
        history = dg.AssetSpec(
            keys.table(name),
            description=descriptions.of_history(project, name),
            deps=[keys.table(project.histories[name].table)],
            metadata={"dagster/table_name": name},
            kinds={"deltalake"},
        )
        return {output_name(name, "table"): history}
    badge = project.tables[name].source.badge
    inputs = [keys.table(upstream) for upstream in project.upstream(name)]
    segments = dg.AssetSpec(
        keys.segments(name),
        description=descriptions.of_segments(project, name),
        deps=inputs,
        partitions_def=partitions_definition(keys.partitions(name), partitions(project, name)),
        kinds={badge, "parquet"},
    )
    merged = dg.AssetSpec(
        keys.table(name),
        description=descriptions.of_table(project, name),
        deps=[segments.key, *inputs],  # the inputs too, for a run that leaves out the segments
        metadata={"dagster/table_name": name},
        kinds={badge, "deltalake"},
    )
    return {output_name(name, "segments"): segments, output_name(name, "table"): merged}


def _customised(spec: dg.AssetSpec, of: AssetOf, hook: GetAssetSpec | None) -> dg.AssetSpec:
    if hook is None:
        return spec
    if not isinstance(custom := hook(spec, of), dg.AssetSpec):
        raise ConfigError(
            f"`get_asset_spec` gives no AssetSpec for the {of.part} of {of.name}. Return the spec "
            "that it was given, or `spec.replace_attributes(...)`."
        )
    if custom.partitions_def != spec.partitions_def:
        raise ConfigError(
            f"`get_asset_spec` changes the partitions of the {of.part} of {of.name}, which follow "
            "from its `segmentation`. Change that, and use `spec.replace_attributes(...)`."
        )
    if isinstance(spec.partitions_def, dg.DynamicPartitionsDefinition):
        renamed = dg.DynamicPartitionsDefinition(name=identifier(custom.key))
        return custom.replace_attributes(partitions_def=renamed)
    return custom


def _deps(
    of: AssetOf,
    default: dg.AssetSpec,
    custom: dg.AssetSpec,
    renamed: Mapping[dg.AssetKey, dg.AssetKey],
    owners: Mapping[dg.AssetKey, AssetOf],
) -> list[dg.AssetDep]:
    """An asset's dependencies: the project's under their new keys, and those the user added."""
    inner = {dep.asset_key: renamed[dep.asset_key] for dep in default.deps}
    added = [dep for dep in custom.deps if dep.asset_key not in {*inner, *inner.values()}]
    if refused := [owners[dep.asset_key] for dep in added if dep.asset_key in owners]:
        raise ConfigError(
            f"`get_asset_spec` puts {of.name} below {refused[0].name}, but only the project orders "
            "its tables. Remove the dependency, or put the two in separate projects."
        )
    return [*map(dg.AssetDep, inner.values()), *added]


def _with_markers(project: Project, of: AssetOf, spec: dg.AssetSpec) -> dg.AssetSpec:
    """Add the tag and the metadata by which selections and the IO manager recognise an asset."""
    if of.part == "database":
        return spec.merge_attributes(tags={names.PART_TAG: of.part})
    try:
        lake = project.lake_uri
    except ConfigError:  # definitions load without the environment
        lake = project.lake
    entry = names.TABLE_ENTRY if of.part == "table" else names.SEGMENTS_ENTRY
    return spec.merge_attributes(
        tags={names.PART_TAG: of.part}, metadata={entry: of.name, names.LAKE_ENTRY: redact(lake)}
    )
