"""The asset specs and the materialisation metadata of a transform.

The SQL parsers are imported late, since a project without transforms has no use for them.
"""

import re

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.core.partitions import DynamicKeys
from seg_assets.core.secrets import redact
from seg_assets.lake.state import State
from seg_assets.orchestration import mirror_internals
from seg_assets.orchestration.descriptions import of_table
from seg_assets.orchestration.metadata import Metadata
from seg_assets.orchestration.names import Names, output_name
from seg_assets.orchestration.partitions import partitions_definition
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.reports import TablePlan

_SEGMENTS_DESCRIPTIONS = {
    "mapping": "`{}`, by segment of its input.\n\nOnly what changed is computed.",
    "timestamp": "`{}`, by period.\n\nOnly a period whose input changed is computed.",
}


def transform_specs(project: Project, names: Names, name: str) -> dict[str, dg.AssetSpec]:
    """The specs of `X_segments` and `X`, by output name. A full reduction has only `X`."""
    from seg_assets.loaders.transforms.inputs import code_version, strategy_of

    strategy, version = strategy_of(project, name), code_version(project, name)
    inputs = [names.table(upstream) for upstream in project.upstream(name)]
    entries = {
        "strategy": strategy.kind,
        "reason": redact(strategy.reason),
        "sql": _code_block(redact(project.query(name).sql)),
    }
    segments = {}
    if names.has_segments(name):
        segments[output_name(name, "segments")] = dg.AssetSpec(
            names.segments(name),
            description=_SEGMENTS_DESCRIPTIONS[strategy.kind].format(name),
            deps=inputs,
            partitions_def=partitions_definition(names.partitions(name), DynamicKeys()),
            code_version=version,
            metadata=entries,
            kinds={"duckdb", "parquet"},
        )
    table = dg.AssetSpec(
        names.table(name),
        description=of_table(project, name),
        # The inputs directly too: a backfill does not wait for an asset with no partitions yet.
        deps=[*inputs, *(spec.key for spec in segments.values())],
        code_version=version,
        metadata={"dagster/table_name": name, **entries},
        kinds={"duckdb", "deltalake"},
    )
    return {**segments, output_name(name, "table"): table}


def computed_from(project: Project, names: Names, state: State) -> dict[str, str]:
    """The tags with the SQL and the inputs that the lake says a transform was computed from.

    Dagster would note the versions that it knows, which lag after a run from the command line.
    """
    if (name := state.table.name) not in project.transforms or not (manifest := state.manifest):
        return {}
    recorded = manifest.memo.get("inputs", {})
    inputs = {
        # A sorted input's version goes on with a hash of its order.
        names.table(table): recorded.get(table, "")[: len(manifest.version)]
        for table in project.upstream(name)
    }
    return mirror_internals.version_tags(manifest.memo.get("code"), inputs)


def of_build(project: Project, names: Names, plan: TablePlan) -> Metadata:
    """The metadata of a computed transform.

    Its strategy is the one that was used, which the inputs' columns may have forced to be simpler.
    """
    from seg_assets.loaders.transforms.lineage import lineage_of

    try:
        lineage = lineage_of(project, plan.name, read_state(project, plan.name))
    except SegAssetsError:  # the table is published by now, so its run has not failed
        lineage = {}
    deps = {
        output: [dg.TableColumnDep(names.table(table), column) for table, column in origins]
        for output, origins in lineage.items()
    }
    return {
        "strategy": plan.strategy,
        "reason": redact(plan.reason or ""),
        "sql": _code_block(redact(project.query(plan.name).sql)),
        "dagster/column_lineage": dg.TableColumnLineage(deps),
    }


def _code_block(sql: str) -> dg.MetadataValue[str]:
    fence = "```" + max(re.findall("`+", sql), default="")
    return dg.MetadataValue.md(f"{fence}sql\n{sql.strip()}\n{fence}")
