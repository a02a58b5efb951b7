"""Values with two readings: what settles them, across files and runs, and what is refused."""

import io
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest

from seg_assets.loaders.files.columns import decide_types
from seg_assets.loaders.files.evidence import examine
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.options import ReadOptions
from seg_assets.sql.types import type_name
from seg_assets_tests.files.saved import FILES, examined, lines, load, refusal, save, types_of

ONE_EACH = {"type": "files", "chunksize": 1}
COMMAS, DOUBTFUL = "id\tv\n1\t1.234,5\n2\t12\n", "id\tv\n3\t1.000\n4\t2.500\n"
THOUSANDS = [(12,), (1000,), (Decimal("1234.5"),), (2500,)]


def column(*values):
    return "id,v\n" + "".join(f'{at},"{value}"\n' for at, value in enumerate(values))


def chunks(values):
    table = pa.table({"v": values})
    return [Chunk(table[at : at + 1], range(at, at + 1), Spelling()) for at in range(len(values))]


def keyed(sandbox, files, **types):
    save(sandbox, files)
    table = {"source": {"path": "in/", "settle_seconds": 0}, "segmentation": ONE_EACH}
    return sandbox.write(tables={"t": {**table, "primary_key": "v", "types": types}})


@pytest.mark.parametrize("mode", [FILES, ONE_EACH, lines(1)])
@pytest.mark.parametrize("order", [1, -1])
def test_another_file_settles_the_decimal_mark(sandbox, mode, order):
    load(sandbox, dict(zip(["a.txt", "b.txt"], [COMMAS, DOUBTFUL][::order], strict=True)), mode)

    assert sandbox.rows("v") == THOUSANDS


def test_a_file_that_fits_the_types_settles_a_doubt_too(sandbox):
    files = {"a.csv": column("1.234"), "b.csv": column("1.5"), "c.csv": column("2,000")}

    load(sandbox, files, ONE_EACH)

    assert sandbox.rows("v") == [(Decimal("1.234"),), (1.5,), (2000,)]


def test_segments_that_were_read_apart_agree_on_the_decimal_mark(sandbox):
    save(sandbox, {"a.txt": DOUBTFUL, "b.txt": COMMAS.replace(",5", ",500")}, ONE_EACH)
    for key in sandbox.plan().keys:
        sandbox.run(picked={"t": (key,)}, stage_only=frozenset("t"))

    sandbox.run()

    assert sandbox.rows("v") == THOUSANDS


def test_the_notation_outlives_the_file_that_showed_it(sandbox):
    load(sandbox, {"a.txt": "v\tday\n0,125\t14/03/2024\n"}, FILES)
    (sandbox.folder / "in" / "a.txt").unlink()

    load(sandbox, {"b.txt": "v\tday\n1.000\t01/02/2024\n"}, FILES)

    assert sandbox.rows("v", "day") == [(0.125, date(2024, 3, 14)), (1000, date(2024, 2, 1))]


def test_a_table_with_both_notations_settles_nothing(sandbox):
    files = {"a.txt": COMMAS, "b.txt": "id\tv\n5\t1.5\n", "c.txt": DOUBTFUL}

    assert "c.txt, line 2: v holds '1.000'" in refusal(sandbox, files, FILES)


def test_a_later_file_that_contradicts_an_assumed_point_is_refused(sandbox):
    load(sandbox, {"a.txt": DOUBTFUL}, FILES)

    error = refusal(sandbox, {"b.txt": COMMAS}, FILES)

    assert "b.txt: it has decimal commas, but numbers such as 1.234 in a.txt" in error
    load(sandbox, {}, FILES, decimal=",")
    assert sandbox.rows("v") == THOUSANDS


def test_dotted_dates_cast_doubt_on_a_point_unless_the_column_is_published(sandbox):
    dotted = {"b.txt": "day\tv\n14.03.2024\t1.000\n02.04.2024\t12\n"}
    assert "b.txt, line 2: v holds '1.000'" in refusal(sandbox, dotted, FILES)
    (sandbox.folder / "in" / "b.txt").unlink()
    load(sandbox, {"a.txt": DOUBTFUL}, FILES)

    load(sandbox, dotted, FILES)

    assert sandbox.rows("v") == [(1,), (1,), (2.5,), (12,)]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["12E3", "4510", "7e2"], "text", None),
        (["12E3", "0.5"], "decimal(18,1)", [12000, 0.5]),
        (["1e+05", "2"], "bigint", [100000, 2]),
        (["+12.50", "3"], "decimal(18,2)", [12.5, 3]),
        (["+1.234,5"], "decimal(18,1)", [1234.5]),
        (["+5", "-3"], "bigint", [5, -3]),
        (["+49", "+33"], "text", None),
        (["+33612345678", "-1"], "text", None),
        (["+33 612 345 678", "-1"], "text", None),
        (["+1.4155552671"], "text", None),
        (["0.30000000000000004", "2", "1.5e-07"], "double", [0.1 + 0.2, 2, 1.5e-7]),
        (["0.10000000000000001"], "double", [0.1]),
        (["1.000000000000000056e-01", "1.500000000000000000e+00"], "double", [0.1, 1.5]),
        (["0.12345678", "12.50000000"], "decimal(18,8)", [Decimal("0.12345678"), 12.5]),
        (["0.123456789012345678"], "decimal(18,18)", [Decimal("0.123456789012345678")]),
    ],
)
def test_codes_signs_and_floats(values, kind, expected):
    [(found, typed)] = examined(chunks(values), ReadOptions())

    assert (type_name(found), typed) == (kind, expected or values)


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        ("12E3", "0.5", "decimal(18,1)"),
        ("1", "12E3", "text"),
        ("0.1234567", "1.0000000", "decimal(18,7)"),
    ],
)
def test_the_first_rows_do_not_decide_on_codes_or_floats(sandbox, first, later, kind):
    assert types_of(load(sandbox, column(first, later), lines(1), decimal="."))["v"] == kind


