"""What is particular to each engine: its snapshot, its types and its limits."""

from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from seg_assets.core.errors import RejectedError, StartOverError
from seg_assets.core.plan import Cut, Segment
from seg_assets.core.slices import Whole
from seg_assets.destinations.connect import open_database
from seg_assets.sources.database.connect import connection_spec, open_session
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sql.vendors import BigQueryDialect
from seg_assets_tests.vendors.data import ROWS
from seg_assets_tests.vendors.test_modes import ALL, expected, ranges, values

pytestmark = pytest.mark.slow

WHOLE = Cut((Segment("all", Whole()),))


@pytest.fixture
def view_of(sandbox):
    sessions = []

    def view(vendor, **source):
        project = sandbox.define(vendor, source=source).project
        where = (project.folder, project.timezone, datetime.now(UTC), project.environment)
        sessions.append(open_session(connection_spec("db", project.connections["db"], *where)))
        return sessions[-1].view(project.tables["t"].source, TypeHints())

    yield view
    for session in sessions:
        session.close()


def test_sql_server_holds_one_snapshot_transaction(mssql, view_of):
    view = view_of(mssql)
    view.survey(WHOLE, [0], prove=True)
    view.read(WHOLE, [0], lambda rows: None)
    after = mssql.sent[mssql.sent.index("SET TRANSACTION ISOLATION LEVEL SNAPSHOT") + 2 :]
    assert after and not {"ROLLBACK", "COMMIT"} & set(after)
    assert view.consistency.startswith("one instant") and not view.shareable(WHOLE)


def test_sql_server_says_how_to_get_a_snapshot(mssql, view_of):
    mssql.server.allows_snapshots = False
    view = view_of(mssql)
    assert "ALLOW_SNAPSHOT_ISOLATION" in view.consistency and view.shareable(WHOLE)


def test_sql_servers_datetime_is_compared_as_it_is_shown(mssql, sandbox):
    mssql.server.duck.execute(
        "create table old as select '2024-01-01 23:59:59.997'::timestamp_ms v"
    )
    moment = datetime(2024, 1, 1, 23, 59, 59, 997000)
    sandbox.define(mssql, values("v", [moment]), source={"table": "old"}).run(workers=1)
    assert sandbox.rows() == [(moment,)]
    assert any("CAST([old].[v] AS DATETIME2(3)) IN (" in sql for sql in mssql.sent)


def test_an_oracle_worker_flashes_back_to_the_same_number(oracle, view_of):
    view = view_of(oracle)
    view.scan(WHOLE, [0]).run(lambda rows: None)
    call = "BEGIN DBMS_FLASHBACK.ENABLE_AT_SYSTEM_CHANGE_NUMBER(4711); END;"
    assert oracle.sent.count(call) == len(oracle.server.connections) == 2
    assert view.shareable(WHOLE)


def test_oracle_without_the_right_reads_in_one_transaction(oracle, view_of):
    oracle.server.allows_snapshots = False
    view = view_of(oracle)
    assert view.survey(WHOLE, [0], prove=True)[0].rows == ROWS
    assert "ROLLBACK" not in oracle.sent[oracle.sent.index("SET TRANSACTION READ ONLY") :]
    assert "DBMS_FLASHBACK" in view.consistency and not view.shareable(WHOLE)


@pytest.mark.parametrize("digits", [(0, -127), (126, -127), (38, 0), (10, 2), (5, -2)])
def test_oracles_numbers_are_fetched_as_decimals(oracle, view_of, digits):
    view_of(oracle)
    handler = oracle.server.connections[0].outputtypehandler
    cursor = SimpleNamespace(arraysize=100, var=lambda kind, **_: kind)
    assert handler(cursor, "N", oracle.server.driver.DB_TYPE_NUMBER, 22, *digits) is Decimal


def test_oracles_empty_text_finds_null(oracle, sandbox):
    sandbox.define(oracle, values("kind", [""])).run(workers=1)
    assert sandbox.rows("ID") == [(ROWS - 1,)]


def test_redshift_reads_one_instant_or_starts_over(redshift, view_of):
    view = view_of(redshift)
    redshift.server.execute("delete from t")
    assert view.survey(WHOLE, [0], prove=True)[0].rows == ROWS
    assert not view.shareable(WHOLE)
    with pytest.raises(StartOverError):
        view.session.rows("SELECT 1 / 0")


def test_bigquery_scans_twice_as_of_one_time(bigquery, sandbox):
    sandbox.define(bigquery, values("id", list(ALL))).run(workers=1)
    scans = [sql for sql in bigquery.sent if "`T`" in sql and not sql.endswith((" = 0", "LIMIT 0"))]
    assert len(scans) == 2
    assert len({sql.split("FOR SYSTEM_TIME AS OF ")[1].split("'")[1] for sql in scans}) == 1


@pytest.mark.parametrize(
    ("source", "allowed"),
    [
        ({"table": "v"}, True),
        ({"query": "select * from T"}, True),
        ({"where": "ID < (select max(ID) from T)"}, True),
        ({}, False),
    ],
)
def test_bigquery_says_when_it_reads_the_present(bigquery, view_of, source, allowed):
    bigquery.server.duck.execute("create view v as from T")
    bigquery.server.allows_snapshots = allowed
    view = view_of(bigquery, **source)
    assert "a moment of its own" in view.consistency
    assert "SYSTEM_TIME" not in view.relation.body()


def test_bigquerys_dialect_rewrites_no_value(bigquery, view_of):
    session = view_of(bigquery).session
    sql = f"SELECT {session.dialect.text('a IN UNNEST([ :int64 ]) %% %(x:INT64)s')}"
    session.rows(sql)
    assert bigquery.sent[-1] == sql


def test_a_destination_on_bigquery_is_sent_each_percent_sign(bigquery, tmp_path):
    with closing(open_database("out", bigquery.url, None, tmp_path)) as database:
        assert database.rows(f"SELECT {database.dialect.text('5% or 6%%')}") == [("5% or 6%%",)]


def test_long_statements_are_split(bigquery, sandbox, monkeypatch):
    monkeypatch.setattr(BigQueryDialect, "max_statement_bytes", 1500)
    sandbox.define(bigquery, ranges("seen", partitions=60)).run(workers=1)
    assert sandbox.rows() == expected(bigquery, ALL)
    assert max(map(len, bigquery.sent)) <= 1500


def test_a_statement_that_cannot_fit_is_not_sent(bigquery, view_of):
    with pytest.raises(RejectedError, match="allows 1,000,000"):
        view_of(bigquery).session.rows(f"SELECT '{'x' * 10**6}'")


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("mssql", "GETDATE()"),
        ("oracle", "SYSDATE"),
        ("redshift", "GETDATE()"),
        ("bigquery", "CURRENT_DATETIME()"),
        ("hive", "current_timestamp()"),
    ],
)
def test_the_clock_is_read_once(request, view_of, name, clock):
    view = view_of(request.getfixturevalue(name), where=f"SEEN < {clock}")
    assert clock not in view.relation.where
    assert view.survey(WHOLE, [0], prove=True)[0].rows == ROWS - 1


@pytest.mark.parametrize("name", ["hive", "impala"])
def test_workers_read_hive_in_parallel(request, sandbox, name):
    vendor = request.getfixturevalue(name)
    sandbox.define(vendor, ranges("id", partitions=4), source={"table": "default.T"}).run(workers=2)
    assert sandbox.rows() == expected(vendor, ALL)
