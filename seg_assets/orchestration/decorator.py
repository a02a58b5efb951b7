"""`@segmented_asset`: a function as the source of a project with one table."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import dagster as dg

from seg_assets import api, models
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.assembly import automated
from seg_assets.orchestration.assets import project_assets
from seg_assets.orchestration.names import Names, identifier
from seg_assets.orchestration.s3 import S3
from seg_assets.orchestration.specs import AssetOf, prefix_parts, project_specs
from seg_assets.sources.connection import Connection

_OF_PROJECT = ("lake", "timezone", "parameters", "spread")
_OF_CONNECTION = ("accounts", "max_parallel")
_OF_SOURCE = tuple(models.FunctionSource.model_fields.keys() - {"function", "connection"})
_OF_TABLE = tuple(models.Table.model_fields.keys() - {"source"})


class SegmentedAsset(dg.AssetsDefinition):
    """The assets `X_segments` and `X` of a function."""

    function: Callable[..., Any]
    project: Project
    definitions: dg.Definitions
    """These assets, with their job, schedule and sensors."""

    @property
    def key(self) -> dg.AssetKey:
        """The table's."""
        keys = dagster_internals.keys_by_output(self)
        return next(key for output, key in keys.items() if output.startswith("table__"))

    @property
    def segments(self) -> dg.AssetSpec:
        """For the key and the partitions of `X_segments`."""
        [table] = self.project.tables
        return self.get_asset_spec(Names.of(self).segments(table))

    def read(self, format: api.Format = "arrow", limit: int | None = None) -> Any:
        """The published table."""
        [table] = self.project.tables
        return api.read_table(table, self.project, format=format, limit=limit)


class _Beside(models.Project):
    """With the folder of another project, whose lake and connections it has."""

    _folder: Path | None = None

    @property
    def folder(self) -> Path:
        return self._folder or super().folder


@overload
def segmented_asset(function: Callable[..., Any], /) -> SegmentedAsset: ...


@overload
def segmented_asset(
    *,
    name: str | None = None,
    key_prefix: str | Sequence[str] | None = None,
    deps: Iterable[Any] = (),
    group_name: str | None = None,
    owners: Sequence[str] = (),
    tags: Mapping[str, str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    kinds: Collection[str] = (),
    automation_condition: dg.AutomationCondition[Any] | None = None,
    required_resource_keys: Collection[str] = (),
    s3: S3 = None,
    config: api.Config = None,
    connection: str | Connection | Mapping[str, Any] | None = None,
    **settings: Any,
) -> Callable[[Callable[..., Any]], SegmentedAsset]: ...


def segmented_asset(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    key_prefix: str | Sequence[str] | None = None,
    deps: Iterable[Any] = (),
    group_name: str | None = None,
    owners: Sequence[str] = (),
    tags: Mapping[str, str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    kinds: Collection[str] = (),
    automation_condition: dg.AutomationCondition[Any] | None = None,
    required_resource_keys: Collection[str] = (),
    s3: S3 = None,
    config: api.Config = None,
    connection: str | Connection | Mapping[str, Any] | None = None,
    **settings: Any,
) -> Any:
    """Make a table of `f(segment, <resources by name>)`, which gives the rows of one segment.

    Args:
        config: A project or its file, whose lake, time zone, parameters and connections apply.
        connection: The name of one of those, a URL or a `Connection`.
        settings: Those of a table (`segmentation`, `perimeter`, `schedule`, ...), of a function
            source (`table`, `query`, `where`, `path`), `lake`, `timezone`, `parameters`,
            `accounts` and `max_parallel`.

    The other arguments are as for `dagster.asset`.
    """
    outer = dg.AssetSpec("outer", deps=deps).deps

    def decorate(function: Callable[..., Any]) -> SegmentedAsset:
        key = dg.AssetKey([*prefix_parts(key_prefix), name or function.__name__])
        # With the prefix, so that namesakes under two prefixes are two tables in the lake.
        table = identifier(key)
        try:
            project = _project(table, function, config, connection, settings)
        except ConfigError as error:
            raise ConfigError(f"@segmented_asset {table}: {error}", error.setting) from None

        def shape(spec: dg.AssetSpec, of: AssetOf) -> dg.AssetSpec:
            spec = spec.merge_attributes(deps=outer, owners=owners, tags=tags or {})
            if of.part == "segments":
                own = dg.AssetKey([*key.path[:-1], f"{key.path[-1]}_segments"])
                return spec.replace_attributes(key=own)
            spec = spec.merge_attributes(metadata=metadata or {}, kinds=set(kinds))
            return spec.replace_attributes(key=key, automation_condition=automation_condition)

        specs = project_specs(project, None, group_name, shape)
        plain = project_assets(project, specs, table, s3, required_resource_keys)
        assets = dagster_internals.copy_assets(plain, SegmentedAsset)
        assets.function, assets.project = function, project
        assets.definitions = automated(project, assets, s3)
        return assets

    return decorate(function) if function else decorate


def _project(
    name: str,
    function: Callable[..., Any],
    config: api.Config,
    connection: str | Connection | Mapping[str, Any] | None,
    settings: Mapping[str, Any],
) -> Project:
    def given(keys: Sequence[str]) -> dict[str, Any]:
        return {key: settings[key] for key in keys if key in settings}

    known = {*_OF_PROJECT, *_OF_CONNECTION, *_OF_SOURCE, *_OF_TABLE}
    if unknown := sorted(settings.keys() - known):
        choices = sorted({*known, *(segmented_asset.__kwdefaults__ or ())})
        raise ConfigError(f"there is no argument {unknown[0]}. {did_you_mean(unknown[0], choices)}")
    if not inspect.signature(function).parameters:
        raise ConfigError("the function takes no segment. Give it a first parameter, `segment`.")
    base = Project() if config is None else api.project_of(config)
    if name.lower() in map(str.lower, base.names):
        raise ConfigError("the project in `config` has a table of this name. Give another `name`.")

    connections = dict(base.connections)
    is_name = isinstance(connection, str) and not ("://" in connection or "${" in connection)
    chosen = str(connection) if is_name else None
    if chosen and chosen not in connections:
        advice = did_you_mean(chosen, connections) if connections else "Give its URL, or `config`."
        raise ConfigError(f"there is no connection {chosen}. {advice}")
    if given(_OF_CONNECTION) or (connection is not None and not chosen):
        own = _settings_of(connections[chosen] if chosen else connection)
        chosen = chosen or f"{name}_connection"
        connections[chosen] = models.Connection(**own | given(_OF_CONNECTION))

    source = models.FunctionSource(function=function, connection=chosen, **given(_OF_SOURCE))
    described = {"description": inspect.getdoc(function), **given(_OF_TABLE)}
    project = _Beside(
        **{key: getattr(base, key) for key in _OF_PROJECT} | given(_OF_PROJECT),
        connections=connections,
        tables={name: models.Table(source=source, **described)},
    )
    project._folder = None if config is None else base.folder
    project._environment = base._environment
    return project


def _settings_of(connection: str | Connection | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(connection, Connection):
        return connection.given
    return {"url": connection} if isinstance(connection, str) else dict(connection or {})
