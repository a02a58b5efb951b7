"""Plan a transform, compare it with its query, and tell whether it lags. None changes anything."""

from typing import Any

from seg_assets.config.project import Project
from seg_assets.engine.control import Control
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.engine.transforms.building import CONSISTENCY, building, published_inputs
from seg_assets.engine.transforms.inputs import code_version, strategy_of
from seg_assets.inference.lineage import column_lineage
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of

_WHOLE = "(whole table)"


def plan_transform(
    project: Project, name: str, state: State, options: RunOptions, control: Control[Any]
) -> TablePlan:
    inputs = published_inputs(project, name)
    if missing := [table for table, found in inputs.items() if found.manifest is None]:
        strategy = strategy_of(project, name)
        warning = f"its partitions are known once {', '.join(missing)} is published."
        return TablePlan(
            name, strategy.kind, 0, (), (), 0, 1, CONSISTENCY, (warning,), strategy.reason
        )
    with building(project, name, state, inputs, options, control) as build:
        return build.plan()


def verify_transform(
    project: Project, name: str, state: State, options: RunOptions, control: Control[Any]
) -> TableVerdict:
    """Against the query on the whole of its inputs."""
    manifest = state.manifest
    assert manifest
    with building(project, name, state, published_inputs(project, name), options, control) as build:
        bench = build.bench
        if columns_of(bench.schema) != manifest.columns:
            return TableVerdict(name, problem="its query now gives other columns.")
        whole = {table: bench.whole(table) for table in bench.inputs}
        [result] = bench.compute(whole, None, lambda _: control.check())
    problem = None
    if not all(state.examine(receipt.part) for receipt in state.receipts):
        problem = "a file is missing or damaged"
    elif result.rows != manifest.rows:
        problem = "row counts differ"
    elif result.version != manifest.version and not build.partitioning.strategy.volatile:
        problem = "values differ"
    return TableVerdict(name, (SegmentVerdict(_WHOLE, result.rows, manifest.rows, problem),))


def transform_news(
    project: Project, name: str, state: State
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its keys, and a word for the SQL and for each input that it was not computed from."""
    inputs = {table: found.manifest for table, found in published_inputs(project, name).items()}
    versions = {table: manifest.version for table, manifest in inputs.items() if manifest}
    memo = state.manifest.memo if state.manifest else {}
    now = {"": code_version(project, name), **versions}
    then = {"": memo.get("code"), **memo.get("inputs", {})}
    changes = tuple(f"{key} {version}" for key, version in now.items() if then.get(key) != version)
    return tuple(state.by_key), changes if len(versions) == len(inputs) else ()


def lineage_of(project: Project, name: str, state: State) -> dict[str, list[tuple[str, str]]]:
    """The input columns behind each published column."""
    inputs = {
        table: [column for column, _ in found.manifest.columns]
        for table, found in published_inputs(project, name).items()
        if found.manifest
    }
    outputs = [column for column, _ in state.manifest.columns] if state.manifest else []
    return column_lineage(project.query(name), inputs, outputs)
