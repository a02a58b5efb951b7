"""Files as people save them give the table that a clean one gives, or say what to set."""

from datetime import date
from decimal import Decimal

import pytest

from seg_assets_tests.files.saved import FILES, lines, load, refusal, types_of

CLEAN = "id,name,day,amount\n1,Zoë,2024-03-14,1234.5\n2,Al,2024-01-02,-20.25\n"
ROWS = [
    (1, "Zoë", date(2024, 3, 14), Decimal("1234.5")),
    (2, "Al", date(2024, 1, 2), Decimal("-20.25")),
]
SEMICOLONS = CLEAN.replace(",", ";")


def days(first, second):
    return CLEAN.replace("2024-03-14", first).replace("2024-01-02", second)


def amounts(first, second):
    return SEMICOLONS.replace("1234.5", first).replace("-20.25", second)


SAME = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "many blank lines first": "\n" * 500 + CLEAN,
    "title": "Sales\n" + CLEAN,
    "title and gap": "Sales, March\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "sep line": "\ufeffsep=;\r\n" + SEMICOLONS,
    "header spaces": CLEAN.replace("id,name,", " id ,name  ,"),
    "padded fields": CLEAN.replace(",", ", "),
    "padded quotes": CLEAN.replace(",", " , ").replace("Al", '"Al"').replace("\n", " \n"),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separators below it": CLEAN.replace("5\n", "5,\n"),
    "end mark": CLEAN + "\x1a",
    "joined files": CLEAN.replace("\n2", "\nid,name,day,amount\n2"),
    "decimal commas": amounts("1234,5", "-20,25"),
    "thousands points": amounts("1.234,5", "-20,25"),
    "thousands commas": amounts("1,234.5", "-20.25"),
    "thousands spaces": amounts("1\u202f234,5", "\u221220,25"),
    "thousands apostrophes": amounts("1'234.5", "-20.25"),
    "brackets": amounts("1,234.5", "(20.25)"),
    "trailing minus": amounts("1.234,5", "20,25-"),
    "exponents": amounts("1.2345E+03", "-2.025e1"),
    "day first": days("14/03/2024", "02/01/2024"),
    "month first": days("3/14/2024", "1/2/2024"),
    "dotted": days("14.03.2024", "02.01.2024"),
    "month names": days("14 Mar 2024", '"January 2, 2024"'),
    "joined files, one quoted": CLEAN.replace("\n2", '\n"id","name","day","amount"\n2'),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "totals": CLEAN + "Total,,,1214.25\n",
    "totals and blanks": CLEAN + "\nTotal,,,1214.25\n,,,\n",
}
SET = {
    "separator": (CLEAN.replace(",", "~"), {"separator": "~"}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "UTF-16"}),
    "header_offset": ("a,b,c,d\n\n" + CLEAN, {"header_offset": 2}),
    "footer_rows": (CLEAN + "2 rows\n\nEnd\n", {"footer_rows": 2}),
    "short years": (days("14/03/24", "02/01/24"), {"date_format": "DD/MM/YY"}),
    "digits": (days("20240314", "20240102"), {"date_format": "YYYYMMDD"}),
    "year then day": (days("2024-14-03", "2024-02-01"), {"date_format": "YYYY-DD-MM"}),
}


@pytest.mark.parametrize("form", [*SAME, *SET])
def test_the_same_table(sandbox, form):
    data, settings = SET[form] if form in SET else (SAME[form], {})

    table = load(sandbox, data, lines(1), **settings)

    assert types_of(table) == {
        "id": "bigint",
        "name": "text",
        "day": "date",
        "amount": "decimal(18,2)",
    }
    assert sandbox.rows() == ROWS


@pytest.mark.parametrize(
    ("data", "line", "key", "value", "expected"),
    [
        ("a,b\nx,01/02/2024\n", 2, "date_format", "MM/DD/YYYY", date(2024, 1, 2)),
        ("a,b\nx,01/02/24\n", 2, "date_format", "DD/MM/YY", date(2024, 2, 1)),
        ("a;b\nx;1.234\n", 2, "decimal", ",", 1234),
        ("a;b\nx;1.234\n", 2, "decimal", ".", Decimal("1.234")),
        ('a,b\nx,"1,234"\n', 2, "decimal", ".", 1234),
        ("a,c;b\nx,y;z\n", 1, "separator", ";", "z"),
        ("a,b\nx,1\nTotal,5\n", 3, "footer_rows", 1, 1),
        ("a,b\n1,x\nSource: ledger,\n", 3, "footer_rows", 1, "x"),
        ("a,b\nw,x\n\nSource: ledger,\n", 4, "footer_rows", 1, "x"),
        ("a,b\nx,1\n,\nTotal March,1\ny,2\nTotal (3 rows),4\n", 6, "footer_rows", 3, 1),
        ('a\tb\n1\t"Heroes" live\n', 2, "quotes", False, '"Heroes" live'),
        ("a,b\nx,$1\nTotal,$1\n", 3, "footer_rows", 1, "$1"),
        ("a,b,c\nx,1,Lyon\nTotal,1,Paris\n", 3, "footer_rows", 1, 1),
        ("a,b\n1,x\n1 row\n", 3, "footer_rows", 1, "x"),
        ("Staff\na,b\nAl,Paris\n", 2, "header_offset", 1, "Paris"),
        ("Staff\na\tb\nAl, Jr\tParis\n", 2, "header_offset", 1, "Paris"),
    ],
)
def test_what_is_ambiguous_names_the_line_and_the_key(sandbox, data, line, key, value, expected):
    error = refusal(sandbox, data)

    assert f"a.csv, line {line}:" in error
    assert f"`{key}" in error
    assert load(sandbox, data, **{key: value})["b"].to_pylist() == [expected]


@pytest.mark.parametrize("data", ["1,2\n3,4\n", "1,Al\n2,Bo\n", "Al,2024-01-02\nBo,2024-01-03\n"])
def test_a_file_without_a_header_is_refused(sandbox, data):
    assert "line 1: it starts with values" in refusal(sandbox, data)


@pytest.mark.parametrize("header", ["land,2023,2024", "land,2024-01,2024-02", "land,1/2/24,1/3/24"])
def test_periods_may_head_columns(sandbox, header):
    assert load(sandbox, f"{header}\nFR,2010,2\nDE,3,4\n").column_names == header.split(",")


def test_a_header_offset_past_the_end_is_refused(sandbox):
    assert "Lower `header_offset`" in refusal(sandbox, CLEAN, header_offset=3)


def test_one_column_keeps_its_commas(sandbox):
    assert load(sandbox, 'amount\n1,5\n"2,25"\n')["amount"].to_pylist() == [1.5, 2.25]


def test_a_record_named_total_is_loaded_when_asked(sandbox):
    load(sandbox, "firm,n\nShell,1\nTotal,5\n", footer_rows=0)

    assert sandbox.rows() == [("Shell", 1), ("Total", 5)]


@pytest.mark.parametrize("mode", [FILES, lines(5)])
def test_empty_files_add_nothing(sandbox, mode):
    empty = {"a.csv": "", "b.csv": "\ufeff\r\n", "c.csv": "id,name,day,amount"}

    load(sandbox, {**empty, "d.csv": CLEAN}, mode)

    assert sandbox.rows("id", "name", "day", "amount") == ROWS
