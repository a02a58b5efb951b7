"""Workbooks: durations, archives, files that are only named so, and the limits."""

import io
from datetime import date, time, timedelta
from unittest.mock import patch

import openpyxl
import pytest

from seg_assets.sources.files.formats import workbook as workbook_format
from seg_assets_tests.files.saved import FILES, load, refusal
from seg_assets_tests.files.test_formats import parquet, workbook, zipped


def with_cells(**cells):
    """A workbook of one record, and these cells as pairs of a value and a format."""
    book = openpyxl.Workbook()
    for name, (value, form) in {"A1": ("n", "General"), "A2": (1, "General"), **cells}.items():
        book.active[name], book.active[name].number_format = value, form
    book.save(buffer := io.BytesIO())
    return {"a.xlsx": buffer.getvalue()}


def test_durations_are_hours_minutes_and_seconds(sandbox):
    spans = [timedelta(hours=-3), timedelta(hours=37.5), timedelta(seconds=-1.5), timedelta(0)]

    table = load(sandbox, workbook(data=[["span"], *([span] for span in spans)]))

    assert table["span"].to_pylist() == ["-3:00:00", "37:30:00", "-0:00:01.500000", "0:00:00"]


def test_a_time_past_midnight_is_no_date(sandbox):
    times = {"B1": ("until", "@"), "B2": (time(9), "h:mm"), "B3": (1, "h:mm"), "B4": (1.5, "h:mm")}

    table = load(sandbox, with_cells(**times, C1=("day", "@"), C2=(1, "yyyy-mm-dd")), footer_rows=0)

    assert table["until"].to_pylist() == ["09:00:00", "24:00:00", "36:00:00"]
    assert table["day"][0].as_py() == date(1900, 1, 1)


def test_a_zip_is_read_in_the_format_of_its_file(sandbox):
    files = {
        "a.zip": zipped(with_cells()["a.xlsx"], ["x/a.xlsx", "__MACOSX/._a.xlsx"]),
        "b.parquet.zip": zipped(parquet(n=[2]), ["b"]),
        "c.zip": zipped(b'[{"n": 3}]', ["c.json"]),
    }

    load(sandbox, files)

    assert sandbox.rows() == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("n\tv\n1\ta\n".encode("utf-16"), "but text. Rename it to .csv, or set `format: csv`"),
        (b"\xef\xbb\xbf\n<HTML><table>", "but a web page (HTML)"),
        (b'<?xml version="1.0"?><Workbook>', "but XML"),
        (b"PK\3\4 cut short", "not a readable workbook"),
    ],
)
def test_a_file_that_is_only_named_as_a_workbook_is_told(sandbox, content, said):
    assert said in refusal(sandbox, {"a.xls": content})


@pytest.mark.parametrize("cell", ["CQ1048576", "XFD1048576"])
def test_a_sheet_past_the_memory_limit_fails_alone(sandbox, cell):
    files = with_cells(**{cell: ("x", "@")}) | {"b.csv": "n\n2\n"}

    assert "a.xlsx: reading it takes more memory" in refusal(sandbox, files, FILES)
    assert sandbox.rows("n") == [(2,)]


def test_a_stray_space_within_the_limit_is_left_out(sandbox):
    assert load(sandbox, with_cells(Z20000=(" ", "@"))).to_pylist() == [{"n": 1}]


def test_a_cell_past_the_limit_is_refused_with_its_line(sandbox):
    files = workbook(data=[[], [], [None, "n"], [None, "x" * 101]])

    with patch.object(workbook_format, "MAX_RECORD_BYTES", 100):
        assert "a.xlsx, line 4: a cell is longer" in refusal(sandbox, files)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(sandbox):
    with patch.object(workbook_format, "MAX_PART_BYTES", 1000):
        assert "a.xlsx: a part of it unpacks to" in refusal(sandbox, with_cells())
