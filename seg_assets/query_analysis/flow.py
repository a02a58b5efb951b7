"""Prove that a query's result is the union of its results on parts of some inputs.

Those inputs drive the query. Every other one is a lookup, which each part sees whole. Whatever is
not on the lists here is refused, so a clause that we do not know is never taken for safe.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from seg_assets.query_analysis.granules import HOLE, Granule, after, step_of
from seg_assets.query_analysis.query import Ctes, cte_for, ctes_of, tables_in
from seg_assets.query_analysis.selects import (
    expands,
    is_aggregate,
    names_of,
    own_nodes,
    projection,
    shown,
    sources_of,
)

Granules = dict[str, Granule]
"""By driving input."""

_ROW_WISE = {"expressions", "from_", "joins", "where", "with_", "group", "having"}
_JOIN_PARTS = {"this", "on", "using", "side", "kind", "method"}
_CLAUSES = {"order": "ORDER BY", "sample": "sampling", "pivots": "PIVOT", "laterals": "LATERAL"}


class UnprovenError(Exception):
    """Its message is the clause that stands in the way."""


@dataclass(frozen=True)
class Input:
    columns: Mapping[str, str] | None = None
    """Types by name in lower case, if they are known."""
    weight: tuple[int, ...] = ()
    """Of two that could drive a join, the heavier does."""
    times: Mapping[str, str | None] = field(default_factory=dict)
    """The columns by which it is partitioned in time, and the unit, unless they hold text."""


@dataclass(frozen=True)
class Flow:
    drivers: frozenset[str]
    lookups: frozenset[str]
    trace: Callable[[str], Granules | None]
    """How the output column of this name comes from the drivers' columns."""
    granules: Granules | None = None
    """Set once rows have been grouped."""
    output: tuple[str | int, str] | None = None
    """The output column that tells a row's granule, by name or place, and the template for it."""
    clause: str = ""