def test_text_cells_that_are_equal_as_numbers_stay_text(sandbox):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [("sku", "section", "price"), ("12E3", "1.1", "2.50"), ("4510", "1.10", "3.75")]:
        book.active.append(row)
    book.save(saved)

    load(sandbox, {"a.xlsx": saved.getvalue()})

    assert sandbox.rows() == [("12E3", "1.1", 2.5), ("4510", "1.10", 3.75)]


def test_a_declared_number_may_have_a_currency_sign(sandbox):
    values = ["$1,234.50", "-$7.25", "($2.50)", "$ 3", "4.00\u00a0$"]

    table = load(sandbox, column(*values), types={"v": "decimal(9,2)"})

    assert table["v"].to_pylist() == [1234.5, -7.25, -2.5, 3, 4]


def test_measurements_can_be_multiplied(sandbox):
    a, b = 10.357019999999999, 1234.5678901234567
    save(sandbox, f"a,b\n{a},{b}\n")
    source = {"path": "in/", "settle_seconds": 0}
    sandbox.write(
        tables={"t": {"source": source}}, transforms={"p": {"sql": "select a * b from t"}}
    )

    sandbox.run()
    sandbox.run("p")

    assert (sandbox.rows("a", "b"), sandbox.rows(name="p")) == ([(a, b)], [(a * b,)])


@pytest.mark.parametrize("mode", [FILES, lines(10)])
@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("bigint", "12E3", 12000),
        ("text", "+12.50", "+12.50"),
        ("decimal(18,15)", "10.357019999999999", Decimal("10.357019999999999")),
    ],
)
def test_a_published_column_keeps_its_type(sandbox, mode, kind, value, expected):
    load(sandbox, column(value), mode, types={"v": kind})

    load(sandbox, {}, mode)
    table = load(sandbox, {"b.csv": column(value)}, mode)

    assert (types_of(table)["v"], table["v"].to_pylist()) == (kind, [expected] * 2)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1.1", "1.10"], "text"),
        (["1.0", "1"], "text"),
        (["+1", "1", "-1"], "text"),
        (["0", "-0"], "text"),
        (["1 000", "1000"], "text"),
        (["TRUE", "true"], "text"),
        (["2024-03-14", "14/03/2024"], "text"),
        (["14/03/2024", "14/3/2024"], "text"),
        (["14 Mar 2024", "14 MAR 2024"], "text"),
        (["2024-03-14", "2024-03-14 00:00:00"], "text"),
        (["2024-03-14 01:02:03.5", "2024-03-14 01:02:03.50"], "text"),
        (["0", "-7", "120"], "bigint"),
        (["1", "1.5", "-1.25"], "decimal(18,2)"),
        (["1,10", "12,25"], "decimal(18,2)"),
        (["TRUE", "FALSE"], "boolean"),
        (["14/03/2024", "01/12/2024"], "date"),
        (["3/14/2024", "12/1/2024", "10/20/2024"], "date"),
        (["14 Mar 2024", "2 May 2024"], "date"),
        (["2024-03-14", "2024-03-14 01:02:03", "2024-03-14 01:02:03.25"], "timestamp"),
    ],
)
def test_a_key_is_typed_only_if_it_is_written_in_one_style(values, kind):
    evidence = examine(chunks(values), ReadOptions(), {"v"})

    assert (
        type_name(decide_types({"a.csv": (evidence, True)}, [], {}, {}).columns["v"].type) == kind
    )


@pytest.mark.parametrize("apart", [False, True])
def test_keys_of_two_files_stay_apart(sandbox, apart):
    keyed(sandbox, {"a.csv": column("1.1", "1.25"), "b.csv": column("1.10")})
    for key in sandbox.plan().keys if apart else ():
        sandbox.run(picked={"t": (key,)}, stage_only=frozenset("t"))

    sandbox.run()

    assert sandbox.rows("v") == [("1.1",), ("1.10",), ("1.25",)]


@pytest.mark.parametrize(
    ("kind", "expected"), [("text", [("1.1",), ("1.10",)]), ("decimal(18,2)", [(Decimal("1.1"),)])]
)
def test_a_later_run_cannot_write_a_key_in_another_style(sandbox, kind, expected):
    keyed(sandbox, {"a.csv": column("1.1")}).run()

    error = keyed(sandbox, {"b.csv": column("1.10")}).attempt().error

    assert "b.csv: the key v is decimal(18,1) in the table" in error
    keyed(sandbox, {}, v=kind).run()
    assert sandbox.rows("v") == expected
