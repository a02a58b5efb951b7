"""Column lineage: the input columns from which each of a transform's columns is computed."""

from collections.abc import Callable, Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import build_scope

from seg_assets.query_analysis.query import DIALECT, TransformQuery


def column_lineage(
    query: TransformQuery,
    inputs: Mapping[str, Sequence[str]],
    outputs: Sequence[str],
    is_output: Callable[[str], bool] = lambda _: True,
) -> dict[str, list[tuple[str, str]]]:
    """The (table, column) pairs behind each output. Empty if sqlglot cannot follow the SQL."""
    if query.tree is None:
        return {}
    spelling = {(t.lower(), c.lower()): (t, c) for t, columns in inputs.items() for c in columns}
    schema: dict[str, object] = {
        t: dict.fromkeys(columns, "unknown") for t, columns in inputs.items()
    }
    origins = {}
    try:
        tree = qualify(query.tree.copy(), DIALECT, schema=schema, validate_qualify_columns=False)
        names, scope = getattr(tree, "named_selects", []), build_scope(tree)
        for output, name in zip(outputs, filter(is_output, names), strict=True):
            root = lineage(
                exp.column(name, quoted=True), tree, schema, dialect=DIALECT, scope=scope
            )
            leaves = (node for node in root.walk() if isinstance(node.expression, exp.Table))
            pairs = {
                (leaf.expression.name.lower(), sqlglot.parse_one(leaf.name, DIALECT).name.lower())
                for leaf in leaves
            }
            origins[output] = sorted(spelling[pair] for pair in pairs & spelling.keys())
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        return {}
    return origins
