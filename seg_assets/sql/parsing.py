"""Read a user's SQL with sqlglot. What is found guides a cut or a check, and selects no rows."""

from contextlib import suppress
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

_LOWER, _UPPER = (exp.GT, exp.GTE), (exp.LT, exp.LTE)


@dataclass
class Limits:
    """The SQL of the bounds that a filter puts on one expression."""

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
    """In any of the usual dialects, each with its schema. The default one is the empty text."""
    found = []
    for dialect in ("postgres", "mysql", "sqlite") if sql else ():
        with suppress(RecursionError):
            if tree := _parse(sql, dialect):
                found += [(table.db, table.name) for table in tree.find_all(exp.Table)]
    return list(dict.fromkeys(found))


def day_of(sql: str, dialect: str) -> str | None:
    """The column, if the expression is nothing but a column's date."""
    tree = _parse(sql, dialect)
    is_cast = isinstance(tree, exp.Cast) and tree.to.is_type("date")
    if tree is None or not (is_cast or isinstance(tree, exp.Date | exp.TsOrDsToDate)):
        return None
    alone = isinstance(tree.this, exp.Column) and not tree.find(exp.Literal)
    return tree.this.name if alone else None


def limits_in(where: str, dialect: str) -> dict[str, Limits]:
    """Each expression that the filter holds between constants, in the order they come."""
    found: dict[str, Limits] = {}
    tree = _parse(where, dialect)
    if tree is not None:
        _collect(tree, dialect, found, or_null=None)
    return found


def _collect(node: exp.Expr, dialect: str, found: dict[str, Limits], or_null: str | None) -> None:
    node = node.unnest()
    if isinstance(node, exp.And):
        for side in (node.left, node.right):
            _collect(side, dialect, found, or_null)
    elif isinstance(node, exp.Or):
        for test, other in ((node.left, node.right), (node.right, node.left)):
            test = test.unnest()
            if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
                if not test.args.get("negate"):
                    _collect(other, dialect, found, or_null=_name(test.this, dialect))
                return
    elif isinstance(node, exp.Between):
        for compare, end in ((exp.GTE, "low"), (exp.LTE, "high")):
            pair = compare(this=node.this.copy(), expression=node.args[end].copy())
            _collect(pair, dialect, found, or_null)
    elif isinstance(node, _LOWER + _UPPER):
        key, bound, is_lower = node.left, node.right, isinstance(node, _LOWER)
        if _is_constant(key):
            key, bound, is_lower = bound, key, not is_lower
        name = _name(key, dialect)
        if _is_constant(key) or not _is_constant(bound) or or_null not in (None, name):
            return
        limits = found.setdefault(name, Limits())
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
