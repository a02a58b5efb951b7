"""Prove that a query can be computed in parts, by following its inputs' rows to its result.

The result has to be the union of the query's results on parts of some inputs, its drivers. Every
other input is a lookup, which each part sees whole. Only the clauses listed here are accepted, so
an unknown clause is never taken for safe.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from seg_assets.query_analysis.clauses import (
    UnprovenError,
    fixed_outputs_of,
    group_keys,
    possible_drivers,
    refuse_grouping_sets,
    refuse_other_clauses,
)
from seg_assets.query_analysis.granules import HOLE, Granule, compose, step_of
from seg_assets.query_analysis.join_paths import JoinPaths, JoinSource, join_paths, membership_tests
from seg_assets.query_analysis.query import Ctes, cte_for, ctes_of, tables_in
from seg_assets.query_analysis.selects import (
    is_aggregate,
    names_of,
    nodes_of,
    projection,
    short_sql,
    sources_of,
)

Granules = dict[str, Granule]
"""The granule of each driver, by its name."""

_ROW_WISE = {"expressions", "from_", "joins", "where", "with_", "group", "having"}
_DEPENDS_ON_TYPE = re.compile(r"TIMESTAMPTZ|time_bucket|strftime|year\(")


@dataclass(frozen=True)
class Input:
    """What the analysis needs to know of a table that a transform reads."""

    columns: Mapping[str, str] | None = None
    """Each column's type, by its name in lower case. None if the columns are not known."""
    weight: tuple[int, ...] = ()
    """Of two inputs that could drive a join, the one with the greater weight does."""
    times: Mapping[str, str | None] = field(default_factory=dict)
    """The time unit of each column that it is partitioned by. None for a column of text."""


@dataclass(frozen=True)
class Flow:
    """What is proven of a query or subquery: its drivers, its lookups and how it groups rows."""

    drivers: frozenset[str]
    lookups: frozenset[str]
    trace: Callable[[str], Granules | None]
    """Gives, for an output column's name, how it is derived from the drivers' columns."""
    granules: Granules | None = None
    """Set once rows have been grouped."""
    output: tuple[str | int, str] | None = None
    """The output column with a row's granule, by name or position, and its template."""
    clause: str = ""
    """The GROUP BY that sets the granules, for `plan` to show."""
    paths: Callable[[], JoinPaths] = JoinPaths
    """Gives the joins that lead from the lookups to the drivers."""
    merges: bool = False
    """A traced column may be another table's of that name, which is equal but has its own type."""


