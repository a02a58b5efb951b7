"""In strategies.sql, a heading gives the strategy of the queries below it, and its reason."""

from pathlib import Path

import pytest

from seg_assets.query_analysis.flow import Input
from seg_assets.query_analysis.lineage import column_lineage
from seg_assets.query_analysis.query import read_query
from seg_assets.query_analysis.strategy import infer

FACTS = {"id": "bigint", "ts": "timestamp", "d": "date", "k": "text", "x": "integer"}
LOOKUP = {"k": "text", "name": "text", "since": "timestamp", "zoned": "timestamptz"}
INPUTS = {"t": Input(FACTS, (1,), {"d": "day"}), "l": Input(LOOKUP, (0,))}


def fixtures():
    for block in Path(__file__).with_name("strategies.sql").read_text().split("\n\n"):
        heading, *queries = block.splitlines()
        for sql in queries:
            yield pytest.param(sql, *heading.removeprefix("-- ").split(": "), id=sql)


@pytest.mark.parametrize(("sql", "kind", "clause"), list(fixtures()))
def test_strategy_and_the_clause_that_decides_it(sql, kind, clause):
    strategy = infer(read_query(sql, INPUTS), INPUTS)

    assert strategy.kind == kind, strategy.reason
    assert clause in strategy.reason


@pytest.mark.parametrize(
    ("sql", "reads"),
    [
        ("select d, count(*), max(id * 2) from t a join l using (k) group by 1", False),
        ("select d, sum(X) from t group by 1", True),
        ("select d, max(t) from t group by 1", True),
        ("select d, max(a::text) from t a group by 1", True),
        ("select d, max(a.to_json()) from t a group by 1", True),
        ("select d, max(columns(*)) from t group by 1", True),
        ("select d, max(#5) from t group by 1", True),
        ("select d, max(e) from t a(id, ts, d, k, e) group by 1", True),
        ("select d, count(*) from t natural join l group by 1", True),
    ],
)
def test_a_column_may_be_read_without_its_name(sql, reads):
    assert read_query(sql, INPUTS).may_read("x") is reads


def test_lineage_follows_ctes_joins_and_stars():
    sql = 'with a as (from t) select x + id as "A b", l.*, count(*) from a, l group by all'
    inputs = {"t": ["id", "X"], "l": ["Full name"]}

    found = column_lineage(read_query(sql, inputs), inputs, ["A b", "Full name", "count_star()"])

    assert found == {
        "A b": [("t", "X"), ("t", "id")],
        "Full name": [("l", "Full name")],
        "count_star()": [],
    }
