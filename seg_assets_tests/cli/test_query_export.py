import io
import json
from decimal import Decimal
from pathlib import Path

import pytest

CSV = """\
id,amount,note,at,instant
1,12345678901234567.89,"",2024-01-01 23:59:59.999999,2024-07-01 02:00:00.000001+02
2,,,,
3,-0.10,"a,""b""
é",9999-12-31 00:00:00,1970-01-01 01:00:00+01
4,0.00,NULL,1970-01-01 00:00:00,2024-01-01 01:00:00+01
"""


@pytest.fixture
def values(postgres, sandbox):
    postgres.execute(
        "create table t (id int, amount numeric(19,2), note text, at timestamp, "
        "instant timestamptz)"
    )
    postgres.insert(
        "t",
        [
            (
                1,
                "12345678901234567.89",
                "",
                "2024-01-01 23:59:59.999999",
                "2024-07-01 0:0:0.000001Z",
            ),
            (2, None, None, None, None),
            (3, "-0.10", 'a,"b"\né', "9999-12-31", "1970-01-01 0:0Z"),
            (4, "0", "NULL", "1970-01-01", "2024-01-01 0:0Z"),
        ],
    )
    sandbox.define(postgres, top={"timezone": "Europe/Paris"}).run()


def test_csv_is_exact_from_query_and_from_export(cli, values):
    ended = cli("export", "t", "t.csv")

    assert ended.out == "t: wrote 4 rows to t.csv (1 file)\n"
    assert Path("t.csv").read_text(encoding="utf-8") == CSV
    assert cli("query", "from t order by id", "--format", "csv").out == CSV


def test_json_is_exact(cli, values):
    out = cli("query", "from t order by id", "--format", "json").out

    first, nulls, *_ = json.loads(out, parse_float=Decimal)

    assert first == {
        "id": 1,
        "amount": Decimal("12345678901234567.89"),
        "note": "",
        "at": "2024-01-01 23:59:59.999999",
        "instant": "2024-07-01 02:00:00.000001+02",
    }
    assert nulls == dict.fromkeys(first) | {"id": 2}


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select 0.5::decimal(1,1) a, true b", [{"a": 0.5, "b": True}]),
        ("select 'nan'::double a, ['inf'::double] b", [{"a": "nan", "b": ["inf"]}]),
        ("select {'k': 'NaN \"é\"'} a", [{"a": {"k": 'NaN "é"'}}]),
        ("select 1 a, 2 a, 3 a_1", [{"a": 1, "a_2": 2, "a_1": 3}]),
        ("select 1 where false", []),
        ("from range(40000)", [{"range": n} for n in range(40_000)]),
    ],
    ids=["scalars", "not finite", "nested", "one name twice", "no rows", "many batches"],
)
def test_json_is_valid_whatever_the_result(cli, orders, sql, rows):
    out = cli("query", sql, "--format", "json").out

    assert json.loads(out, parse_constant=pytest.fail) == rows


def test_a_table_lines_up_and_escapes_control_characters(cli, orders):
    ended = cli("query", "from (values (1, '日本', chr(27)), (100, null, 'x')) v(n, text, c)")

    assert ended.out.splitlines() == [
        "  n  text  c",
        "---  ----  ----",
        "  1  日本  \\x1b",
        "100  NULL  x",
    ]
    assert ended.err == "(2 rows)\n"


def test_a_table_stops_at_a_thousand_rows_and_says_so(cli, orders):
    ended = cli("query", "from range(1_000_000_000_000)")

    assert len(ended.out.splitlines()) == 1_002
    assert "first 1,000 rows" in ended.err


def test_a_query_may_come_on_stdin(cli, orders, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("select 1 as n; -- one\n"))

    assert cli("query", "-", "--format", "csv").out == "n\n1\n"


@pytest.mark.parametrize("format", ["table", "csv", "json"])
@pytest.mark.parametrize(("sql", "status"), [("selec 1", 2), ("from t", 1), ("select 'x'::int", 1)])
def test_a_failed_query_prints_no_rows(cli, orders, format, sql, status):
    ended = cli("query", sql, "--format", format)

    assert (ended.status, ended.out) == (status, "")
    assert ended.err.startswith("Error: ")


def test_export_as_json_names_the_files(cli, orders, sandbox):
    cli("run")

    table = cli("export", "t", "out", "--format", "parquet", "--json").table

    assert table == {
        "name": "t",
        "rows": 3,
        "files": [str(sandbox.folder / "out/t.part-0.parquet")],
    }
