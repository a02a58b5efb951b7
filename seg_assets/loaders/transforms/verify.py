"""Compare a transform with its query on the whole of its inputs. Changes nothing."""

import pyarrow as pa

from seg_assets.lake import duck
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.transforms.plan import TransformPlan
from seg_assets.loaders.transforms.query_runner import OutOfMemoryError, translating_errors
from seg_assets.pipeline.reports import SegmentVerdict, TableVerdict
from seg_assets.query_analysis.functions import calls_in
from seg_assets.query_analysis.strategy import is_repeatable

_WHOLE = "(whole table)"
_ROUNDING = {pa.float64(): 1e-11, pa.float32(): 1e-6}
"""How far apart, relatively, two sums of the same floats may be."""


def verify(plan: TransformPlan) -> TableVerdict:
    name, state, runner = plan.context.name, plan.context.state, plan.runner
    control = plan.context.control
    manifest = state.manifest
    assert manifest
    if columns_of(runner.schema) != manifest.columns:
        return TableVerdict(name, problem="its query now gives different columns.")
    inputs = {table: runner.all_rows(table) for table in runner.inputs}
    try:
        with translating_errors():
            [result] = runner.compute(inputs, None, lambda _: control.check())
    except OutOfMemoryError:
        runner.use_one_thread()
        [result] = runner.compute(inputs, None, lambda _: control.check())
    rows, problem = result.rows, None
    if not all(state.is_sound(record.data_file) for record in state.records):
        problem = "a file is missing or damaged"
    elif not is_repeatable(runner.query) and _is_up_to_date(plan):
        rows = manifest.rows  # the query has several right results
    elif rows != manifest.rows:
        problem = "row counts differ"
    elif result.version != manifest.version and not _differs_by_rounding(plan):
        problem = "values differ"
    return TableVerdict(name, (SegmentVerdict(_WHOLE, rows, manifest.rows, problem),))


def _is_up_to_date(plan: TransformPlan) -> bool:
    """Whether the table was computed as a whole, from what the SQL and the inputs now give."""
    state = plan.context.state
    if plan.partitioning.strategy.kind != "full_reduction":
        return False
    memo = state.manifest.memo if state.manifest else {}
    same = all(memo.get(key) == plan.memo[key] for key in ("code", "inputs"))
    return same or plan.unchanged == state.by_key


def _differs_by_rounding(plan: TransformPlan) -> bool:
    """Whether only floats differ, and by no more than the order of their addition explains."""
    runner, state = plan.runner, plan.context.state
    floats = {
        f"c{n}": _ROUNDING[f.type] for n, f in enumerate(runner.schema) if f.type in _ROUNDING
    }
    if not (floats and any(kind == "aggregate" for _, kind in calls_in(runner.query.sql))):
        return False
    names = [f"c{n}" for n in range(len(runner.schema))]
    paths = [record.data_file.path for record in state.records if record.data_file.path]
    duck.attach(runner.cursor, "as published", state.table, runner.schema, paths)
    if runner.rules:
        runner.cursor.register("as computed", runner.published(runner.result().to_arrow_table()))
    else:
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
