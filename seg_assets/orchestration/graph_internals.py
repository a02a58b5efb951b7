"""What we use of Dagster's graphs and jobs beyond its public API.

As for `dagster_internals`, each use has a test: in `test_dagster_internals.py` or `test_steps.py`.
"""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from typing import Any, TypeVar

import dagster as dg
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.graph_definition import SubselectedGraphDefinition
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from seg_assets.orchestration.dagster_internals import StepContext

Assets = TypeVar("Assets", bound=dg.AssetsDefinition)
Job = UnresolvedAssetJobDefinition
Narrow = Callable[[dg.AssetsDefinition], dg.AssetsDefinition]

FAILURES = "failures"
"""The output of a main step that starts its reporting step."""
REPORT = "report_failures"


def copy_assets(assets: dg.AssetsDefinition, cls: type[Assets], **changes: Any) -> Assets:
    """Copy an assets definition into an instance of `cls`, with some arguments replaced."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        return cls(**assets.get_attributes_dict() | changes)


class _GraphAssets(dg.AssetsDefinition):
    """Assets of which any subset has the whole graph, as that of a multi-asset has the whole op.

    Dagster would drop the reporting step, which leads to no asset. And it could not split the graph
    around a user's asset, since two subgraphs of one job must not share a name.
    """

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        graph, computation = self.node_def, self.computation
        if isinstance(graph, dg.GraphDefinition) and graph.has_node_named(REPORT):
            # A step may yield only outputs that lead to something which the run has selected.
            leads_to: Any = computation and computation.entity_keys_by_dep_op_output_handle
            for handle in [handle for handle in leads_to if handle.output_name == FAILURES]:
                leads_to[handle] = self.keys | self.check_keys

    @staticmethod
    def dagster_internal_init(**attributes: Any) -> dg.AssetsDefinition:
        return _GraphAssets(**attributes)

    @property
    def unique_id(self) -> Any:
        """None, or Dagster's UI would not offer to execute a check of a graph by itself."""
        return None

    def subset_for(
        self,
        selected_asset_keys: Set[dg.AssetKey],
        selected_asset_check_keys: Set[dg.AssetCheckKey] | None,
    ) -> dg.AssetsDefinition:
        keys, checks = self.keys & selected_asset_keys, selected_asset_check_keys
        if checks is None:
            checks = {check for check in self.check_keys if check.asset_key in keys}
        return copy_assets(
            self,
            _GraphAssets,
            selected_asset_keys=keys,
            selected_asset_check_keys=self.check_keys & checks,
            is_subset=True,
        )


def as_graph(
    assets: dg.AssetsDefinition,
    name: str,
    main: str,
    config: Mapping[str, dg.Field],
    earlier: Mapping[str, dg.OpDefinition],
    report: Callable[[dg.OpExecutionContext], None] | None,
) -> dg.AssetsDefinition:
    """Back the assets by a graph, in which their op is the step `main` after the `earlier` ones.

    The graph passes its inputs and its run config on to those steps. `report` is the body of a
    last step, which runs only if the op yields `FAILURES`.
    """
    op = assets.op
    inputs = [
        each.mapping_to(step, each.name) for each in op.input_defs for step in (*earlier, main)
    ]
    outputs = [each.mapping_from(main, each.name) for each in op.output_defs]
    if earlier or report:
        ins = {**op.ins, **dict.fromkeys(earlier, dg.In(dg.Nothing))}
        outs = {**op.outs, FAILURES: dg.Out(dg.Nothing, is_required=False)} if report else op.outs
        op = op.with_replaced_properties(op.name, ins=ins, outs=outs)
    steps = {**earlier, main: op}
    waits = {main: {step: dg.DependencyDefinition(step) for step in earlier}}
    if report:
        steps[REPORT] = dg.op(
            name=f"{op.name}_{REPORT}", ins={FAILURES: dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing)
        )(report)
        waits[REPORT] = {FAILURES: dg.DependencyDefinition(main, FAILURES)}
        outputs.append(dg.OutputMapping(REPORT, REPORT, "result"))  # each last step needs one
    graph = dg.GraphDefinition(
        name=name,
        description=op.description,
        node_defs=list(steps.values()),
        dependencies={
            dg.NodeInvocation(each.name, step): waits.get(step, {}) for step, each in steps.items()
        },
        input_mappings=inputs,
        output_mappings=outputs,
        config=dg.ConfigMapping(
            lambda values: {step: {"config": values} for step in (*earlier, main)},
            config,
        ),
    )
    return copy_assets(assets, _GraphAssets, node_def=graph)


