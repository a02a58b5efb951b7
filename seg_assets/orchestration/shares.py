"""The steps of a run with `spread`: each reads a share of the segments, and then one merges.

They communicate only through the lake, so any executor can put them on any machine.
"""

import traceback
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from typing import Any

import dagster as dg

from seg_assets.commands.shares import read_share
from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.core.option_names import DAGSTER
from seg_assets.core.secrets import redact
from seg_assets.orchestration.names import Names
from seg_assets.orchestration.run_config import SCHEMA
from seg_assets.orchestration.step import check_sole_writer
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableRun

OptionsOf = Callable[[dg.OpExecutionContext], RunOptions]

# A share logs its errors, so it fails, and is retried, only if its worker is lost.
_RETRY = dg.RetryPolicy(max_retries=2)


def share_ops(
    assets: dg.AssetsDefinition,
    project: Project,
    names: Names,
    options_of: OptionsOf,
    resources: Collection[str],
) -> dict[str, dg.OpDefinition]:
    """The ops that run before that of these assets, by step."""
    return {
        f"share_{number + 1}": _share(assets.op, number, project, names, options_of, resources)
        for number in range(project.spread)
    }


def _share(
    merge: dg.OpDefinition,
    number: int,
    project: Project,
    names: Names,
    options_of: OptionsOf,
    resources: Collection[str],
) -> dg.OpDefinition:
    @dg.op(
        name=f"{merge.name}_share_{number + 1}",
        description=f"Read share {number + 1} of {project.spread} of the selected segments.",
        ins=dict.fromkeys(merge.ins, dg.In(dg.Nothing)),
        out=dg.Out(dg.Nothing),
        required_resource_keys=set(resources),
        config_schema=SCHEMA,
        retry_policy=_RETRY,
    )
    def share(context: dg.OpExecutionContext) -> Any:
        try:
            _read(context, project, names, options_of(context), number)
        except Exception as error:  # the merge step meets the same error, and fails with it
            is_ours = isinstance(error, SegAssetsError)
            message = DAGSTER.message(str(error)) if is_ours else traceback.format_exc()
            context.log.warning(redact(message))

    return share


def _read(
    context: dg.OpExecutionContext, project: Project, names: Names, options: RunOptions, number: int
) -> None:
    names, selected = names.seen_from(context.assets_def), context.selected_asset_keys
    segmented = [
        n for n in project.names if names.has_segments(n) and names.segments(n) in selected
    ]
    tables = [n for n in project.names if n in segmented or names.table(n) in selected]
    check_sole_writer(context, map(names.table, tables))
    if context.has_partition_key or context.has_partition_key_range:
        options = replace(options, picked=dict.fromkeys(segmented, context.partition_keys))
    with closing(read_share(project, tables, options, number)) as events:
        for table in (DAGSTER.report(event) for event in events if isinstance(event, TableRun)):
            read = [segment.key for segment in table.segments if segment.outcome == "read"]
            context.log.info(f"{table.name}: read {len(read):,} segments: {', '.join(read[:100])}")
            if table.error:
                context.log.warning(redact(f"{table.error} The merge will try again."))
