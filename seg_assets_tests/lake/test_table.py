"""Commits are atomic, and other Delta readers get the right rows from them."""

import math
import operator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from seg_assets.core.errors import LoadError, StartOverError
from seg_assets.core.plan import Segment
from seg_assets.core.slices import KeyRange, ValueSet, Whole
from seg_assets.lake import codec
from seg_assets.lake.manifests import MANIFESTS
from seg_assets.lake.records import DataFile, Manifest, SegmentRecord
from seg_assets.lake.store import LocalStore
from seg_assets.lake.table import LakeTable
from seg_assets.lake.writer import SegmentSink, columns_of
from seg_assets_tests.database.scenes import before

NOW = datetime(2024, 1, 1, tzinfo=UTC)
TIMES = [
    datetime(1, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59, 999_001),
    datetime(2024, 1, 1, 0, 0, 0, 1),
    datetime(2024, 1, 1, 0, 0, 0, 999),
    datetime.max,
]
VALUES = {
    "int": (pa.int64(), [-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
    "small": (pa.int16(), [-1, 0, 7]),
    "money": (pa.decimal128(9, 2), [Decimal("-0.01"), Decimal("0.00"), Decimal("1234567.89")]),
    "tiny": (pa.decimal128(18, 12), [Decimal("1e-12"), Decimal("0.29"), Decimal("4.35")]),
    "wide": (pa.decimal128(38, 2), [Decimal(f"{n}.01") for n in (-(10**30), 5, 10**17 + 1)]),
    "float": (pa.float64(), [-math.inf, 0.1, 2.0, math.inf]),
    "finite": (pa.float64(), [-1e300, 0.0, 0.1, 1 / 3]),
    "single": (pa.float32(), [-0.5, 0.25, 2.0**100]),
    "flag": (pa.bool_(), [False, True]),
    "day": (pa.date32(), [date.min, date(2024, 1, 1), date.max]),
    "time": (pa.timestamp("us"), TIMES),
    "instant": (pa.timestamp("us", "UTC"), [t.replace(tzinfo=UTC) for t in TIMES]),
    "a text.x": (pa.string(), ["", 'a"\\', "x" * 70 + "a", "x" * 70 + "b", "y" * 5000, "😀"]),
    "bytes": (pa.binary(), [b"", b"\xff"]),
}


def manifest_of(table, *pieces):
    records = []
    for number, rows in enumerate(pieces):
        writer = SegmentSink(table.store, rows.schema)
        writer.write(rows)
        records.append(SegmentRecord(Segment(str(number), Whole()), writer.close(), NOW))
    return Manifest(columns_of(pieces[0].schema), tuple(records), NOW, "test")


def publish(table, **columns):
    table.publish(manifest_of(table, pa.table(columns)), table.published())


@pytest.fixture
def table(tmp_path):
    return LakeTable(str(tmp_path), "t")


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("name", VALUES)
def test_filters_skip_no_file_that_matches(table, name, checkpoint):
    kind, values = VALUES[name]
    files = [[value] for value in values] + [[None], [None, values[0], values[-1]]]
    table.publish(manifest_of(table, *(pa.table({name: pa.array(f, kind)}) for f in files)), None)
    if checkpoint:
        DeltaTable(table.uri).create_checkpoint()
    held = [value for file in files for value in file if value is not None]
    dataset, frame = DeltaTable(table.uri).to_pyarrow_dataset(), pl.scan_delta(table.uri)

    assert dataset.to_table(filter=ds.field(name).is_null()).num_rows == 2
    assert len(frame.filter(pl.col(name).is_null()).collect()) == 2
    for value in values:
        scalar = pa.scalar(value, kind)
        literal = pl.lit(value, frame.collect_schema()[name])
        for compare in (operator.eq, operator.ne, operator.lt, operator.ge):
            expected = sum(compare(other, value) for other in held)
            by_arrow = dataset.to_table(filter=compare(ds.field(name), scalar)).num_rows
            by_polars = len(frame.filter(compare(pl.col(name), literal)).collect())
            assert (by_arrow, by_polars) == (expected, expected), (compare, value)


def test_statistics_let_readers_skip_files(table):
    pieces = [pa.table({"n": [n, n + 1], "x": [math.nan, 1.0]}) for n in (0, 10, 20)]
    table.publish(manifest_of(table, *pieces), None)
    delta = DeltaTable(table.uri)

    assert len(list(delta.to_pyarrow_dataset().get_fragments(ds.field("n") == 11))) == 1
    found = QueryBuilder().register("t", delta).execute("select n from t where n > 10 and x = 1")
    assert sorted(pa.table(found.read_all())["n"].to_pylist()) == [11, 21]
    assert len(pl.scan_delta(table.uri).filter(pl.col("x") > 5).collect()) == 3
    assert len(duckdb.read_parquet(delta.file_uris()).filter("x > 5")) == 3


def test_floats_are_profiled_across_row_groups(table, monkeypatch):
    monkeypatch.setattr("seg_assets.lake.writer._ROW_GROUP_BYTES", 1)
    schema = pa.schema({"x": pa.float32(), "n": pa.int64()})
    writer = SegmentSink(table.store, schema)
    for values in ([None, math.nan], [9.5, 0.1], [10.0, None]):
        writer.write(pa.table([values, [1, 2]], schema=schema))

    assert writer.close().profile == {"x": (2, "0.1", "nan"), "n": (0, "1", "2")}


@pytest.mark.parametrize("late", [{"n": [3]}, {"other": ["x"]}, {"at": [datetime(2024, 1, 1)]}])
@pytest.mark.parametrize("commits", [0, 1])
def test_a_writer_that_was_overtaken_is_refused(table, late, commits):
    for _ in range(commits):
        publish(table, n=[1])
    seen = table.published()
    publish(table, n=[2])

    with pytest.raises(StartOverError, match="another run"):
        table.publish(manifest_of(table, pa.table(late)), seen)

    assert pl.read_delta(table.uri).to_dicts() == [{"n": 2}]


def test_the_first_timestamp_column_may_come_later(table):
    publish(table, n=[1])
    publish(table, at=[datetime(2024, 1, 1)])

    assert pl.read_delta(table.uri).rows() == [(datetime(2024, 1, 1),)]


def test_the_manifest_is_found_after_the_log_is_cleaned(table, tmp_path):
    for n in range(3):
        publish(table, n=[n] * (n + 1))
    DeltaTable(table.uri).create_checkpoint()
    for version in range(2):
        (tmp_path / f"t/_delta_log/{version:020}.json").unlink()

    assert table.published().manifest.rows == 3


def test_only_the_oldest_manifests_are_archived_though_the_clock_goes_back(table, monkeypatch):
    for n in range(30):
        monkeypatch.setattr(
            "seg_assets.lake.table.time.time_ns", lambda n=n: 2 * 10**18 - n * 10**9
        )
        publish(table, n=[n])

    kept = sorted(table.store.list(MANIFESTS))
    assert (len(kept), kept[-1]) == (10, table.published().manifest_path)


def test_a_reader_whose_manifest_was_archived_takes_the_new_one(table, monkeypatch):
    def many_commits():
        for n in range(29):
            publish(table, n=[n, n])

    publish(table, n=[1])
    before(monkeypatch, many_commits, LocalStore, "read")

    assert table.published().manifest.rows == 2


def test_a_manifest_that_was_rewritten_while_it_was_read_is_read_again(table, monkeypatch):
    publish(table, n=[1])
    read, ends = LocalStore.read, [-1]
    monkeypatch.setattr(
        LocalStore, "read", lambda *args: read(*args)[: ends.pop() if ends else None]
    )

    assert table.published().manifest.rows == 1


def test_a_writer_with_no_change_is_refused_if_it_was_overtaken(table):
    publish(table, n=[1])
    seen = table.published()
    publish(table, n=[2])

    with pytest.raises(StartOverError, match="another run"):
        table.publish(seen.manifest, seen)


@pytest.mark.parametrize("guess", [None, 0, 1, 2, 7])
def test_the_last_commit_does_not_depend_on_the_guess(table, guess):
    assert table.last_commit(guess) is None
    for n in range(3):
        publish(table, n=[n])

    assert table.last_commit(guess) == table.last_commit()
    assert table.last_commit(guess)[0] == 2


def test_a_table_of_another_tool_is_left_alone(table):
    write_deltalake(table.uri, pa.table({"n": [1]}))

    with pytest.raises(LoadError, match="did not write"):
        table.published()


def test_keys_keep_their_types_in_a_manifest():
    values = (None, True, 2**70, 0.1, "1", b"\0", Decimal("1.10"), date.min, NOW, datetime.max)
    slices = [ValueSet(values), KeyRange((1, "a"), None, closed=True)]
    records = tuple(SegmentRecord(Segment("k", piece), DataFile(()), NOW) for piece in slices)
    manifest = Manifest((), records, NOW, "test")

    assert repr(codec.load_manifest(codec.dump_manifest(manifest))) == repr(manifest)


def test_floats_booleans_and_wide_decimals_have_bounds(table):
    wide = pa.array([Decimal("12345678901234567.89")] * 2, pa.decimal128(38, 2))
    publish(table, x=[0.1, None], flag=[True, False], wide=wide)

    [file] = pa.table(DeltaTable(table.uri).get_add_actions(flatten=True)).to_pylist()

    assert (file["min.x"], file["max.x"]) == (0.1, 0.1)
    assert file["min.wide"] <= wide[0].as_py() <= file["max.wide"]
    [log] = Path(table.uri).glob("_delta_log/*.json")
    assert r"\"flag\":true" in log.read_text()
