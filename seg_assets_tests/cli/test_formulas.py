"""CSV that is safe to open in a spreadsheet, and that changes no other text."""

import csv
import io
from pathlib import Path

import pytest

FORMULAS = [
    *("=1+1", "= 1", '=HYPERLINK("http://localhost","a")', "=1+\n1", "\uff1d1+1"),
    *(" =1+1", "\r=1+1", "\n=1+1", "\u00a0=1+1", "\ufeff=1+1", "\t+1+1"),
    *("+SUM(1)", "+1+1", "-1-2", "-A1", "- milk", "--1", '-"a"', "-1+cmd|' /C calc'!A0"),
    *("+33 1 23 45 67 89+SUM(1)", "-1\n+SUM(1)", "-1e+SUM(1)", "-1*A1", "+$A$1"),
    *("@SUM(A1)", "@sum (A1)", "@A1+SUM(1)", "@cmd|' /C calc'!A0"),
]
HARMLESS = [
    *("", "a", "a=1", "=", "-", "--", "+/-", "'=1", "é", "a;b", "1;-2", "a\n=1", "a@b.c"),
    *("-5", "+5", "-.5", "-1,234.50", "-1 234,5 €", "-$5", "-1.5e-10", "-5%", "-3 kg", " -5"),
    *("-Infinity", "-05:00", "+33 1 23 45 67 89", "+1 (555) 123-4567", "+1-555-123-4567 x12"),
    *("+49 (0)30/123456", "@alice", "@alice thanks!", "@alice@example.social", "@scope/name"),
]
INSIDE = {
    "a; =1": "a;' =1",
    "a;=1+1;=2": "a;'=1+1;'=2",
    "a\t@SUM(1)": "a\t'@SUM(1)",
    "\t=1+1": "'\t'=1+1",
}
ESCAPED = {text: f"'{text}" for text in FORMULAS} | INSIDE
TEXTS = [*ESCAPED, *HARMLESS]


@pytest.fixture
def loaded(sqlite, sandbox):
    sqlite.execute('create table t (id integer, "=name" text, raw blob)')
    sqlite.insert("t", [(-n, text, None) for n, text in enumerate(TEXTS, 1)] + [(0, None, b"=2")])
    sandbox.define(sqlite).run()


def written(cli, command, *options):
    """The header, the rows by id, and what was said on stderr."""
    if command == "query":
        ended = cli("query", "from t", "--format", "csv", *options)
        text = ended.out
    else:
        ended = cli("export", "t", command, *options)
        [file] = Path().glob(command if command.endswith(".csv") else f"{command}/*")
        text = file.read_bytes().decode()
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    return header, {int(row[0]): row[1:] for row in rows}, ended.err


@pytest.mark.parametrize("command", ["query", "t.csv", "folder"])
def test_only_formulas_are_escaped_and_exact_escapes_none(cli, loaded, command):
    header, rows, said = written(cli, command)

    assert header == ["id", "'=name", "raw"]
    assert rows.pop(0) == ["", "'=2"]
    assert rows == {-n: [ESCAPED.get(text, text), ""] for n, text in enumerate(TEXTS, 1)}
    assert f"before {len(ESCAPED) + 2} texts" in said and "--exact" in said

    header, rows, said = written(cli, command, "--exact")

    assert (header, rows.pop(0), said) == (["id", "=name", "raw"], ["", "=2"], "")
    assert rows == {-n: [text, ""] for n, text in enumerate(TEXTS, 1)}


def test_each_row_is_counted_and_any_type_that_holds_text_is_escaped(cli, loaded):
    sql = "select '=1' a, '=1' b, '=1'::enum('=1') c, -1.5 d from range(50000)"

    ended = cli("query", sql, "--format", "csv")

    assert ended.out == "a,b,c,d\n" + "'=1,'=1,'=1,-1.5\n" * 50_000
    assert "before 150,000 texts" in ended.err


def test_json_is_never_escaped(cli, loaded):
    ended = cli("query", "select '=1' a", "--format", "json")

    assert (ended.out, ended.err) == ('[\n{"a": "=1"}\n]\n', "")