def narrowed_job(job: Job, key: dg.AssetKey, narrow: Narrow) -> Job:
    """The job, with a small graph-backed definition in the place of the one that holds `key`.

    Dagster resolves each job against all assets, and describes each of its ops with all outputs.
    With a job for each table, both would cost the square of the number of tables.
    """

    class NarrowedJob(UnresolvedAssetJobDefinition):
        def resolve(self, asset_graph: AssetGraph, *args: Any, **kwargs: Any) -> dg.JobDefinition:
            return super().resolve(_part_of(asset_graph, key, narrow), *args, **kwargs)

    return NarrowedJob(
        job.name, job.selection, description=job.description, executor_def=job.executor_def
    )


class _PartOfGraph(AssetGraph):
    """Some of a code location's assets."""

    whole: AssetGraph


def _part_of(whole: AssetGraph, key: dg.AssetKey, narrow: Narrow) -> _PartOfGraph:
    """The narrowed assets with other definitions' checks on them, and the inputs of both."""
    wide = whole.assets_def_for_key(key)
    own = narrow(wide)
    graph = own.node_def
    assert isinstance(graph, dg.GraphDefinition)
    # Only as a subselection may a graph have the name of another in the code location.
    part = SubselectedGraphDefinition(
        graph, graph.node_defs, graph.dependencies, graph.input_mappings, graph.output_mappings
    )
    bound = {"resource_defs": wide.resource_defs, "hook_defs": wide.hook_defs}
    checks = (check for key in own.keys for check in whole.get(key).check_keys)
    members = {whole.assets_def_for_key(check) for check in checks} - {wide}
    members.add(copy_assets(own, _GraphAssets, node_def=part, **bound))
    result = _PartOfGraph(
        *AssetGraph.key_mappings_from_assets([*members, *_inputs(whole, members)])
    )
    result.whole = whole
    return result


def _inputs(
    whole: AssetGraph, members: Collection[dg.AssetsDefinition]
) -> Iterator[dg.AssetsDefinition]:
    """What these definitions read, as external assets that load through their own IO managers."""
    defined = {key for member in members for key in member.keys}
    read = {key for member in members for key in member.node_keys_by_input_name.values()}
    for key in read - defined:
        node = whole.get(key)
        spec = node.to_asset_spec().replace_attributes(deps=[], automation_condition=None)
        yield dg.AssetsDefinition(
            specs=[spec.with_io_manager_key(node.io_manager_key)],
            resource_defs=node.assets_def.resource_defs,
        )


def metadata_of_all_assets(context: StepContext) -> dict[dg.AssetKey, Mapping[str, Any]]:
    """The metadata of every asset in the code location, and not only of those in the job."""
    graph: Any = context.job_def.asset_layer.asset_graph
    graph = getattr(graph, "source_asset_graph", graph)
    return {node.key: node.metadata for node in getattr(graph, "whole", graph).asset_nodes}


def is_awaited(context: StepContext, keys: Sequence[dg.AssetKey]) -> bool:
    """Whether another step of the run is below one of these assets, or checks it."""
    graph, own = context.job_def.asset_layer.asset_graph, context.assets_def
    others = (graph.executable_asset_keys - own.keys) | (graph.asset_check_keys - own.check_keys)
    return any(graph.get(key).child_entity_keys & others for key in keys)


def will_report(context: dg.AssetExecutionContext) -> bool:
    """Whether this step has a reporting step, and the run includes it."""
    graph = context.op_execution_context.op_handle.path[0]
    chosen, step = context.run.step_keys_to_execute, f"{graph}.{REPORT}"
    return FAILURES in context.op_def.outs and (chosen is None or step in chosen)


def failures_metadata(context: dg.OpExecutionContext) -> Mapping[str, Any] | None:
    """The metadata of the `FAILURES` that started this reporting step, if this run yielded them."""
    records = context.instance.get_records_for_run(
        context.run.run_id, of_type=dg.DagsterEventType.STEP_OUTPUT
    ).records
    graph = context.op_handle.path[0]
    for event in (record.event_log_entry.get_dagster_event() for record in records):
        output = event.step_output_data
        if output.output_name == FAILURES and (event.step_key or "").startswith(f"{graph}."):
            return {name: entry.value for name, entry in output.metadata.items()}
    return None
