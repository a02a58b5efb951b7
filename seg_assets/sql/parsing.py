"""Find tables, dates and bounds in a user's SQL, with sqlglot.

The results only guide a cut or a check. They never decide which rows are loaded.
"""

from contextlib import suppress
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

_LOWER, _UPPER = (exp.GT, exp.GTE), (exp.LT, exp.LTE)


@dataclass
class Limits:
    """The lower and upper bounds, as SQL, that a filter puts on one expression."""

    lower: str | None = None
    upper: str | None = None
    upper_included: bool = True
    admits_null: bool = True


def _parse(sql: str, dialect: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, read=dialect or None)
    except (sqlglot.errors.SqlglotError, ValueError):
        return None


def tables_read(sql: str) -> list[tuple[str, str]]:
    """The schema and name of each table that a query reads, in any of the usual dialects.

    The default schema is given as "".
    """
    tables = []
    for dialect in ("postgres", "mysql", "sqlite") if sql else ():
        with suppress(RecursionError):
            if tree := _parse(sql, dialect):
                tables += [(table.db, table.name) for table in tree.find_all(exp.Table)]
    return list(dict.fromkeys(tables))


def day_of(sql: str, dialect: str) -> str | None:
    """The column's name, if the expression only takes the date of a column."""
    tree = _parse(sql, dialect)
    is_cast = isinstance(tree, exp.Cast) and tree.to.is_type("date")
    if tree is None or not (is_cast or isinstance(tree, exp.Date | exp.TsOrDsToDate)):
        return None
    is_bare_column = isinstance(tree.this, exp.Column) and not tree.find(exp.Literal)
    return tree.this.name if is_bare_column else None


def limits_in(where: str, dialect: str) -> dict[str, Limits]:
    """The bounds of each expression that a filter compares with constants, in order."""
    by_name: dict[str, Limits] = {}
    tree = _parse(where, dialect)
    if tree is not None:
        _collect(tree, dialect, by_name, or_null=None)
    return by_name


def _collect(node: exp.Expr, dialect: str, by_name: dict[str, Limits], or_null: str | None) -> None:
    """Add a condition's bounds to `by_name`. `or_null` is the x of an `x IS NULL OR` around it."""
    node = node.unnest()
    if isinstance(node, exp.And):
        for side in (node.left, node.right):
            _collect(side, dialect, by_name, or_null)
    elif isinstance(node, exp.Or):
        for test, other in ((node.left, node.right), (node.right, node.left)):
            test = test.unnest()
            if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
                if not test.args.get("negate"):
                    _collect(other, dialect, by_name, or_null=_name(test.this, dialect))
                return
    elif isinstance(node, exp.Between):
        for compare, end in ((exp.GTE, "low"), (exp.LTE, "high")):
            pair = compare(this=node.this.copy(), expression=node.args[end].copy())
            _collect(pair, dialect, by_name, or_null)
    elif isinstance(node, _LOWER + _UPPER):
        key, bound, is_lower = node.left, node.right, isinstance(node, _LOWER)
        if _is_constant(key):
            key, bound, is_lower = bound, key, not is_lower
        name = _name(key, dialect)
        if _is_constant(key) or not _is_constant(bound) or or_null not in (None, name):
            return
        limits = by_name.setdefault(name, Limits())
        limits.admits_null &= or_null is not None
        if is_lower:
            limits.lower = bound.sql(dialect)
        else:
            limits.upper = bound.sql(dialect)
            limits.upper_included = isinstance(node, exp.LTE | exp.GTE)


def _is_constant(node: exp.Expr) -> bool:
    return isinstance(node, exp.Subquery) or not node.find(exp.Column)


def _name(node: exp.Expr, dialect: str) -> str:
    if isinstance(node, exp.Column):
        return ".".join(filter(None, (node.table, node.name)))
    return node.sql(dialect)
