"""Check single clauses of a query: its joins, its GROUP BY, and any not known to be safe."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from seg_assets.query_analysis.selects import expands, short_sql

_JOIN_PARTS = {"this", "on", "using", "side", "kind", "method"}
_CLAUSES = {"order": "ORDER BY", "sample": "sampling", "pivots": "PIVOT", "laterals": "LATERAL"}


class UnprovenError(Exception):
    """A query cannot be proven safe to partition. The message names the clause at fault."""


def refuse_other_clauses(node: exp.Expr, allowed: set[str]) -> None:
    for part, value in node.args.items():
        if value and part not in allowed:
            union = part == "distinct" and isinstance(node, exp.Union)
            raise UnprovenError("UNION without ALL" if union else _CLAUSES.get(part, part.upper()))


def possible_drivers(joins: Sequence[exp.Join]) -> Iterator[int]:
    """The inputs of a join (0 is FROM) that give the same rows when joined part by part."""
    for join in joins:
        refuse_other_clauses(join, _JOIN_PARTS)
    kinds = [(j.method or "", j.side or "", j.kind or "") for j in joins]
    if any(method not in ("", "NATURAL", "ASOF") for method, _, _ in kinds):
        return
    for at in range(len(joins) + 1):
        if any(side in ("RIGHT", "FULL") for _, side, _ in kinds[at:]):
            continue
        if at:
            method, side, kind = kinds[at - 1]
            if method == "ASOF" or side in ("LEFT", "FULL") or kind in ("SEMI", "ANTI"):
                continue
        yield at


def refuse_grouping_sets(group: exp.Group) -> None:
    sets = group.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple)
    if sets or any(v for k, v in group.args.items() if k not in ("expressions", "all")):
        raise UnprovenError(f"grouping sets: {short_sql(group)}")


def fixed_outputs_of(select: exp.Select) -> int:
    """How many outputs come before the first that may stand for several columns."""
    outputs = select.expressions
    return next((at for at, output in enumerate(outputs) if expands(output)), len(outputs))


def group_keys(select: exp.Select, group: exp.Group) -> list[tuple[exp.Expr, int | None]]:
    """The expressions that a GROUP BY may stand for, each with its position if it is an output."""
    outputs, fixed_outputs = select.expressions, fixed_outputs_of(select)
    keys: list[tuple[exp.Expr, int | None]] = []
    if group.args.get("all"):
        keys = [(output, at) for at, output in enumerate(outputs)]
    for key in group.expressions:
        if key.is_int and not 0 < int(key.name) <= fixed_outputs:
            continue
        named = key.name.lower() if isinstance(key, exp.Column) and not key.table else None
        positions = [int(key.name) - 1] if key.is_int else []
        positions += [
            at for at, o in enumerate(outputs) if o.unalias() == key or o.alias.lower() == named
        ]
        keys += [(outputs[at], at) for at in positions]
        if not key.is_int:
            keys.append((key, None))
    return keys


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The parts of a condition that all have to hold."""
    if isinstance(condition, exp.Where | exp.Paren | exp.And):
        for part in condition.iter_expressions():
            yield from conjuncts(part)
    elif condition is not None:
        yield condition
