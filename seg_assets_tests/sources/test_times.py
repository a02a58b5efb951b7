"""Times mean the same whatever the server is set to, and however they are stored."""

from datetime import UTC, date, datetime

import pytest

SAP = {"date_format": "YYYYMMDD", "null_values": ["00000000"]}
PARIS = {"timezone": "Europe/Paris"}


def rows_by_key(report):
    return {segment.key: segment.rows for segment in report.segments if segment.rows}


def test_postgres_settings_change_no_value(postgres, sandbox, monkeypatch):
    [(name,)] = postgres.rows("select current_database()")
    postgres.execute(
        "create table t as select date '2024-02-03' d, timestamptz '2024-03-31 23:30Z' at, "
        "interval '1 day' i, 0.1::float + 0.2::float f, '\\xff'::bytea b",
        f"alter database {name} set timezone = 'Asia/Tokyo'",
        f"alter database {name} set datestyle = 'German'",
        f"alter database {name} set intervalstyle = 'iso_8601'",
        f"alter database {name} set extra_float_digits = -5",
        f"alter database {name} set bytea_output = 'escape'",
    )
    monkeypatch.setenv("PGTZ", "America/Chicago")
    monkeypatch.setenv("TZ", "America/Chicago")
    report = sandbox.define(postgres, {"type": "range", "column": "at"}).run(workers=2)
    moment = datetime(2024, 3, 31, 23, 30, tzinfo=UTC)
    assert sandbox.rows() == [(date(2024, 2, 3), moment, "1 day", 0.1 + 0.2, b"\xff")]
    assert rows_by_key(report) == {"2024-Q1": 1}


def test_every_worker_has_the_same_now(database, sandbox):
    database.execute("create table t as select 1 as id union select 2 union select 3")
    now = {"postgres": "clock_timestamp()", "mariadb": "now(6)", "sqlite": "strftime('%f', 'now')"}
    source = {"query": f"select id, {now[database.engine]} as at from t"}
    mode = {"type": "range", "column": "id", "partitions": 3}
    assert sandbox.define(database, mode, source=source).run(workers=2).rows == 3
    assert len(set(sandbox.rows("at"))) == 1


def test_a_bound_from_a_query_is_the_same_instant_in_any_zone(database, sandbox):
    kind = {"postgres": "timestamptz", "mariadb": "timestamp", "sqlite": "datetime"}
    zone = "" if database.engine == "mariadb" else "Z"
    database.execute(
        *["set time_zone = '+00:00'"] * (database.engine == "mariadb"),
        f"create table t (at {kind[database.engine]})",
        f"insert into t values ('2024-06-01 10:00:00{zone}'), ('2024-06-01 11:00:00{zone}')",
    )
    expected = [(datetime(2024, 6, 1, hour, tzinfo=UTC),) for hour in (10, 11)]
    for mode in (
        {"type": "range", "upper": {"query": "select max(at) from t"}},
        {"type": "dwh_attributes", "object": "t", "attribute": "at"},
    ):
        sandbox.define(database, mode | {"column": "at"}, top=PARIS).run()
        assert sandbox.rows() == expected


@pytest.mark.parametrize("kind", ["datetime", "text"])
@pytest.mark.parametrize("granularity", ["day", "hour"])
def test_every_spelling_of_a_sqlite_time_is_in_its_window(sqlite, sandbox, kind, granularity):
    sqlite.execute(f"create table t (at {kind})")
    times = ["", " 00:00", " 00:00:00", "T00:00:00", "T00:59:59.999"]
    sqlite.insert("t", [(f"2024-01-0{day}{time}",) for day in (1, 2, 3) for time in times])
    mode = {"type": "workflow_dates", "column": "at", "granularity": granularity}
    days = {"dateMin": "2024-01-02", "dateMax": "2024-01-02"}
    [(key, rows)] = rows_by_key(sandbox.define(sqlite, mode, perimeter=days).run()).items()
    assert (key[:10], rows) == ("2024-01-02", 5)


