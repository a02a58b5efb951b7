"""An engine that is known only through its SQLAlchemy dialect."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from seg_assets_tests.projects import in_order

KINDS = ["100%", ":x", "%s", "O'Hara"]


@pytest.mark.parametrize(
    "mode",
    [
        {"type": "auto"},
        {"type": "lines", "chunksize": 7},
        {"type": "range", "column": "day"},
        {"type": "range", "column": "id % 5", "partitions": 3, "balance": "rows"},
        {"type": "predefined_set", "column": "kind", "values": KINDS},
        {"type": "dwh_attributes", "column": "kind", "object": "t", "attribute": "kind"},
        {"type": "manual", "filters": ["kind like '1%'", "kind = ':x'"], "rest": "load"},
        {"type": "workflow_dates", "column": "day", "start": "2024-01-01", "granularity": "month"},
    ],
    ids=lambda mode: mode["type"],
)
def test_every_mode_gives_the_table(postgres, pg8000, sandbox, mode):
    postgres.execute("create table t (id int primary key, day date, kind text)")
    postgres.insert("t", [(n, date(2024, n % 12 + 1, 1), KINDS[n % 4]) for n in range(30)])
    version = sandbox.define(pg8000, mode).run().version
    assert sandbox.rows() == in_order(postgres.rows("select * from t"))
    assert sandbox.run().version == version

    postgres.execute("update t set kind = ':x' where id = 0")
    sandbox.run(workers=2 if mode["type"] == "lines" else None)
    assert sandbox.rows() == in_order(postgres.rows("select * from t"))


@pytest.mark.parametrize("source", [{"table": "public.t"}, {"query": "select * from t"}])
def test_values_are_exact(postgres, pg8000, sandbox, source):
    cases = [
        ("numeric", "12345678901234567.89", Decimal("12345678901234567.89")),
        ("numeric(6,2)", "1.5", Decimal("1.5")),
        ("bigint", str(2**62 + 1), 2**62 + 1),
        ("float", "0.1", 0.1),
        ("bool", "t", True),
        ("bytea", "\\x00ff", b"\0\xff"),
        ("timestamp", "2024-01-01 12:00:00.000001", datetime(2024, 1, 1, 12, 0, 0, 1)),
        ("timestamptz", "2024-01-01 12:00+02", datetime(2024, 1, 1, 10, tzinfo=UTC)),
        ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", None),
        ("time", "12:00:00", None),
        ("jsonb", '{"a": 12345678901234567.89}', None),
        ("jsonb", '"text"', None),
        ("jsonb", "null", None),
        ("int[]", "{1,NULL}", None),
        ("interval", "1 mon 2 days", None),
    ]
    columns = ", ".join(f"'{text}'::{kind} c{n}" for n, (kind, text, _) in enumerate(cases))
    postgres.execute(f"create table t as select {columns}")
    sandbox.define(pg8000, source=source).run()
    assert sandbox.rows() == [tuple(value or text for _, text, value in cases)]


@pytest.mark.parametrize(("kind", "text"), [("date", "infinity"), ("numeric", "NaN")])
def test_a_value_that_does_not_fit_is_kept_as_text(postgres, pg8000, sandbox, kind, text):
    postgres.execute(f"create table t as select '{text}'::{kind} v")
    sandbox.define(pg8000).run()
    assert sandbox.rows() == [(text,)]


def test_odd_names_and_a_join(postgres, pg8000, sandbox):
    postgres.execute(
        'create table "Line 100%" as select 1 as "Head", 2 as "a%b"',
        "create table head as select 1 id, date '2024-01-01' as day union select 1, '2024-07-01'",
    )
    join = {"table": "head", "condition": '"Head" = head.id'}
    source = {"table": "line 100%", "join": join}
    sandbox.define(pg8000, {"type": "range", "column": "head.day"}, source=source).run()
    assert sandbox.table().to_pylist() == [{"Head": 1, "a%b": 2}]


def test_a_refused_statement_reads_as_a_sentence(postgres, pg8000, sandbox):
    postgres.execute("create table t (id int)")
    report = sandbox.define(pg8000, source={"where": "idd = 1"}).attempt()
    assert report.misconfigured
    assert 'column "idd" does not exist' in report.error
    assert "{" not in report.error
