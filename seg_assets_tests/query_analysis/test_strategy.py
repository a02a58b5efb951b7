"""In strategies.sql, a heading gives the strategy of the queries below it, and its reason."""

from pathlib import Path

import pytest

from seg_assets.query_analysis.flow import Input
from seg_assets.query_analysis.lineage import column_lineage
from seg_assets.query_analysis.query import read_query
from seg_assets.query_analysis.strategy import infer
from seg_assets.query_analysis.used_columns import used_columns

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
def test_a_column_may_be_referred_to_without_its_name(sql, reads):
    assert read_query(sql, INPUTS).may_refer_to("x") is reads


@pytest.mark.parametrize(
    ("sql", "of_t", "of_l"),
    [
        ("select t.*, name from t join l using (k)", "id ts d k x", "k name"),
        ("select count(*) from t, l", "", ""),
        ("select count(*) from t natural join l", "k", "k"),
        ("select t.x from t, l", "x", ""),
        ("with c as (select * from l) select x from t join c on x = len(name)", "x", "name"),
        ("select * exclude (ts, d, since) from t, l", "id k x", "k name zoned"),
        ("select count(*) from t, (select distinct * from l)", "", "k name since zoned"),
        ("select name from t, (from l union from l)", "", "k name since zoned"),
        ("select max(columns('^[xn]')) from t, l", "x", "name"),
        ("select #5, hash(a) from t, l a", "x", "k name since zoned"),
        ("select e from t a(id, ts, d, k, e), l where false and name = ''", "x", "name"),
        ("select id from t where exists (from l where l.k = t.k)", "id k", "k"),
        ("select id from (from t, l order by since limit 1)", "id", "since"),
        ("select trunc(d, 'MM') from t, l", "d", ""),
        ("select * from (summarize t), (select k from l)", "id ts d k x", "k"),
        ("pivot (from t, l) on name using sum(x)", "id ts d k x", "k name since zoned"),
    ],
)
def test_the_columns_that_a_query_uses(sql, of_t, of_l):
    columns = {"t": tuple(FACTS.items()), "l": tuple(LOOKUP.items())}

    used = used_columns(read_query(sql, INPUTS), columns)

    assert [" ".join(name for name, _ in used[table]) for table in "tl"] == [of_t, of_l]


def test_lineage_follows_ctes_joins_and_stars():
    sql = 'with a as (from t) select x + id as "A b", l.*, count(*) from a, l group by all'
    inputs = {"t": ["id", "X"], "l": ["Full name"]}

    found = column_lineage(read_query(sql, inputs), inputs, ["A b", "Full name", "count_star()"])

    assert found == {
        "A b": [("t", "X"), ("t", "id")],
        "Full name": [("l", "Full name")],
        "count_star()": [],
    }