@dataclass(frozen=True)
class Prover:
    inputs: Mapping[str, Input]
    """By name in lower case."""

    def flow(self, node: exp.Expr, ctes: Ctes) -> Flow:
        ctes = ctes_of(node, ctes)
        alias = node.args.get("alias")
        renames = isinstance(alias, exp.TableAlias) and bool(alias.columns)
        if isinstance(node, exp.Select):
            return self._select(node, ctes)
        if isinstance(node, exp.Union):
            _only(node, {"this", "expression", "with_", "by_name"})
            return self._union(node, ctes)
        if isinstance(node, exp.Subquery):
            _only(node, {"this", "alias", "with_"})
            inner = self.flow(node.this, ctes)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            _only(node, {"this", "db", "alias"})
            if cte := cte_for(node, ctes):
                inner = self.flow(cte.node.this, cte.outer)
                renames = renames or bool(cte.node.args["alias"].columns)
            else:
                name = node.name.lower()
                inner = Flow(frozenset([name]), frozenset(), partial(self._own_column, name))
        else:
            raise UnprovenError(node.key.upper() if isinstance(node, exp.Query) else shown(node))
        return replace(inner, trace=lambda _: None, output=None) if renames else inner

    def _own_column(self, table: str, name: str) -> Granules | None:
        known = self.inputs[table].columns
        return {table: Granule(name)} if known is None or name in known else None

    def _union(self, node: exp.Union, ctes: Ctes) -> Flow:
        sides = (node.this, node.expression)
        left, right = (self.flow(side, ctes) for side in sides)
        granules = _agreed(left.granules, right.granules)
        if granules is None and (left.granules or right.granules):
            raise UnprovenError("a UNION ALL whose parts are not grouped by time alike")

        def trace(name: str) -> Granules | None:
            other: str | None = name
            if not node.args.get("by_name"):
                first, second = map(names_of, sides)
                known = first.count(name) == 1 and len(first) == len(second)
                other = second[first.index(name)] if known else None
                if other and second.count(other) > 1:
                    return None
            return _agreed(left.trace(name), right.trace(other)) if other else None

        both = (left.drivers | right.drivers, left.lookups | right.lookups)
        return Flow(*both, trace, granules, clause=left.clause)

    def _select(self, node: exp.Select, ctes: Ctes) -> Flow:
        _only(node, _ROW_WISE)
        joins: list[exp.Join] = node.args.get("joins") or []
        if not node.args.get("from_"):
            raise UnprovenError("a SELECT with no table")
        sources = sources_of(node)
        flows, refusals = [], []
        for at in _may_drive(joins):
            try:
                flows.append(self._driven_by(node, sources, at, ctes))
            except UnprovenError as refusal:
                refusals.append(refusal)
        if not flows:
            raise refusals[0] if refusals else UnprovenError(shown(joins[-1]))
        best = max(flows, key=lambda flow: max(self.inputs[name].weight for name in flow.drivers))
        # To drive by a small table only because the large one cannot would gain nothing.
        if refusals and not best.granules:
            heaviest = max((self.inputs[name].weight for name in best.lookups), default=())
            if heaviest > max(self.inputs[name].weight for name in best.drivers):
                raise refusals[0]
        return best

    def _driven_by(
        self, node: exp.Select, sources: Sequence[exp.Expr], at: int, ctes: Ctes
    ) -> Flow:
        source = sources[at]
        inner = self.flow(source, ctes)
        own = list(own_nodes(node))
        subqueries: list[exp.Expr] = [n for n in own if isinstance(n, exp.Query)]
        for subquery in subqueries:
            self._check_aggregates(subquery, ctes)
        others = [s for s in sources if s is not source] + subqueries
        lookups = inner.lookups | {t.name.lower() for n in others for t in tables_in(n, ctes)}
        if twice := lookups & inner.drivers:
            raise UnprovenError(f"a self-join or subquery that reads {min(twice)} again")
        # After a RIGHT JOIN with USING, a bare name may be either side's.
        merged = any(join.side == "RIGHT" for join in node.args.get("joins") or ())

        def resolve(expression: exp.Expr) -> Granules | None:
            if isinstance(expression, exp.Column) and not expression.args.get("db"):
                table, name = expression.table.lower(), expression.name.lower()
                if table:
                    return inner.trace(name) if table == source.alias_or_name.lower() else None
                earlier = (self._may_have(other, name, ctes) for other in sources[:at])
                return None if merged or any(earlier) else inner.trace(name)
            if (step := step_of(expression)) and (found := resolve(step[0])):
                return {table: after(granule, step[1]) for table, granule in found.items()}
            return None

        def starred(name: str) -> bool:
            plain = isinstance(source, exp.Table) and not cte_for(source, ctes)
            return not plain or self._may_have(source, name, ctes)

        def origin(name: str) -> exp.Expr | None:
            return projection(node, name, source.alias_or_name, starred)

        def trace(name: str) -> Granules | None:
            return resolve(found) if (found := origin(name)) else None

        flow = replace(inner, lookups=frozenset(lookups), trace=trace)
        aggregate = next(filter(is_aggregate, own), None)
        if group := node.args.get("group"):
            if inner.granules:
                raise UnprovenError("an aggregate of aggregates")
            return self._grouped(node, group, flow, resolve)
        if aggregate or node.args.get("having"):
            raise UnprovenError(f"{shown(aggregate or node.args['having'])} with no GROUP BY")
        name, template = inner.output or (0, "")
        passed = origin(name) if isinstance(name, str) and len(sources) == 1 else None
        same = isinstance(passed, exp.Column) and passed.name.lower() == name
        return replace(flow, output=(name, template) if same else None)

    def _grouped(
        self,
        node: exp.Select,
        group: exp.Group,
        flow: Flow,
        resolve: Callable[[exp.Expr], Granules | None],
    ) -> Flow:
        """In a query that binds, an output that is no aggregate is the same within each group."""
        sets = group.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple)
        if sets or any(v for k, v in group.args.items() if k not in ("expressions", "all")):
            raise UnprovenError(f"grouping sets: {shown(group)}")
        outputs = node.expressions
        placed = next((at for at, o in enumerate(outputs) if expands(o)), len(outputs))
        keys: list[tuple[exp.Expr, int | None]] = []
        if group.args.get("all"):
            keys = [(output, at) for at, output in enumerate(outputs)]
        for key in group.expressions:
            if key.is_int and not 0 < int(key.name) <= placed:
                continue
            named = key.name.lower() if isinstance(key, exp.Column) and not key.table else None
            alike = [int(key.name) - 1] if key.is_int else []
            alike += [
                at for at, o in enumerate(outputs) if o.unalias() == key or o.alias.lower() == named
            ]
            keys += [(outputs[at], at) for at in alike] + [(key, None)] * (not key.is_int)
        candidates = [(found, key, at) for key, at in keys if (found := resolve(key))]
        for found, key, at in sorted(candidates, key=lambda c: not _all_truncated(c[0])):
            units = [self.inputs[t].times.get(g.column, "") for t, g in found.items()]
            if not self._comparable(found):
                continue
            if _all_truncated(found):
                template = HOLE
            elif len(set(units)) == 1 and units[0] != "":
                template = f"date_trunc('{units[0]}', {HOLE})" if units[0] else HOLE
            else:
                continue
            output: tuple[str | int, str] | None = None
            if at is not None and at < placed:
                name = outputs[at].output_name.lower()
                plain = isinstance(outputs[at], exp.Alias | exp.Column)
                output = (name if plain and names_of(node).count(name) == 1 else at, template)
            granules = {t: after(g, Granule("", template)) for t, g in found.items()}
            clause = f"GROUP BY {shown(key.unalias())}"
            return Flow(flow.drivers, flow.lookups, lambda _: None, granules, output, clause)
        raise UnprovenError(f"{shown(group)}, which has no truncated date or time")

    def _comparable(self, granules: Granules) -> bool:
        """A UNION casts its parts to one type, which may bring two inputs' granules together."""
        forms = {
            (columns[granule.column], granule.template)
            for table, granule in granules.items()
            if (columns := self.inputs[table].columns)
        }
        return len(forms) < 2 or all(
            kind in ("date", "timestamp") and "TIMESTAMPTZ" not in template
            for kind, template in forms
        )

    def _check_aggregates(self, subquery: exp.Expr, ctes: Ctes) -> None:
        """An aggregate of none but outer columns belongs to the outer query, and folds its rows."""
        for call in filter(is_aggregate, subquery.walk()):
            select = call.parent_select
            sources = sources_of(select) if select else []
            columns = list(call.find_all(exp.Column))
            if columns and not any(self._owns(s, c, ctes) for s in sources for c in columns):
                raise UnprovenError(f"{shown(call)}, which may aggregate the outer query")

    def _owns(self, source: exp.Expr, column: exp.Column, ctes: Ctes) -> bool:
        name = column.name.lower()
        if column.table and column.table.lower() != source.alias_or_name.lower():
            return False
        if renamed := source.alias_column_names:
            return name in map(str.lower, renamed)
        if not isinstance(source, exp.Table):
            return name in names_of(source)
        if cte := cte_for(source, ctes):
            return not cte.node.alias_column_names and name in names_of(cte.node.this)
        known = self.inputs.get(source.name.lower())
        return known is not None and (known.columns is None or name in known.columns)

    def _may_have(self, source: exp.Expr, name: str, ctes: Ctes) -> bool:
        """Whether it is a table that is known to have this column."""
        plain = isinstance(source, exp.Table) and not cte_for(source, ctes)
        known = self.inputs.get(source.name.lower()) if plain else None
        return bool(known and known.columns and name in known.columns)


def _only(node: exp.Expr, allowed: set[str]) -> None:
    for part, value in node.args.items():
        if value and part not in allowed:
            union = part == "distinct" and isinstance(node, exp.Union)
            raise UnprovenError("UNION without ALL" if union else _CLAUSES.get(part, part.upper()))


def _may_drive(joins: Sequence[exp.Join]) -> Iterator[int]:
    """The sources whose every row yields its own results, whatever other rows they have."""
    for join in joins:
        _only(join, _JOIN_PARTS)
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


def _agreed(left: Granules | None, right: Granules | None) -> Granules | None:
    if not (left and right) or any(left[table] != right[table] for table in left.keys() & right):
        return None
    return left | right


def _all_truncated(granules: Granules) -> bool:
    return all(granule.truncated for granule in granules.values())
