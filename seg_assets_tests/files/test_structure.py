"""Which lines of a text file are its records, and what their columns are."""

import gzip
import io
import re
import zipfile

import openpyxl
import pytest
import yaml

from seg_assets.sources.files.formats import csv_file, text
from seg_assets.sources.files.options import BadFileError, ReadOptions
from seg_assets_tests.files.saved import FILES, chunks_of, lines, load, refusal


@pytest.fixture
def read(tmp_path):
    """A file's records as text, by column name."""

    def records(data, name="a.csv", **source):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        rows = [row for c in chunks_of(tmp_path / name, **source) for row in c.table.to_pylist()]
        return [{key: value for key, value in row.items() if key[0] != "\0"} for row in rows]

    return records


def advised(read, data, name="a.csv"):
    """The message that refuses a file, and the first setting that it names."""
    with pytest.raises(BadFileError) as refused:
        read(data, name)
    return str(refused.value), yaml.safe_load(re.search(r"`(\w+: [^`]+)`", str(refused.value))[1])


RECORDS = [{"id": "1", "name": "Al B"}, {"id": "2", "name": "Bo"}]
PAGE = "14.03.2024   List, by id   {}\n---------\n---------\n|id|name|\n|-------|\n{}\n---------\n"
BAR = "+----+------+\n"
PRINTED = {
    "sap": PAGE.format(1, "| 1|Al B|") + "\f" + PAGE.format(2, "| 2|Bo  |"),
    "sqlcmd": "id,name\n--,----\n1,Al B\n2,Bo\n\n(2 rows affected)\n",
    "sqlcmd, padded": "id  ;name \r\n----;-----\r\n   1;Al B \r\n   2;Bo   \r\n",
    "sqlcmd, joined": "id,name\n--,----\n1,Al B\nid,name\n---,------\n2,Bo\n",
    "ssms": "id\tname\n1\tAl B\n2\tBo\n\n(2 rows affected)\n\nCompletion time: 2024-03-14T10:00\n",
    "psql": " id | name \n----+------\n  1 | Al B\n  2 | Bo\n(2 rows)\n\n",
    "psql, unaligned": "id|name\n1|Al B\n2|Bo\n(2 rows)\n",
    "mysql": f"{BAR}| id | name |\n{BAR}|  1 | Al B |\n|  2 | Bo   |\n{BAR}2 rows in set\n",
    "markdown": "# Staff\n\n| id | name |\n|-:|:-|\n| 1 | Al B |\n| 2 | Bo |\n",
    "markdown, no frame": "id | name\n--- | ---\n1 | Al B\n2 | Bo\n",
    "underlined title": "Staff\n=====\nid,name\n1,Al B\n2,Bo\n",
}


@pytest.mark.parametrize("form", PRINTED)
def test_rules_and_frames_are_not_data(read, form):
    assert read(PRINTED[form]) == RECORDS


def test_a_printed_table_is_cut_by_lines(sandbox):
    assert load(sandbox, PRINTED["sap"], lines(1)).column_names == ["id", "name"]
    assert sandbox.rows() == [(1, "Al B"), (2, "Bo")]


def test_dashes_for_missing_values_are_data(read):
    assert [row["id"] for row in read("id,name\n-,-\n1,x\n--,--\n")] == ["-", "1", "--"]


def test_a_frame_does_not_make_the_last_row_totals(read):
    assert len(read("| n |\n|---|\n| 1 |\n| 2 |\n| 3 |\n")) == 3


@pytest.mark.parametrize("top", ["Staff, May, all\n---", "Who,,Pay", "Who,Who,Pay"])
def test_a_title_or_a_row_of_groups_is_not_taken_for_the_header(read, top):
    with pytest.raises(BadFileError, match="this looks like the header, but so does line 1"):
        read(f"{top}\nid,name,n\n1,Al,2\n2,Bo,3\n")


def test_footer_rows_counts_a_closing_line(read):
    assert read(PRINTED["sqlcmd"], footer_rows=1) == RECORDS


def test_a_value_that_psql_wrapped_is_refused(read):
    with pytest.raises(BadFileError, match="line 3: a value goes on in the next line"):
        read(" id | name \n----+------\n  1 | a   +\n    | b\n(1 row)\n")


@pytest.mark.parametrize(
    "data",
    [
        "id name\n-- ----\n 1 Al\n",
        "id   name\n1    Al\n2    Bo\n",
        "id~name\n1~Al\n",
        "id name n\n1 Al 2\n",
        "┌──┬────┐\n│id│name│\n├──┼────┤\n│ 1│Al  │\n└──┴────┘\n",
    ],
)
def test_several_columns_are_not_loaded_as_one(read, data):
    assert "If it is one column, set `separator: ','`" in advised(read, data)[0]
    assert len(read(data, separator=",")[0]) == 1


def sheet(data):
    book = openpyxl.Workbook()
    for line in data.splitlines():
        book.active.append([int(x) if x.isdigit() else x or None for x in line.split(",")])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SAVERS = {"a.csv": str, "a.xlsx": sheet}


