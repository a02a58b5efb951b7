"""Timestamps that may be finer than the microseconds of a Delta table."""

import re
from datetime import UTC, date, datetime

import pytest

from seg_assets_tests.vendors import stand_in
from seg_assets_tests.vendors.test_modes import ranges

pytestmark = pytest.mark.slow

COARSE, FINE = "2024-01-01 10:00:00.123456", "2024-01-02 23:59:59.9999999"
SOURCE = {"table": "fine"}
DAYS = {"type": "workflow_dates", "column": "V", "start": "2024-01-01", "granularity": "month"}
BY_ITSELF = {"type": "dwh_attributes", "column": "V", "object": "fine", "attribute": "V"}


@pytest.fixture(params=["mssql", "oracle"])
def engine(request):
    vendor = request.getfixturevalue(request.param)
    vendor.server.duck.execute("create table FINE (V timestamp_ns)")
    add(vendor, COARSE)
    return vendor


def add(vendor, text):
    vendor.server.duck.execute("insert into FINE values (?)", [text])


def texts(sandbox):
    """Without the zeros that engines pad a fraction with."""
    return [text.rstrip("0") for (text,) in sandbox.rows()]


@pytest.mark.parametrize("mode", [None, ranges("V", partitions=3), DAYS])
def test_a_timestamp_becomes_text_with_its_first_finer_value(engine, sandbox, mode):
    sandbox.define(engine, mode, source=SOURCE).run(workers=1)
    assert sandbox.rows() == [(datetime.fromisoformat(COARSE),)]

    add(engine, FINE)
    version = sandbox.run(workers=1, first_day=date(2024, 1, 1) if mode is DAYS else None).version

    assert texts(sandbox) == [COARSE, FINE]
    assert sandbox.run(workers=1).version == version


def test_rows_outside_a_perimeter_are_kept_when_the_column_becomes_text(engine, sandbox):
    sandbox.define(engine, ranges("V", partitions=2), source=SOURCE).run(workers=1)
    engine.server.duck.execute("delete from FINE")
    add(engine, FINE)

    for _ in range(2):
        sandbox.run(workers=1, first_day=date(2024, 1, 2), last_day=date(2024, 1, 2))
        assert texts(sandbox) == [COARSE, FINE]


def test_reference_values_find_the_finer_rows(engine, sandbox):
    add(engine, FINE)
    sandbox.define(engine, BY_ITSELF, source=SOURCE).run(workers=1)
    assert texts(sandbox) == [COARSE, FINE]


def test_a_declared_timestamp_is_never_rounded(engine, sandbox):
    add(engine, FINE)
    report = sandbox.define(engine, source=SOURCE, types={"V": "timestamp"}).attempt(workers=1)
    assert FINE in report.error


def test_a_finer_instant_is_text_that_names_its_zone(mssql, sandbox, monkeypatch):
    monkeypatch.setitem(stand_in.TYPES, "TIMESTAMP_NS", ("datetimeoffset", ("", 0, 0), ""))
    # DuckDB has no nanoseconds with a zone, so the column is in UTC already.
    answer, to_utc = mssql.server.answer, r"CAST\(SWITCHOFFSET\((.*?), '\+00:00'\) AS DATETIME2\)"
    monkeypatch.setattr(mssql.server, "answer", lambda sql: answer(re.sub(to_utc, r"\1", sql)))
    mssql.server.duck.execute("create table FINE (V timestamp_ns)")
    add(mssql, COARSE)
    sandbox.define(mssql, source=SOURCE).run(workers=1)
    assert sandbox.rows() == [(datetime.fromisoformat(COARSE).replace(tzinfo=UTC),)]

    mssql.server.duck.execute("update FINE set V = null")
    add(mssql, FINE)
    sandbox.run(workers=1)

    assert set(sandbox.rows()) == {(None,), (f"{FINE}0Z",)}
