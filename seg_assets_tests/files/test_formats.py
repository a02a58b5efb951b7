"""Compressed files, JSON Lines, Parquet and Excel."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seg_assets_tests.files.saved import FILES, lines, load, refusal, types_of


def zipped(data, names=("a.csv", "__MACOSX/._a.csv")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}
NUMBERS = b"n\n" + b"".join(b"%d\n" % n for n in range(1000))


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_to_their_end(sandbox, suffix):
    pack = PACKERS[suffix]
    data = pack(NUMBERS) if suffix == "zip" else pack(NUMBERS[:99]) + pack(NUMBERS[99:])

    load(sandbox, {f"a.csv.{suffix}": data}, lines(400))

    assert sandbox.rows() == [(n,) for n in range(1000)]


@pytest.mark.parametrize("lost", [3, 300])
@pytest.mark.parametrize("suffix", PACKERS)
def test_a_truncated_file_publishes_nothing(sandbox, suffix, lost):
    files = {f"a.csv.{suffix}": PACKERS[suffix](NUMBERS)[:-lost], "b.csv": "n\n-1\n"}

    assert f"a.csv.{suffix}, line 1: it is cut short" in refusal(sandbox, files, FILES)
    assert sandbox.rows("n") == [(-1,)]


def test_an_archive_of_several_files_is_refused(sandbox):
    assert "it holds 2 files" in refusal(sandbox, {"a.zip": zipped(NUMBERS, ["a.csv", "b.csv"])})


@pytest.mark.parametrize("chunksize", [1, 10])
def test_json_lines(sandbox, chunksize):
    data = (
        '\ufeff{"id": 1, "n": 12345678901234567.89, "code": "12", "tags": [1.10, {"a": null}]}\r\n'
        '\n{"ID": 2, "n": "NA", "day": "2024-01-02", "ok": true, "code": ""}\n{}'
    )

    table = load(sandbox, {"a.jsonl": data}, lines(chunksize))

    assert table.sort_by("id").to_pydict() == {
        "id": [1, 2, None],
        "n": [Decimal("12345678901234567.89"), None, None],
        "code": ["12", "", None],
        "tags": ['[1.10,{"a":null}]', None, None],
        "day": [None, date(2024, 1, 2), None],
        "ok": [None, True, None],
    }


@pytest.mark.parametrize("bad", ['{"a": 2', "[2]", '"a"', '{"a": 1, "A": 2}', '{"a": "\\ud800"}'])
def test_a_bad_json_line_is_named(sandbox, bad):
    assert "a.jsonl, line 3: " in refusal(sandbox, {"a.jsonl": f'{{"a": 1}}\n\n{bad}\n'})


def test_json_is_not_taken_for_csv(sandbox):
    files = {"a.zip": zipped(b'{"a": 1, "b": 2}\n', ["a.txt"])}

    assert "Set `format: jsonl`" in refusal(sandbox, files)
    assert load(sandbox, files, format="jsonl").to_pylist() == [{"a": 1, "b": 2}]


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


NOON = datetime(2024, 1, 2, 12)
KEPT = [
    (pa.bool_(), True),
    (pa.int8(), -128),
    (pa.int16(), 1),
    (pa.int32(), 1),
    (pa.int64(), 2**63 - 1),
    (pa.uint8(), 255),
    (pa.uint16(), 2**16 - 1),
    (pa.uint32(), 2**32 - 1),
    (pa.uint64(), 2**64 - 1),
    (pa.float16(), 1.5),
    (pa.float32(), 1.5),
    (pa.float64(), 0.1),
    (pa.decimal32(5, 2), Decimal("1.25")),
    (pa.decimal128(38, 10), Decimal("1.25")),
    (pa.decimal256(20, 2), Decimal("1.25")),
    (pa.date32(), NOON.date()),
    (pa.date64(), NOON.date()),
    (pa.timestamp("s"), NOON),
    (pa.timestamp("ns"), NOON),
    (pa.timestamp("ms", "Asia/Tokyo"), NOON.replace(tzinfo=UTC)),
    (pa.string(), "007"),
    (pa.large_string(), "NA"),
    (pa.string_view(), "12"),
    (pa.dictionary(pa.int8(), pa.string()), "a"),
    (pa.binary(), b"\xff"),
    (pa.large_binary(), b"\xff"),
    (pa.binary(1), b"\xff"),
    (pa.binary_view(), b"\xff"),
    (pa.json_(), '{"a": 1}'),
    (pa.null(), None),
]
AS_TEXT = [
    (pa.decimal256(50, 2), Decimal("1" * 48 + ".25"), "1" * 48 + ".25"),
    (pa.timestamp("ns"), 1, "1970-01-01 00:00:00.000000001"),
    (pa.time32("ms"), time(1, 2), "01:02:00.000"),
    (pa.time64("ns"), 1, "00:00:00.000000001"),
    (pa.duration("ms"), 1500, "1500 ms"),
    (pa.uuid(), UUID(int=1).bytes, str(UUID(int=1))),
    (pa.list_(pa.int64()), [1, None], "[1,null]"),
    (pa.large_list(pa.decimal128(5, 2)), [Decimal("1.10")], "[1.10]"),
    (pa.list_(pa.binary(), 1), [b"\xff"], '["ff"]'),
    (pa.list_(pa.timestamp("ns")), [1], '["1970-01-01 00:00:00.000000001"]'),
    (pa.struct({"day": pa.date32()}), {"day": NOON}, '{"day":"2024-01-02"}'),
    (pa.map_(pa.string(), pa.int8()), {"a": 1}, '[["a",1]]'),
]


@pytest.mark.parametrize("mode", [FILES, lines(1)])
def test_parquet_keeps_the_values_of_every_type(sandbox, mode):
    cases = {f"c{at}": case for at, case in enumerate(KEPT + AS_TEXT)}
    columns = {name: pa.array([case[1], None], case[0]) for name, case in cases.items()}

    table = load(sandbox, {"a.parquet": parquet(**columns)}, mode).sort_by("c0")

    assert table.to_pydict() == {name: [case[-1], None] for name, case in cases.items()}
    assert [types_of(table)[f"c{at}"] for at in (1, 10, 13)] == [
        "tinyint",
        "real",
        "decimal(38,10)",
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        (pa.array([1]), pa.array([2.5]), "double"),
        (pa.array([1], pa.int8()), pa.array([2**40]), "bigint"),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("22.125")]), "decimal(18,3)"),
        (pa.array([1]), pa.array([Decimal("2.5")]), "decimal(18,1)"),
        (pa.nulls(1), pa.array([NOON]), "timestamp"),
    ],
)
def test_parquet_files_of_different_types_join(sandbox, one, other, kind, order):
    first, second = (one, other)[::order]

    table = load(sandbox, {"a.parquet": parquet(v=first), "b.parquet": parquet(v=second)}, FILES)

    assert types_of(table) == {"v": kind}
    assert set(table["v"].to_pylist()) == {one[0].as_py(), other[0].as_py()}


@pytest.mark.parametrize(
    "array",
    [pa.array([2**62], pa.timestamp("ms")), pa.array([[2**62]], pa.list_(pa.timestamp("us")))],
)
def test_a_time_beyond_any_calendar_is_refused(sandbox, array):
    assert "a.parquet: v holds a time beyond" in refusal(sandbox, {"a.parquet": parquet(v=array)})


def test_null_values_apply_to_text_in_parquet(sandbox):
    table = load(sandbox, {"a.parquet": parquet(v=["a", "?"])}, null_values=["?"])

    assert table["v"].to_pylist() == ["a", None]


def test_an_empty_parquet_file_gives_its_columns(sandbox):
    table = load(sandbox, {"a.parquet": parquet(v=pa.array([], pa.int32()))})

    assert (table.num_rows, types_of(table)) == (0, {"v": "integer"})


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_file_of_another_format_is_refused(sandbox, name):
    assert f"{name}: it is not a " in refusal(sandbox, {name: NUMBERS})


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return {"a.xlsx": buffer.getvalue()}


def test_excel_cells(sandbox):
    rows = [
        ["id", "day", "at", "n", "code", "ok", "time", "span", "ratio"],
        [1, NOON.date(), NOON, 1.234, "007", True, time(1, 2), timedelta(hours=26), 0.5],
        [2, None, datetime(2024, 1, 3), "#N/A", 12, False, None, None, "#DIV/0!"],
    ]

    assert load(sandbox, workbook(data=rows)).to_pydict() == {
        "id": [1, 2],
        "day": [NOON.date(), None],
        "at": [NOON, datetime(2024, 1, 3)],
        "n": [Decimal("1.234"), None],
        "code": ["007", "12"],
        "ok": [True, False],
        "time": ["01:02:00", None],
        "span": ["26:00:00", None],
        "ratio": ["0.5", "#DIV/0!"],
    }


def test_excel_titles_margins_and_totals(sandbox):
    rows = [["Sales"], [], [None, "item", "n"], [None, "a", 0.1], [], [None, "b", 0.2]]

    load(sandbox, workbook(empty=[], data=[*rows, [None, "Total", 0.1 + 0.2]]))

    assert sandbox.rows() == [("a", Decimal("0.1")), ("b", Decimal("0.2"))]


def test_a_note_under_a_sheet_is_no_record(sandbox):
    files = workbook(data=[["id", "n"], [1, 2], [], ["Source: ledger"]])

    assert "line 4: 'Source: ledger' may be a closing note" in refusal(sandbox, files)
    assert load(sandbox, files, footer_rows=1).to_pylist() == [{"id": 1, "n": 2}]


@pytest.mark.parametrize("source", [{}, {"decimal": ","}])
def test_excel_numbers_keep_their_value_beside_text_with_decimal_commas(sandbox, source):
    load(sandbox, workbook(data=[["a", "b"], [1.234, "1.234,5"]]), **source)

    assert sandbox.rows() == [(Decimal("1.234"), Decimal("1234.5"))]


@pytest.mark.parametrize("sheet", ["May", 2])
def test_one_of_several_sheets_has_to_be_named(sandbox, sheet):
    files = workbook(April=[["n"], [4]], May=[["n"], [5]])

    assert "it has the sheets April, May. Set `sheet`" in refusal(sandbox, files)
    assert "it has no sheet Mai" in refusal(sandbox, files, sheet="Mai")
    assert "Lower `header_offset`" in refusal(sandbox, files, sheet=sheet, header_offset=2)
    assert load(sandbox, files, sheet=sheet)["n"].to_pylist() == [5]
