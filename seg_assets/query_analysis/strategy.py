"""Choose how a transform is partitioned. Only what is proven safe is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from seg_assets.query_analysis.flow import Flow, Input, Prover, UnprovenError
from seg_assets.query_analysis.functions import FunctionKind, calls_in, kind_of
from seg_assets.query_analysis.granules import HOLE, Granule, has_varying_unit
from seg_assets.query_analysis.query import TransformQuery
from seg_assets.query_analysis.selects import is_aggregate, shown

_NOWHERE: dict[type, str] = {
    exp.Window: "a window function",
    exp.Limit: "LIMIT",
    exp.Fetch: "FETCH",
    exp.Offset: "OFFSET",
    exp.TableSample: "sampling",
    exp.Pivot: "PIVOT",
    exp.Summarize: "SUMMARIZE",
}


@dataclass(frozen=True)
class Strategy:
    kind: Literal["mapping", "timestamp", "full_reduction"]
    reason: str
    drivers: tuple[str, ...] = ()
    """The inputs that are taken part by part. The others are lookups."""
    granules: Mapping[str, Granule] = field(default_factory=dict)
    output: tuple[str | int, str] | None = None
    """The column that tells a result row's granule, and the template that gives it."""
    volatile: bool = False
    """The same inputs may give another result, so every run computes it."""
    times: Mapping[str, str | None] = field(default_factory=dict)
    """As `Input.times`, for the transforms that read this one."""


def infer(query: TransformQuery, inputs: Mapping[str, Input]) -> Strategy:
    calls = calls_in(query.sql)
    if name := next((name for name, kind in calls if kind == "volatile"), None):
        return Strategy(
            "full_reduction", f"{name} may give another result each time", volatile=True
        )
    known = {name.lower(): found for name, found in inputs.items()}
    try:
        if (tree := query.tree) is None:
            raise UnprovenError("syntax that cannot be analysed")
        # In the order in which a reader would name them.
        _check_clauses(tree)
        flow = Prover(known).flow(tree, {})
        if twice := flow.drivers & flow.lookups:
            raise UnprovenError(f"a join or subquery that reads {min(twice)} again")
        if flow.granules and has_varying_unit(query.sql):
            raise UnprovenError("a DATE_TRUNC whose unit is not a constant")
        _check_functions(tree, calls)
    except UnprovenError as clause:
        return Strategy("full_reduction", f"it has {clause}")
    except RecursionError:
        return Strategy("full_reduction", "it is nested too deeply to be analysed")
    spelling = {name.lower(): name for name in query.inputs}
    drivers = tuple(spelling[name] for name in sorted(flow.drivers))
    lookups = ", ".join(name for name in query.inputs if name not in drivers)
    beside = f"; a change in {lookups} recomputes everything" if lookups else ""
    times = _times(flow, known)
    if flow.granules is None:
        reason = f"no aggregation, ordering or limit on {', '.join(drivers)}{beside}"
        return Strategy("mapping", reason, drivers, times=times)
    granules = {spelling[name]: granule for name, granule in flow.granules.items()}
    return Strategy("timestamp", flow.clause + beside, drivers, granules, flow.output, times=times)


def is_repeatable(query: TransformQuery) -> bool:
    """Whether the order in which rows are read has no say in the result, but for rounding."""
    if query.tree is None or any(
        kind in ("unproven", "volatile") for _, kind in calls_in(query.sql)
    ):
        return False
    return not any(
        type(node) in _NOWHERE
        or isinstance(node, exp.Collate)
        or _is_distinct_on(node)
        or (isinstance(node, exp.Join) and node.method in ("POSITIONAL", "ASOF"))
        for node in query.tree.walk()
    )


def _times(flow: Flow, inputs: Mapping[str, Input]) -> dict[str, str | None]:
    if flow.granules:
        name, template = flow.output or (0, HOLE)
        unit = None if template == HOLE else template.split("'")[1]
        return {name: unit} if isinstance(name, str) else {}
    return {
        column: unit
        for table in flow.drivers
        for column, unit in inputs[table].times.items()
        if flow.trace(column) == {table: Granule(column)}
    }


def _is_distinct_on(node: exp.Expr) -> bool:
    return isinstance(node, exp.Distinct) and bool(node.args.get("on"))


def _check_clauses(tree: exp.Expr) -> None:
    """Even in a lookup, these could give each partition other rows."""
    if window := tree.find(exp.Window):
        raise UnprovenError(f"{_NOWHERE[exp.Window]}, {shown(window)}")
    if tree.args.get("order"):
        raise UnprovenError("ORDER BY")
    for node in tree.walk():
        if clause := _NOWHERE.get(type(node)):
            raise UnprovenError(clause)
        if _is_distinct_on(node):
            raise UnprovenError("DISTINCT ON")
        if isinstance(node, exp.With) and node.args.get("recursive"):
            raise UnprovenError("a recursive CTE")
        if isinstance(node, exp.Collate):
            raise UnprovenError(shown(node))


def _check_functions(tree: exp.Expr, calls: list[tuple[str, FunctionKind]]) -> None:
    for node in tree.find_all(exp.Anonymous):
        if kind_of(node.name.lower()) is None:
            raise UnprovenError(f"a function that is not known, {node.name}")
    if name := next((name for name, kind in calls if kind == "unproven"), None):
        raise UnprovenError(f"{name}, an aggregate that is not known to ignore the order of rows")
    if sum(kind == "aggregate" for _, kind in calls) != sum(map(is_aggregate, tree.walk())):
        raise UnprovenError("an aggregate that cannot be analysed")