@pytest.mark.parametrize("name", SAVERS)
def test_column_names_stand_for_a_header(read, name):
    data = SAVERS[name]("1,Al B\n2,Bo\n")

    assert "Set `column_names`" in advised(read, data, name)[0]
    assert read(data, name, column_names=["id", "name"]) == RECORDS
    with pytest.raises(BadFileError, match="Give `column_names` one name for each"):
        read(data, name, column_names=["id", "name", "more"])


@pytest.mark.parametrize("name", SAVERS)
def test_a_repeated_name_is_numbered(read, name):
    data = SAVERS[name]("a,A,a_2,a\n1,2,3,4\n")

    assert read(data, name) == [{"a": "1", "A_3": "2", "a_2": "3", "a_4": "4"}]


@pytest.mark.parametrize(
    ("field", "source", "value"),
    [
        (r'"3\" long, in C:\temp"', {}, r'3" long, in C:\temp'),
        (r'"3\""', {}, '3"'),
        (r'"C:\temp\"', {}, "C:\\temp\\"),
        (r'"{""a"": ""\""""}"', {}, r'{"a": "\""}'),
        (r'"\"C:\\\""', {"backslash_escapes": True}, r'"C:\"'),
    ],
)
def test_a_backslash_escapes_where_quotes_do_not_pair_up_otherwise(read, field, source, value):
    assert read(f"a,b\n{field},1\n", **source) == [{"a": value, "b": "1"}]


def test_unclear_backslashes_name_the_setting(read):
    assert advised(read, 'a,b\n"\\"x\\\\y",1\n')[1] == {"backslash_escapes": True}


@pytest.mark.parametrize("mode", [FILES, lines(1)])
def test_each_file_has_its_own_encoding(sandbox, mode):
    encodings = {"a": "utf-8", "b": "utf-16", "old_c": "cp1252", "old_d": "utf-8-sig"}
    files = {f"{name}.csv": "id,name\n1,Zoë\n".encode(code) for name, code in encodings.items()}

    table = load(sandbox, files, mode, encoding={"old_*": "Windows-1252"})

    assert table["name"].to_pylist() == ["Zoë"] * 4


@pytest.mark.parametrize("mode", [FILES, lines(300)])
def test_totals_are_added_up_over_many_blocks(sandbox, monkeypatch, mode):
    for module in ("formats.text", "folders.local"):
        monkeypatch.setattr(f"seg_assets.sources.files.{module}.BLOCK_BYTES", 500)
    monkeypatch.setattr(csv_file, "_HEAD_BYTES", 500)
    data = "item,n\n" + "x,1.5\n" * 400

    assert "line 402: this may be a row of totals" in refusal(sandbox, f"{data},600\n", mode)
    assert len(load(sandbox, {"a.csv": f"{data}Total,600\n", "b.csv": f"{data},5\n"}, mode)) == 801


SALES = "area,item,n\nN,a,1\nN,b,2\n{},3\nS,a,10\nS,b,20\n{},30\n{}"


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    "labels",
    [
        ("Subtotal,", "Subtotal,", "Total,,33"),
        ("N Total,", "S Total,", "Grand Total,,33"),
        ("N Total,", "S Total,", ""),
        ("N,Total", "S,Total", "Total,,33"),
        ("N,", "S,", "Total,,33"),
        ("N,", "S,", ",,33"),
    ],
)
def test_subtotals_are_named_with_a_setting_that_leaves_them_out(read, labels, name):
    data = SAVERS[name](SALES.format(*labels))

    message, setting = advised(read, data, name)

    assert "line 4: the file has subtotals" in message
    assert [row["n"] for row in read(data, name, **setting)] == ["1", "2", "10", "20"]


def test_skip_rows_matches_whole_values_of_its_column(read):
    data = 'a,b\n"x,y","Ö, A Total"\nA Total,1\nx, Ö Total\ny,A Totals\n'

    assert [row["b"] for row in read(data, skip_rows={"B": "* Total"})] == ["1", "A Totals"]
    with pytest.raises(BadFileError, match="it has no column c"):
        read(data, skip_rows={"c": "x"})


@pytest.mark.parametrize("filler", [b"\n", b"1\n"])
def test_a_file_that_expands_absurdly_is_refused(tmp_path, monkeypatch, filler):
    monkeypatch.setattr(text, "_MOST_FILLER_BYTES", 2**22)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"n\n" + filler * 2**23)

    for name, data in ("a.gz", gzip.compress(filler * 2**22) * 50), ("a.zip", buffer.getvalue()):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(BadFileError, match="it unpacks to over 4 MB"):
            list(text.text_blocks(name, tmp_path / name, ReadOptions()))


def test_records_below_a_block_of_blank_lines_are_not_lost(read):
    with pytest.raises(BadFileError, match="it starts with over 1 MB of blank lines"):
        read("\n" * 2**22 + "a,b\n1,2\n")
