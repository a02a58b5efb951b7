"""Choose how a transform is partitioned. Only what is proven safe is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from seg_assets.inference.flow import Input, Prover, UnprovenError, is_aggregate, shown
from seg_assets.inference.functions import Kind, calls_in, kind_of
from seg_assets.inference.granules import Granule
from seg_assets.inference.query import Query

_NOWHERE: dict[type, str] = {
    exp.Window: "a window function",
    exp.Limit: "LIMIT",
    exp.Fetch: "FETCH",
    exp.Offset: "OFFSET",
    exp.TableSample: "sampling",
    exp.Pivot: "PIVOT",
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


def infer(query: Query, inputs: Mapping[str, Input]) -> Strategy:
    calls = calls_in(query.sql)
    if name := next((name for name, kind in calls if kind == "volatile"), None):
        return Strategy(
            "full_reduction", f"{name} may give another result each time", volatile=True
        )
    try:
        if (tree := query.tree) is None:
            raise UnprovenError("syntax that cannot be analysed")
        _check_everywhere(tree, calls)
        flow = Prover({name.lower(): known for name, known in inputs.items()}).flow(tree, {})
        if twice := flow.drivers & flow.lookups:
            raise UnprovenError(f"a join or subquery that reads {min(twice)} again")
    except UnprovenError as clause:
        return Strategy("full_reduction", f"it has {clause}")
    except RecursionError:
        return Strategy("full_reduction", "it is nested too deeply to be analysed")
    spelling = {name.lower(): name for name in query.inputs}
    drivers = tuple(spelling[name] for name in sorted(flow.drivers))
    lookups = ", ".join(name for name in query.inputs if name not in drivers)
    beside = f"; a change in {lookups} recomputes everything" if lookups else ""
    if flow.granules is None:
        reason = f"no aggregation, ordering or limit on {', '.join(drivers)}{beside}"
        return Strategy("mapping", reason, drivers)
    granules = {spelling[name]: granule for name, granule in flow.granules.items()}
    output = flow.output if len(drivers) == 1 else None
    return Strategy("timestamp", flow.clause + beside, drivers, granules, output)


def _check_everywhere(tree: exp.Expr, calls: list[tuple[str, Kind]]) -> None:
    """Even in a lookup, these could give each partition other rows."""
    for node in tree.walk():
        if clause := _NOWHERE.get(type(node)):
            raise UnprovenError(clause)
        if isinstance(node, exp.Distinct) and node.args.get("on"):
            raise UnprovenError("DISTINCT ON")
        if isinstance(node, exp.With) and node.args.get("recursive"):
            raise UnprovenError("a recursive CTE")
        if isinstance(node, exp.Anonymous) and kind_of(node.name.lower()) is None:
            raise UnprovenError(f"a function that is not known, {node.name}")
        if isinstance(node, exp.Collate):
            raise UnprovenError(shown(node))
    if name := next((name for name, kind in calls if kind == "unproven"), None):
        raise UnprovenError(f"{name}, an aggregate that is not known to ignore the order of rows")
    if sum(kind == "aggregate" for _, kind in calls) != sum(map(is_aggregate, tree.walk())):
        raise UnprovenError("an aggregate that cannot be analysed")
