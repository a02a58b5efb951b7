"""Inspect one SELECT: its sources, its expressions and the names of its outputs."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from seg_assets.query_analysis.functions import kind_of
from seg_assets.query_analysis.query import DIALECT


def is_aggregate(node: exp.Expr) -> bool:
    anonymous = isinstance(node, exp.Anonymous) and kind_of(node.name.lower()) == "aggregate"
    return anonymous or isinstance(node, exp.AggFunc)


def short_sql(node: exp.Expr) -> str:
    """A node's SQL for a message, cut at 80 characters."""
    text = node.sql(DIALECT, comments=False).strip()
    return text if len(text) <= 80 else f"{text[:80]}..."


def sources_of(select: exp.Expr) -> list[exp.Expr]:
    """The tables and subqueries in a SELECT's FROM and joins."""
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause]


def nodes_of(select: exp.Select) -> Iterator[exp.Expr]:
    """The nodes of a SELECT's expressions. A subquery is among them, but not its contents."""
    sources = sources_of(select)
    pending = [child for child in select.iter_expressions() if not isinstance(child, exp.With)]
    while pending:
        node = pending.pop()
        if not any(node is source for source in sources):
            yield node
            if not isinstance(node, exp.Query):
                pending += node.iter_expressions()


def expands(output: exp.Expr) -> bool:
    """Whether an output may stand for several columns, as `*` or the UNNEST of a struct does."""
    stars = (star for star in output.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
    return any(stars) or bool(output.find(exp.Columns, exp.Explode, exp.Unnest))


def projection(
    select: exp.Select, name: str, table: str, in_star: Callable[[str], object]
) -> exp.Expr | None:
    """The expression of the first output with this name, or None if that is not certain.

    `in_star` says whether `table.*` may include a column of the name.
    """
    outputs = select.expressions
    for at, output in enumerate(outputs):
        if star := output.find(exp.Star) if output.is_star else None:
            if _alters(star, name):
                return None
            later = any(other.output_name.lower() == name for other in outputs[at + 1 :])
            owner = output.text("table").lower()
            is_tables_star = owner == table.lower() if owner else not select.args.get("joins")
            if later and is_tables_star and not in_star(name):
                continue
            return exp.column(name, table or None) if is_tables_star else None
        if expands(output):
            return None
        if isinstance(output, exp.Alias | exp.Column) and output.output_name.lower() == name:
            return output.unalias()
    return None


def _alters(star: exp.Star, name: str) -> bool:
    """Whether a star's EXCLUDE, REPLACE or RENAME may affect this column."""
    for part, items in star.args.items():
        if items and part not in ("except_", "replace"):
            return True
        if any(item.alias_or_name.lower() == name for item in items or ()):
            return True
    return False


def names_of(query: exp.Expr) -> list[str]:
    """The names of a query's outputs. Empty unless each output is exactly one column."""
    outputs = getattr(query, "selects", [])
    by_name = any(union.args.get("by_name") for union in query.find_all(exp.Union))
    if by_name or any(map(expands, outputs)):
        return []
    return [output.alias_or_name.lower() for output in outputs]
