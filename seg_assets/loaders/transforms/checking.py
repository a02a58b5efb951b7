"""Plan a transform, compare it with its query, and tell whether it lags. None changes anything."""

import pyarrow as pa

from seg_assets.config.project import Project
from seg_assets.lake import duck
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.registry import PendingChanges
from seg_assets.loaders.transforms.inputs import code_version, strategy_of, version_of
from seg_assets.loaders.transforms.plan import (
    CONSISTENCY,
    TransformPlan,
    building,
    changed_input,
    published_inputs,
)
from seg_assets.loaders.transforms.query_runner import OutOfMemoryError, explained
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.query_analysis.functions import calls_in
from seg_assets.query_analysis.lineage import column_lineage
from seg_assets.query_analysis.strategy import is_repeatable

_WHOLE = "(whole table)"
_ROUNDING = {pa.float64(): 1e-11, pa.float32(): 1e-6}
"""How far apart, relatively, two sums of the same floats may be."""


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    project, control = snapshots.project, snapshots.control
    inputs = published_inputs(project, name)
    warning = _changed_input(inputs)
    if missing := [table for table, found in inputs.items() if found.manifest is None]:
        warning = f"its partitions are known once {', '.join(missing)} is published."
    if warning:
        strategy = strategy_of(project, name, {})
        return TablePlan(
            name, strategy.kind, 0, (), (), 0, 1, CONSISTENCY, (warning,), strategy.reason
        )
    with building(project, name, state, inputs, options, control) as build:
        return build.plan()


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    """Against the query on the whole of its inputs."""
    project, control = snapshots.project, snapshots.control
    manifest = state.manifest
    assert manifest
    inputs = published_inputs(project, name)
    if problem := _changed_input(inputs):
        return TableVerdict(name, problem=problem)
    with building(project, name, state, inputs, options, control) as build:
        runner = build.runner
        if columns_of(runner.schema) != manifest.columns:
            return TableVerdict(name, problem="its query now gives other columns.")
        whole = {table: runner.whole(table) for table in runner.inputs}
        try:
            with explained():
                [result] = runner.compute(whole, None, lambda _: control.check())
        except OutOfMemoryError:
            runner.use_one_thread()
            [result] = runner.compute(whole, None, lambda _: control.check())
        rows, problem = result.rows, None
        if not all(state.examine(record.data_file) for record in state.records):
            problem = "a file is missing or damaged"
        elif not is_repeatable(runner.query) and _is_of_these_inputs(build):
            rows = manifest.rows  # the query has several right results
        elif rows != manifest.rows:
            problem = "row counts differ"
        elif result.version != manifest.version and not _differs_by_rounding(build):
            problem = "values differ"
    return TableVerdict(name, (SegmentVerdict(_WHOLE, rows, manifest.rows, problem),))


def _changed_input(inputs: dict[str, State]) -> str | None:
    return next(filter(None, (changed_input(*found) for found in inputs.items())), None)


def _is_of_these_inputs(build: TransformPlan) -> bool:
    memo = build.state.manifest.memo if build.state.manifest else {}
    same = all(memo.get(key) == build.memo[key] for key in ("code", "inputs"))
    return same and build.partitioning.strategy.kind == "full_reduction"


def _differs_by_rounding(build: TransformPlan) -> bool:
    """A sum of floats depends on the order in which they are added."""
    runner, state = build.runner, build.state
    floats = {
        f"c{n}": _ROUNDING[f.type] for n, f in enumerate(runner.schema) if f.type in _ROUNDING
    }
    if not (floats and any(kind == "aggregate" for _, kind in calls_in(runner.query.sql))):
        return False
    names = [f"c{n}" for n in range(len(runner.schema))]
    paths = [record.data_file.path for record in state.records if record.data_file.path]
    duck.attach(runner.cursor, "as published", state.table, runner.schema, paths)
    runner.result().create_view("as computed")
    # Six digits first, so that rounding does not decide which rows are paired.
    coarse = [f"printf('%.5e', {name})" for name in floats]
    order = ", ".join([*(name for name in names if name not in floats), *coarse, *floats])
    sides = (
        f'(SELECT *, row_number() OVER (ORDER BY {order}) AS n FROM "{view}" v({", ".join(names)}))'
        for view in ("as published", "as computed")
    )
    alike = " AND ".join(
        f"(a.{c} IS NOT DISTINCT FROM b.{c} OR isfinite(a.{c}) AND isfinite(b.{c}) AND "
        f"abs(a.{c} - b.{c}) <= {floats[c]} * greatest(abs(a.{c}), abs(b.{c}), 1))"
        if c in floats
        else f"a.{c} IS NOT DISTINCT FROM b.{c}"
        for c in names
    )
    sql = f"FROM {next(sides)} a JOIN {next(sides)} b USING (n) WHERE ({alike}) IS NOT TRUE LIMIT 1"
    return not runner.cursor.execute(sql).fetchall()


def pending_changes(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> PendingChanges:
    """Its keys, and a word for the SQL and for each input that it was not computed from."""
    project = snapshots.project
    inputs = {table: found.manifest for table, found in published_inputs(project, name).items()}
    versions = {table: version_of(manifest) for table, manifest in inputs.items() if manifest}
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