@pytest.mark.parametrize(
    ("kind", "spelling", "pattern", "nothing"),
    [
        ("char(8)", "YYYYMMDD", "%Y%m%d", "00000000"),
        ("integer", "YYYYMMDD", "%Y%m%d", "0"),
        ("varchar(10)", "DD.MM.YYYY", "%d.%m.%Y", ""),
        ("varchar(14)", "YYYYMMDDHHMISS", "%Y%m%d%H%M%S", "0"),
    ],
)
def test_a_date_stored_as_text_or_digits(database, sandbox, kind, spelling, pattern, nothing):
    days = [date(2023, 12, 31), date(2024, 1, 1), date(2024, 3, 31), date(2024, 4, 1), date.max]
    database.execute(f"create table t (day {kind})")
    database.insert("t", [(v,) for v in (*(d.strftime(pattern) for d in days), nothing, None)])
    source = {"date_format": spelling, "null_values": [nothing]}

    mode = {"type": "range", "column": "day", "lower": "2024-01-01", "upper": "2024-04-01"}
    report = sandbox.define(database, mode, source=source).run()
    assert rows_by_key(report) == {"2024-Q1": 2, "2024-Q2": 1, "(null)": 2}

    mode = {"type": "predefined_set", "column": "day", "values": ["2024-03-31"]}
    assert sandbox.define(database, mode, source=source).run().rows == 1
    assert (
        sandbox.define(database, {"type": "range", "column": "day"}, source=source).run().rows == 7
    )


def test_a_text_key_is_refused_until_its_format_is_known(database, sandbox):
    database.execute(
        "create table t (day char(8))", "insert into t values ('20240101'), ('00000000')"
    )
    mode = {"type": "range", "column": "day"}
    assert "`date_format`" in sandbox.define(database, mode).attempt().error
    error = sandbox.define(database, mode, source={"date_format": "YYYYMMDD"}).attempt().error
    assert "`null_values: ['00000000']`" in error
    assert sandbox.define(database, mode, source=SAP).run().rows == 2


def test_a_sap_date_filter_can_use_the_index(database, sandbox):
    database.execute("create table t (day char(8), n integer)", "create index by_day on t (day)")
    database.insert("t", [(f"20{n % 20 + 10}0101", n) for n in range(4000)])
    mode = {"type": "range", "column": "day", "lower": "2024-01-01", "upper": "2024-03-31"}
    plan = sandbox.define(database, mode, source=SAP).plan()
    explain = "explain query plan" if database.engine == "sqlite" else "explain"
    steps = database.rows(f"{explain} select * from t where {plan.segments[0].filter}")
    assert "by_day" in str(steps)
    assert not any("index" in warning for warning in plan.warnings)


@pytest.mark.parametrize("kind", ["date", "timestamptz"])
@pytest.mark.parametrize(
    "mode",
    [
        {"type": "lines"},
        {"type": "range", "column": "v"},
        {"type": "range", "column": "v", "partitions": 9, "balance": "rows"},
    ],
)
def test_keys_outside_the_calendar_fall_in_the_open_ends(postgres, sandbox, kind, mode):
    values = ["-infinity", "0044-03-15 BC", "2024-01-01", "9999-12-31", "12000-01-01", "infinity"]
    postgres.execute(f"create table t (v {kind} primary key)")
    postgres.insert("t", [(value,) for value in values])
    assert sandbox.define(postgres, mode, types={"v": "text"}, top=PARIS).run().rows == 6


def test_a_mysql_zero_date_is_not_also_a_null(mariadb, sandbox):
    mariadb.execute(
        "create table t (day date not null)",
        "insert into t values ('0000-00-00'), ('2024-01-01')",
    )
    sandbox.define(mariadb, {"type": "range", "column": "day"}, types={"day": "text"})
    for key in ("2024-Q1", "(null)"):
        report = sandbox.run(picked={"t": [key]}, stage_only=frozenset("t"))
        assert report.loaded_rows == (0 if key == "(null)" else 2)
