"""Tables, views, queries and joins, by any name."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from seg_assets_tests.projects import in_order

BY_ID = {"type": "range", "column": "id", "partitions": 3}
SAP = {"date_format": "YYYYMMDD", "null_values": ["00000000"]}


def quoted(database, sql):
    return sql.replace('"', "`") if database.engine == "mariadb" else sql


@pytest.fixture
def orders(database):
    database.execute("create table t (id integer primary key, day date, income decimal(8,2))")
    first = date(2024, 1, 1)
    database.insert("t", [(n, first + timedelta(n % 5), Decimal(n) / 4) for n in range(20)])
    return database


@pytest.mark.parametrize("mode", [None, BY_ID, {"type": "lines", "chunksize": 4}])
@pytest.mark.parametrize(
    "source",
    [
        {"table": "v"},
        {"query": "with o as (select id from t) select * from o where id % 2 = 1 order by 1; -- x"},
        {"columns": ["ID"], "where": "id % 4 = 1 or id % 4 = 3 -- odd"},
    ],
    ids=["view", "query", "where"],
)
def test_a_view_a_query_and_a_filter_give_their_rows(orders, sandbox, source, mode):
    orders.execute("create view v as select id from t where id % 2 = 1")
    sandbox.define(orders, mode, source=source).run()
    assert sandbox.rows() == [(n,) for n in range(1, 20, 2)]


def test_an_aggregate_by_day_equals_the_whole_query(orders, sandbox):
    query = "select day as date_order, sum(income) as income, count(*) as n from t group by day"
    mode = {"type": "workflow_dates", "var_name": "date_order"}
    days = {"dateMin": "2024-01-01", "dateMax": "2024-01-06"}
    sandbox.define(orders, mode, source={"query": query}, perimeter=days).run()
    assert sandbox.rows() == [(date(2024, 1, 1 + n), Decimal("7.5") + n, 4) for n in range(5)]

    orders.execute("update t set income = 100 where id = 0")
    assert sandbox.run().count("read") == 1
    assert sandbox.rows()[0] == (date(2024, 1, 1), Decimal("107.5"), 4)


def test_the_key_need_not_be_loaded(orders, sandbox):
    sandbox.define(orders, BY_ID, source={"columns": ["income"]}).run()
    assert sandbox.table().column_names == ["income"]
    assert len(sandbox.rows()) == 20


@pytest.mark.parametrize("mode", ["auto", "lines", "range"])
def test_odd_names(database, sandbox, mode):
    names = ["Order Id", "select", "a.b", "100%", "é, (x)", "{}", "it's", "/BIC/ZFIELD"]
    columns = ", ".join(f'"{name}" integer' for name in names)
    database.execute(
        quoted(database, f'create table "My.Table 1" ({columns}, primary key ("a.b", "é, (x)"))')
    )
    rows = [(n,) * len(names) for n in range(4)]
    database.insert(quoted(database, '"My.Table 1"'), rows)
    modes = {"range": {"type": "range", "column": "order id", "partitions": 2}}
    sandbox.define(database, modes.get(mode, mode), source={"table": "My.Table 1"}).run()
    assert (sandbox.table().column_names, sandbox.rows()) == (names, rows)
    assert sandbox.verify().ok


def test_a_table_in_a_named_schema(database, sandbox):
    schema = {"postgres": "Sales", "sqlite": "main"}.get(database.engine)
    schema = schema or database.url.rpartition("/")[2].partition("?")[0]
    if database.engine == "postgres":
        database.execute('create schema "Sales"', 'create table "BKPF" (other int)')
    database.execute(quoted(database, f'create table "{schema}"."BKPF" as select 1 as "BELNR"'))
    for name in (f"{schema}.bkpf", f'"{schema}"."BKPF"'):
        sandbox.define(database, source={"table": name}).run()
        assert sandbox.table().to_pylist() == [{"BELNR": 1}]


@pytest.mark.parametrize(
    ("source", "mode", "words"),
    [
        ({"table": "tt"}, None, "Did you mean t?"),
        ({"columns": ["id", "incme"]}, None, "Did you mean income?"),
        ({"where": "nothing = 1"}, None, "`source.where` does not work"),
        ({"query": "select from where"}, None, "`source.query` does not work"),
        ({}, {"type": "range", "column": "dya"}, "Did you mean day?"),
        ({}, {"type": "workflow_dates", "column": "id", "start": "2024-01-01"}, "would work: day."),
        ({}, {"type": "range", "column": "max(id)"}, "`segmentation.column` does not work"),
        ({}, {"type": "manual", "filters": ["id <"]}, "does not work"),
        ({"join": {"table": "t", "condition": "t.id = t.id"}}, None, "`query`"),
    ],
)
def test_a_mistake_is_placed_and_explained(orders, sandbox, source, mode, words):
    report = sandbox.define(orders, mode, source=source).attempt()
    assert report.misconfigured
    assert report.error.startswith(f"{sandbox.file}:")
    assert words in report.error


def test_postgres_says_that_an_upper_case_name_needs_quotes(postgres, sandbox):
    postgres.execute('create table t ("CPUDT" date)')
    error = sandbox.define(postgres, source={"where": "CPUDT > '2024-01-01'"}).attempt().error
    assert 'write "CPUDT"' in error


def test_a_value_spelled_now_is_not_the_clock(database, sandbox):
    database.execute("create table t (due varchar(9))", "insert into t values ('now'), ('x')")
    sandbox.define(database, source={"where": "due in ('now', 'soon')"}).run()
    assert sandbox.rows() == [("now",)]


@pytest.fixture
def changes(database):
    """Change 1 has headers in two quarters, 3 has no date, 4 no header, and 5 is from 2019."""
    for sql in (
        'create table "CDHDR" ("CHANGENR" integer, "UDATE" char(8), "USERNAME" varchar(9))',
        'create table "CDPOS" ("CHANGENR" integer, "FNAME" varchar(9))',
        """insert into "CDHDR" values (1, '20240105', 'a'), (1, '20240106', 'a'),
           (1, '20240805', 'b'), (1, '00000000', 'b'), (2, '20240630', 'b'), (3, '00000000', 'c'),
           (5, '20190101', 'c')""",
        """insert into "CDPOS" values (1, 'x'), (1, 'x'), (2, 'y'), (3, 'z'), (4, '-'), (5, 'o')""",
    ):
        database.execute(quoted(database, sql))
    condition = quoted(database, '"CDPOS"."CHANGENR" = "CDHDR"."CHANGENR"')
    return database, {"table": "CDPOS", "join": {"table": "CDHDR", "condition": condition}, **SAP}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ({"type": "auto"}, "oxxyz"),
        ({"type": "lines", "chunksize": 2}, "oxxyz"),
        ({"type": "range", "column": "CHANGENR", "partitions": 2}, "oxxyz"),
        ({"type": "range", "column": "CDHDR.UDATE"}, "oxxyz"),
        ({"type": "range", "column": "UDATE", "partitions": 3, "balance": "rows"}, "oxxyz"),
        ({"type": "range", "column": "CDHDR.UDATE", "lower": "2024-01-01"}, "xxyz"),
        ({"type": "predefined_set", "column": "USERNAME", "values": ["a", "b"]}, "xxy"),
        (
            {"type": "predefined_set", "column": "USERNAME", "values": ["b"], "rest": "load"},
            "oxxyz",
        ),
        (
            {
                "type": "workflow_dates",
                "column": "UDATE",
                "start": "2024-01-01",
                "granularity": "month",
            },
            "xxy",
        ),
    ],
)
def test_a_join_that_only_filters_multiplies_no_row(changes, sandbox, mode, expected):
    database, source = changes
    sandbox.define(database, mode, source=source).run()
    assert "".join(name for (name,) in sandbox.rows("FNAME")) == expected


def test_filters_on_the_partner_multiply_no_row(changes, sandbox):
    database, source = changes
    filters = [quoted(database, f""""USERNAME" = '{name}'""") for name in "abc"]
    sandbox.define(database, {"type": "manual", "filters": filters}, source=source).run()
    assert "".join(name for (name,) in sandbox.rows("FNAME")) == "oxxyz"

    source["where"] = quoted(database, """"CDHDR"."UDATE" >= '20240101'""")
    sandbox.define(database, "time_filter", source=source).run()
    assert "".join(name for (name,) in sandbox.rows("FNAME")) == "xxy"


@pytest.mark.parametrize("mode", ["auto", "lines", {"type": "range", "column": "CDHDR.UDATE"}])
def test_a_join_that_adds_columns_gives_each_pair(changes, sandbox, mode):
    database, source = changes
    sandbox.define(database, mode, source=source | {"columns": ["FNAME", "CDHDR.UDATE"]}).run()
    pairs = f'select "FNAME", "UDATE" from "CDPOS" join "CDHDR" on {source["join"]["condition"]}'
    assert sandbox.rows() == in_order(database.rows(quoted(database, pairs)))


@pytest.mark.parametrize("mode", ["auto", {"type": "lines", "chunksize": 3000}])
@pytest.mark.parametrize("shape", ["partitioned", "inherited", "materialized"])
def test_postgres_families_give_what_select_gives(postgres, sandbox, shape, mode):
    rows = "select n, repeat('x', 500) as pad from generate_series(1, 6000) n"
    postgres.execute(
        *{
            "partitioned": [
                "create table t (n int, pad text) partition by range (n)",
                "create table a partition of t for values from (1) to (2500)",
                "create table b partition of t default",
                f"insert into t {rows}",
            ],
            "inherited": [
                "create table t (n int primary key, pad text)",
                "create table child (extra int) inherits (t)",
                f"insert into t {rows} where n < 9",
                f"insert into child {rows}",
            ],
            "materialized": [f"create materialized view t as {rows}"],
        }[shape]
    )
    assert len(sandbox.define(postgres, mode).run().segments) > 1
    assert sandbox.rows() == in_order(postgres.rows("select * from t"))
