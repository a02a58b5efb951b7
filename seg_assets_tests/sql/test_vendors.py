"""The vendors' SQL, as far as it can be checked without their drivers."""

from types import SimpleNamespace

import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import MAX_SEGMENTS, Key
from seg_assets.core.slices import KeyRange, ValueSet
from seg_assets.sources.database.postgres.link import PostgresLink
from seg_assets.sources.database.session import SqlColumn
from seg_assets.sources.database.vendors.base import VendorSession
from seg_assets.sources.database.vendors.hive import HiveSession
from seg_assets.sql.predicates import Predicates
from seg_assets.sql.subqueries import only_sorts, split_with
from seg_assets.sql.vendors import VENDORS

KEY = Key("k", ("k",), "integer")


@pytest.mark.parametrize("name", VENDORS)
@given(text=st.text("a'\\\n\r\"`é%-;", max_size=8))
def test_a_text_stays_that_text(name, text):
    dialect = VENDORS[name]
    tree = sqlglot.parse_one(dialect.text(text), read=dialect.name)
    parts = (node for node in tree.dfs() if node.key in ("literal", "national"))
    assert "".join(chr(int(p.name)) if p.is_number else p.name for p in parts) == text


def test_the_most_segments_fit_ten_levels_of_case():
    slices = [*(KeyRange(n, n + 1) for n in range(MAX_SEGMENTS - 1)), ValueSet((None,))]
    depth = deepest = 0
    for word in Predicates(VENDORS["mssql"], KEY).label(slices, range(MAX_SEGMENTS)).split():
        depth += (word == "CASE") - (word == "END")
        deepest = max(deepest, depth)
    assert deepest == 10


@pytest.mark.parametrize(("name", "most"), [("oracle", 1000), ("impala", 9000)])
def test_a_long_list_is_split(name, most):
    sql = Predicates(VENDORS[name], KEY).union([ValueSet(tuple(range(most + 1)))])
    lists = sqlglot.parse_one(sql).find_all(sqlglot.exp.In)
    assert sorted(len(found.expressions) for found in lists) == [1, most]


def test_only_the_outermost_clauses_are_moved():
    clause, rest = "WITH a AS (SELECT 'select' x) ", "SELECT * FROM a"
    assert split_with(clause + rest, "tsql") == (clause, rest)
    assert split_with(rest, "tsql") == ("", rest)
    assert only_sorts(f"{rest} ORDER BY x", "tsql")
    assert not only_sorts("SELECT TOP 3 x FROM a ORDER BY x", "tsql")
    assert not only_sorts(f"{rest} ORDER BY x OFFSET 3 ROWS", "tsql")
    assert not only_sorts("SELECT RANK() OVER (ORDER BY x) r FROM a", "tsql")


def test_hives_column_names_lose_their_table(monkeypatch):
    described = [SqlColumn(name, "", None) for name in ("orders.id", "orders.day")]
    monkeypatch.setattr(VendorSession, "describe", lambda *_: described)
    columns = object.__new__(HiveSession).describe("`Orders`.*", "`Orders`")
    assert [column.name for column in columns] == ["id", "day"]


def test_redshift_behind_a_postgresql_url_is_told_what_to_write(sandbox, monkeypatch):
    def refuse(link):
        raise LoadError('unrecognized configuration parameter "jit"')

    monkeypatch.setattr(PostgresLink, "connect", refuse)
    report = sandbox.define(SimpleNamespace(url="postgresql://127.0.0.1:5439/dev")).attempt()
    assert "start it with redshift://" in report.error
