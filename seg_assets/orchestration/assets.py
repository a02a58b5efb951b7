"""The multi-asset that holds all of a project's assets.

They share one op, so that the tables of a run are loaded by one call and from one snapshot.
"""

import inspect
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.checks import check_specs
from seg_assets.orchestration.io_manager import LakeIOManager
from seg_assets.orchestration.names import Names
from seg_assets.orchestration.run_config import LoadConfig, run_options
from seg_assets.orchestration.s3 import S3, s3_access
from seg_assets.orchestration.shares import spread
from seg_assets.orchestration.step import Result, execute
from seg_assets.pipeline.options import RunOptions
from seg_assets.sources.function.settings import FunctionSource


def project_assets(
    project: Project,
    specs: Mapping[str, dg.AssetSpec],
    name: str,
    s3: S3,
    required_resource_keys: Collection[str],
) -> dg.AssetsDefinition:
    """Build the multi-asset from the assets' specs, which are keyed by output name."""
    names = Names(name, {output: spec.key for output, spec in specs.items()})
    by_key = {spec.key: spec for spec in specs.values()}
    deps = {output: {dep.asset_key for dep in spec.deps} for output, spec in specs.items()}
    resource_keys = {*required_resource_keys, *_resources_in_signatures(project)}
    # Our IO manager has its own resource key, so that the user's `io_manager` is not replaced.
    io_manager_key = f"{name}_lake"

    def options_of(context: Any, config: LoadConfig) -> RunOptions:
        resources = {key: getattr(context.resources, key) for key in resource_keys} | {
            "context": context
        }
        options = replace(run_options(config), s3=s3_access(s3), resources=resources)
        if project.spread == 1:
            return options
        run = dagster_internals.run_by_id(
            context.instance, dagster_internals.current_run_id(context)
        )
        started_at = (run.started_at if run else None) or time.time()
        return replace(options, begun_at=datetime.fromtimestamp(started_at, UTC))

    def load(context: dg.AssetExecutionContext, config: LoadConfig) -> Iterator[Result]:
        yield from execute(context, project, partial(options_of, context, config))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        assets = dg.multi_asset(
            name=name,
            description="Load the selected tables and compute the selected transforms.",
            outs={output: _out(spec, io_manager_key) for output, spec in specs.items()},
            deps=sorted(set().union(*deps.values()) - by_key.keys()),
            internal_asset_deps=deps,
            check_specs=[s for entry in project.tables.items() for s in check_specs(names, *entry)],
            can_subset=True,
            backfill_policy=dg.BackfillPolicy.single_run(),
            required_resource_keys=resource_keys,
            resource_defs={
                io_manager_key: dg.IOManagerDefinition.hardcoded_io_manager(LakeIOManager(project))
            },
        )(load)
    # `internal_asset_deps` has no place for a partition mapping.
    [assets] = dg.map_asset_specs(
        lambda spec: spec.replace_attributes(deps=by_key[spec.key].deps), [assets]
    )
    if project.spread == 1:
        return assets
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        return spread(assets, project, options_of, resource_keys)


def _resources_in_signatures(project: Project) -> Iterator[str]:
    """The resources that function sources take: parameters after the segment with no default.

    A function that is named as `module:name` is not imported, and so not inspected.
    """
    for table in project.tables.values():
        if isinstance(source := table.source, FunctionSource) and callable(source.function):
            for parameter in list(inspect.signature(source.function).parameters.values())[1:]:
                named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
                if named and parameter.default is parameter.empty and parameter.name != "context":
                    yield parameter.name


def _out(spec: dg.AssetSpec, io_manager_key: str) -> dg.AssetOut:
    return dg.AssetOut.from_spec(
        spec.replace_attributes(deps=[]), is_required=False, io_manager_key=io_manager_key
    )