@dataclass(frozen=True)
class Prover:
    """Walks a query's syntax tree, and gives its `Flow` or raises `UnprovenError`."""

    inputs: Mapping[str, Input]
    """The tables that the query reads, by name in lower case."""
    in_lookup: bool = False
    """Only the origins of columns are wanted, and those outlast GROUP BY and DISTINCT."""

    def flow(self, node: exp.Expr, ctes: Ctes) -> Flow:
        ctes = ctes_of(node, ctes)
        alias = node.args.get("alias")
        renames = isinstance(alias, exp.TableAlias) and bool(alias.columns)
        if isinstance(node, exp.Select):
            return self._select(node, ctes)
        if isinstance(node, exp.Union):
            refuse_other_clauses(node, {"this", "expression", "with_", "by_name"})
            return self._union(node, ctes)
        if isinstance(node, exp.Subquery):
            refuse_other_clauses(node, {"this", "alias", "with_"})
            inner = self.flow(node.this, ctes)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            refuse_other_clauses(node, {"this", "db", "alias"})
            if cte := cte_for(node, ctes):
                inner = self.flow(cte.node.this, cte.outer)
                renames = renames or bool(cte.node.args["alias"].columns)
            else:
                name = node.name.lower()
                inner = Flow(frozenset([name]), frozenset(), partial(self._table_column, name))
        else:
            raise UnprovenError(
                node.key.upper() if isinstance(node, exp.Query) else short_sql(node)
            )
        return replace(inner, trace=lambda _: None, output=None) if renames else inner

    def _table_column(self, table: str, name: str) -> Granules | None:
        columns = self.inputs[table].columns
        return {table: Granule(name)} if columns is None or name in columns else None

    def _union(self, node: exp.Union, ctes: Ctes) -> Flow:
        sides = (node.this, node.expression)
        left, right = (self.flow(side, ctes) for side in sides)
        granules = _merge_granules(left.granules, right.granules)
        if granules is None and (left.granules or right.granules):
            raise UnprovenError("a UNION ALL whose parts are not grouped by time alike")

        def trace(name: str) -> Granules | None:
            other: str | None = name
            if not node.args.get("by_name"):
                first, second = map(names_of, sides)
                aligned = first.count(name) == 1 and len(first) == len(second)
                other = second[first.index(name)] if aligned else None
                if other and second.count(other) > 1:
                    return None
            return _merge_granules(left.trace(name), right.trace(other)) if other else None

        both = (left.drivers | right.drivers, left.lookups | right.lookups)
        return Flow(
            *both,
            trace,
            granules,
            clause=left.clause,
            paths=lambda: left.paths() | right.paths(),
            merges=left.merges or right.merges,
        )

    def _select(self, node: exp.Select, ctes: Ctes) -> Flow:
        refuse_other_clauses(node, {*_ROW_WISE, "distinct"} if self.in_lookup else _ROW_WISE)
        joins: list[exp.Join] = node.args.get("joins") or []
        if not node.args.get("from_"):
            raise UnprovenError("a SELECT with no table")
        sources = sources_of(node)
        flows, refusals = [], []
        for at in possible_drivers(joins):
            try:
                flows.append(self._driven_by(node, sources, at, ctes))
            except UnprovenError as refusal:
                refusals.append(refusal)
        if not flows:
            raise refusals[0] if refusals else UnprovenError(short_sql(joins[-1]))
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
        """The flow of a SELECT, with `sources[at]` as its driver and the rest as lookups."""
        source = sources[at]
        inner = self.flow(source, ctes)
        nodes = list(nodes_of(node))
        subqueries: list[exp.Expr] = [n for n in nodes if isinstance(n, exp.Query)]
        for subquery in subqueries:
            self._check_aggregates(subquery, ctes)
        others = [s for s in sources if s is not source] + subqueries
        lookups = inner.lookups | {t.name.lower() for n in others for t in tables_in(n, ctes)}
        if read_twice := lookups & inner.drivers:
            raise UnprovenError(f"a self-join or subquery that reads {min(read_twice)} again")
        # After a RIGHT JOIN with USING, a bare name may be either side's.
        merged = any(join.side == "RIGHT" for join in node.args.get("joins") or ())

        def resolve(expression: exp.Expr) -> Granules | None:
            if isinstance(expression, exp.Column) and not expression.args.get("db"):
                table, name = expression.table.lower(), expression.name.lower()
                if table:
                    return inner.trace(name) if table == source.alias_or_name.lower() else None
                earlier = (self._known_to_have(other, name, ctes) for other in sources[:at])
                return None if merged or any(earlier) else inner.trace(name)
            if (step := step_of(expression)) and (granules := resolve(step[0])):
                return {table: compose(granule, step[1]) for table, granule in granules.items()}
            return None

        def in_star(name: str) -> bool:
            plain = isinstance(source, exp.Table) and not cte_for(source, ctes)
            return not plain or self._known_to_have(source, name, ctes)

        def origin(name: str) -> exp.Expr | None:
            return projection(node, name, source.alias_or_name, in_star)

        def trace(name: str) -> Granules | None:
            return resolve(expression) if (expression := origin(name)) else None

        def paths() -> JoinPaths:
            joined = [self._join_source(s, ctes, inner if s is source else None) for s in sources]
            tested = [test.args["query"] for test in membership_tests(node)]
            joined += [self._join_source(subquery, ctes, None) for subquery in tested]
            types = {name: table.columns for name, table in self.inputs.items()}
            rest = [query for query in subqueries if not any(query is other for other in tested)]
            elsewhere = frozenset(t.name.lower() for n in rest for t in tables_in(n, ctes))
            return join_paths(node, joined, at, types) | JoinPaths((), elsewhere)

        own_join = node.args["joins"][at - 1] if at else None
        merges = bool(own_join and (own_join.args.get("using") or own_join.method))
        flow = replace(
            inner,
            lookups=frozenset(lookups),
            trace=trace,
            paths=paths,
            merges=merges or inner.merges,
        )
        aggregate = next(filter(is_aggregate, nodes), None)
        if group := node.args.get("group"):
            if inner.granules:
                raise UnprovenError("an aggregate of aggregates")
            refuse_grouping_sets(group)
        if self.in_lookup:
            return flow
        if group:
            return self._grouped(node, group, flow, resolve)
        if aggregate or node.args.get("having"):
            raise UnprovenError(f"{short_sql(aggregate or node.args['having'])} with no GROUP BY")
        name, template = inner.output or (0, "")
        passed = origin(name) if isinstance(name, str) and len(sources) == 1 else None
        same = isinstance(passed, exp.Column) and passed.name.lower() == name
        return replace(flow, output=(name, template) if same else None)

    def _join_source(self, source: exp.Expr, ctes: Ctes, flow: Flow | None) -> JoinSource:
        alias = source.alias_or_name.lower()
        tables = frozenset(table.name.lower() for table in tables_in(source, ctes))
        try:
            flow = flow or replace(self, in_lookup=True).flow(source, ctes)
        except UnprovenError:
            return JoinSource(alias, tables)
        names = (name for table in flow.drivers for name in self.inputs[table].columns or ())
        if flow.merges:
            return JoinSource(alias, tables, inner=flow.paths())
        return JoinSource(alias, tables, flow.trace, flow.paths(), frozenset(names))

    def _grouped(
        self,
        node: exp.Select,
        group: exp.Group,
        flow: Flow,
        resolve: Callable[[exp.Expr], Granules | None],
    ) -> Flow:
        """The flow of a SELECT with GROUP BY, one of whose keys has to be a granule.

        In a valid query, an output that is no aggregate is the same within each group.
        """
        outputs, fixed_outputs = node.expressions, fixed_outputs_of(node)
        keys = group_keys(node, group)
        candidates = [(traced, key, at) for key, at in keys if (traced := resolve(key))]
        for traced, key, at in sorted(candidates, key=lambda c: _preference(c[0])):
            units = [self.inputs[t].times.get(g.column, "") for t, g in traced.items()]
            if not self._comparable(traced):
                continue
            if _all_truncated(traced):
                template = HOLE
            elif len(set(units)) == 1 and units[0] != "":
                template = f"date_trunc('{units[0]}', {HOLE})" if units[0] else HOLE
            else:
                continue
            output: tuple[str | int, str] | None = None
            if at is not None and at < fixed_outputs:
                name = outputs[at].output_name.lower()
                plain = isinstance(outputs[at], exp.Alias | exp.Column)
                output = (name if plain and names_of(node).count(name) == 1 else at, template)
            granules = {t: compose(g, Granule("", template)) for t, g in traced.items()}
            clause = f"GROUP BY {short_sql(key.unalias())}"
            return replace(
                flow, trace=lambda _: None, granules=granules, output=output, clause=clause
            )
        raise UnprovenError(f"{short_sql(group)}, which has no truncated date or time")

    def _comparable(self, granules: Granules) -> bool:
        """Whether the drivers' granules stay distinct in a UNION, which casts to one type."""
        forms = {
            (columns[granule.column], granule.template)
            for table, granule in granules.items()
            if (columns := self.inputs[table].columns)
        }
        return len(forms) < 2 or all(
            kind in ("date", "timestamp") and not _DEPENDS_ON_TYPE.search(template)
            for kind, template in forms
        )

    def _check_aggregates(self, subquery: exp.Expr, ctes: Ctes) -> None:
        """Refuse an aggregate of only outer columns: it would group the outer query."""
        for call in filter(is_aggregate, subquery.walk()):
            select = call.parent_select
            sources = sources_of(select) if select else []
            columns = list(call.find_all(exp.Column))
            if columns and not any(self._provides(s, c, ctes) for s in sources for c in columns):
                raise UnprovenError(f"{short_sql(call)}, which may aggregate the outer query")

    def _provides(self, source: exp.Expr, column: exp.Column, ctes: Ctes) -> bool:
        name = column.name.lower()
        if column.table and column.table.lower() != source.alias_or_name.lower():
            return False
        if renamed := source.alias_column_names:
            return name in map(str.lower, renamed)
        if not isinstance(source, exp.Table):
            return name in names_of(source)
        if cte := cte_for(source, ctes):
            return not cte.node.alias_column_names and name in names_of(cte.node.this)
        table = self.inputs.get(source.name.lower())
        return table is not None and (table.columns is None or name in table.columns)

    def _known_to_have(self, source: exp.Expr, name: str, ctes: Ctes) -> bool:
        """Whether the source is a plain table that is known to have this column."""
        plain = isinstance(source, exp.Table) and not cte_for(source, ctes)
        table = self.inputs.get(source.name.lower()) if plain else None
        return bool(table and table.columns and name in table.columns)


def _merge_granules(left: Granules | None, right: Granules | None) -> Granules | None:
    """The granules of both sides of a UNION, or None if one has none or they disagree."""
    if not (left and right) or any(left[table] != right[table] for table in left.keys() & right):
        return None
    return left | right


def _preference(granules: Granules) -> tuple[int, int]:
    """Sorts a GROUP BY's keys. Years and texts come last, since a year is usually the coarsest."""
    if label := max(granule.label for granule in granules.values()):
        return 2, -len(label)
    return int(not _all_truncated(granules)), 0


def _all_truncated(granules: Granules) -> bool:
    return all(granule.truncated for granule in granules.values())
