"""`X_segments` and `X` for each table and transform.

All of a project's assets share one op. The tables of a run then reach the engine in one call, and
so share a snapshot, and the merge is not skipped for want of an output from the segments.
"""

from collections.abc import Iterator, Mapping

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.core.partitions import Partitions
from seg_assets.orchestration.checks import check_specs
from seg_assets.orchestration.names import segments_key, table_key
from seg_assets.orchestration.partitions import partitions_definition
from seg_assets.orchestration.run_config import LoadConfig
from seg_assets.orchestration.s3 import S3
from seg_assets.orchestration.step import Result, execute
from seg_assets.orchestration.transforms import transform_specs


def project_assets(
    project: Project, keys: Mapping[str, Partitions], name: str, s3: S3
) -> dg.AssetsDefinition:
    # With `specs`, an output is named as its asset, and Dagster refuses `config` or `class`.
    specs: dict[str, dg.AssetSpec] = {}
    for table in project.tables:
        specs[f"segments__{table}"] = _segments_spec(project, table, keys[table])
        specs[f"table__{table}"] = _table_spec(project, table)
    for transform in project.transforms:
        for spec in transform_specs(project, transform):
            kind = "table" if spec.key == table_key(transform) else "segments"
            specs[f"{kind}__{transform}"] = spec

    @dg.multi_asset(
        name=name,
        group_name=name,
        description="Load the selected tables and compute the selected transforms, in segments.",
        outs={output: _out(spec) for output, spec in specs.items()},
        internal_asset_deps={
            output: {dep.asset_key for dep in spec.deps} for output, spec in specs.items()
        },
        check_specs=[spec for entry in project.tables.items() for spec in check_specs(*entry)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def load(context: dg.AssetExecutionContext, config: LoadConfig) -> Iterator[Result]:
        yield from execute(context, project, config, s3)

    return load


def _segments_spec(project: Project, name: str, keys: Partitions) -> dg.AssetSpec:
    return dg.AssetSpec(
        segments_key(name),
        description=f"The segments of `{name}`, cut by `{project.tables[name].segmentation.type}`. "
        "Materialising them reads the source, and leaves the table as it is until the merge.",
        deps=[table_key(upstream) for upstream in project.upstream(name)],
        partitions_def=partitions_definition(name, keys),
        kinds={"parquet"},
    )


def _table_spec(project: Project, name: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        table_key(name),
        description=project.tables[name].description
        or "Reads the segments that are missing or changed, and publishes them as one Delta table.",
        deps=[segments_key(name)],
        metadata={"dagster/table_name": name},
        kinds={"deltalake"},
    )


def _out(spec: dg.AssetSpec) -> dg.AssetOut:
    return dg.AssetOut.from_spec(
        spec.replace_attributes(deps=[]),
        dagster_type=dg.Nothing,
        is_required=False,
    )
