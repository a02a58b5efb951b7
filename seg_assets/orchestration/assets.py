"""Build the multi-asset of one step, which holds the assets of some tables.

The tables that a run selects in it are loaded by one call, and so from one snapshot.
"""

import inspect
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.orchestration import dagster_internals, graph_internals
from seg_assets.orchestration.checks import check_specs
from seg_assets.orchestration.failure_report import report_failures
from seg_assets.orchestration.io_manager import LakeIOManager
from seg_assets.orchestration.names import Names
from seg_assets.orchestration.run_config import SCHEMA, run_options
from seg_assets.orchestration.s3 import S3, s3_access
from seg_assets.orchestration.shares import share_ops
from seg_assets.orchestration.step import Result, execute
from seg_assets.pipeline.options import RunOptions
from seg_assets.sources.function.settings import FunctionSource

SpecOf = Callable[[dg.AssetKey], dg.AssetSpec]


class StepBuilder:
    """Builds the multi-assets of one project's steps."""

    def __init__(
        self, project: Project, names: Names, s3: S3, required_resource_keys: Collection[str]
    ) -> None:
        self.project, self.names, self.s3 = project, names, s3
        self._resource_keys = {*required_resource_keys, *_resources_in_signatures(project)}
        # Our IO manager has its own resource key, so that the user's `io_manager` is not replaced.
        self._io_manager_key = f"{names.op}_lake"
        self._io_manager = dg.IOManagerDefinition.hardcoded_io_manager(LakeIOManager(project))

    def step(self, name: str, tables: Sequence[str], spec_of: SpecOf) -> dg.AssetsDefinition:
        """The assets of these tables, databases and transforms, with their histories."""
        if len(tables) == 1 and self.project.spread == 1:
            return self._multi_asset(name, tables, spec_of)
        return self._graph(name, f"{name}__op", tables, spec_of)

    def alone(self, table: str, step: dg.AssetsDefinition) -> dg.AssetsDefinition:
        """One table's assets as they are in `step`, for a job that has no other table."""
        op = f"{self.names.job(table)}__op"
        return self._graph(self.names.op, op, [table], step.get_asset_spec)

    def _graph(
        self, name: str, op: str, tables: Sequence[str], spec_of: SpecOf
    ) -> dg.AssetsDefinition:
        project, assets = self.project, self._multi_asset(op, tables, spec_of)
        shares = {}
        if project.spread > 1 and any(
            table in project.tables and project.kind(table).can_be_spread for table in tables
        ):
            shares = share_ops(assets, project, self.names, self._options, self._resource_keys)
        report = report_failures if len(tables) > 1 else None
        main = "merge" if shares else "load"
        return graph_internals.as_graph(assets, name, main, SCHEMA, shares, report)

    def _multi_asset(
        self, name: str, tables: Sequence[str], spec_of: SpecOf
    ) -> dg.AssetsDefinition:
        project, names = self.project, self.names
        members = [*tables, *filter(None, map(project.history_of, tables))]
        specs = {o: spec_of(names.keys[o]) for table in members for o in names.outputs(table)}
        by_key = {spec.key: spec for spec in specs.values()}
        deps = {output: {dep.asset_key for dep in spec.deps} for output, spec in specs.items()}
        above = sorted(set().union(*deps.values()) - by_key.keys())

        def load(context: dg.AssetExecutionContext) -> Iterator[Result]:
            yield from execute(context, project, names, partial(self._options, context))

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dg.BetaWarning)
            assets = dg.multi_asset(
                name=name,
                description="Bring the selected tables up to date.",
                outs={output: _out(spec, self._io_manager_key) for output, spec in specs.items()},
                # Not `deps`, which names each input after its asset: Dagster reserves some names.
                ins={
                    f"in_{n}": dg.AssetIn(key, dagster_type=dg.Nothing)
                    for n, key in enumerate(above)
                },
                internal_asset_deps=deps,
                check_specs=check_specs(project, names, tables),
                config_schema=SCHEMA,
                can_subset=True,
                backfill_policy=dg.BackfillPolicy.single_run(),
                required_resource_keys=self._resource_keys,
                resource_defs={self._io_manager_key: self._io_manager},
            )(load)
        if not any(dep.partition_mapping for spec in specs.values() for dep in spec.deps):
            return assets
        # `internal_asset_deps` has no place for a partition mapping.
        [assets] = dg.map_asset_specs(
            lambda spec: spec.replace_attributes(deps=by_key[spec.key].deps), [assets]
        )
        return assets

    def _options(self, context: Any) -> RunOptions:
        resources = {key: getattr(context.resources, key) for key in self._resource_keys}
        options = replace(
            run_options(context.op_execution_context.op_config, context.run.tags),
            s3=s3_access(self.s3),
            resources=resources | {"context": context},
        )
        if self.project.spread == 1:
            return options
        run = dagster_internals.run_by_id(
            context.instance, dagster_internals.current_run_id(context)
        )
        started_at = (run.started_at if run else None) or time.time()
        return replace(options, begun_at=datetime.fromtimestamp(started_at, UTC))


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
