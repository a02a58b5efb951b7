"""Parquet files as Spark and pandas write them, partition folders, and tables' folders."""

import io
from datetime import date, datetime
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from seg_assets.core.errors import ConfigError
from seg_assets.sources.files.formats import parquet as parquet_format
from seg_assets.sources.files.location import locate
from seg_assets.sources.files.options import BadFileError
from seg_assets.sources.files.settings import FileSource
from seg_assets_tests.files.inbox import read
from seg_assets_tests.files.saved import FILES, chunks_of, lines, load, refusal, types_of

END_OF_TIME = datetime(9999, 12, 31, 23, 59, 59, 999_999)


def parquet(table, **options):
    pq.write_table(pa.table(table), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def int96(**columns):
    return parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False)


def values_in(folder, data):
    (folder / "a.parquet").write_bytes(data)
    return pa.concat_tables(chunk.table for chunk in chunks_of(folder / "a.parquet")).to_pydict()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_int96_times_keep_their_instants(tmp_path):
    times = [END_OF_TIME, None, datetime(1, 1, 1), datetime(2024, 3, 14)]

    with patch.object(parquet_format, "_CHUNK_ROWS", 3):
        found = values_in(tmp_path, int96(n=range(4), at=times, nested=[[END_OF_TIME]] * 4))

    assert (found["at"], found["nested"][3]) == (times, '["9999-12-31 23:59:59.999999"]')


def test_int96_times_keep_their_nanoseconds(tmp_path):
    near = int96(at=pa.array([1], pa.timestamp("ns")))
    plain = {"use_dictionary": False, "compression": "none"}
    far = parquet({"at": [END_OF_TIME]}, use_deprecated_int96_timestamps=True, **plain)
    far = far.replace(*((86_400 * 10**9 - n).to_bytes(8, "little") for n in (1000, 993)))

    assert values_in(tmp_path, near) == {"at": ["1970-01-01 00:00:00.000000001"]}
    assert values_in(tmp_path, far) == {"at": ["9999-12-31 23:59:59.999999007"]}


def test_int96_times_join_a_column_that_is_published_as_text(sandbox):
    load(sandbox, {"a.parquet": parquet({"at": ["1816-03-30"]})}, FILES)

    table = load(sandbox, {"b.parquet": int96(at=[END_OF_TIME])}, FILES)

    assert sorted(table["at"].to_pylist()) == ["1816-03-30", "9999-12-31 23:59:59.999999"]


def test_rows_are_counted_in_the_row_groups(tmp_path):
    data = parquet({"n": range(6)})
    data = data.replace(b"\x16\x0c\x19\x1c", b"\x16\x00\x19\x1c", 1)  # the count, then the groups

    assert pq.read_metadata(io.BytesIO(data)).num_rows == 0
    assert values_in(tmp_path, data) == {"n": list(range(6))}


def test_a_named_range_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"v": list("abc")}, pd.RangeIndex(30, 0, -10, name="id"))

    with patch.object(parquet_format, "_CHUNK_ROWS", 2):
        assert values_in(tmp_path, frame.to_parquet()) == {"v": list("abc"), "id": [30, 20, 10]}
    assert list(values_in(tmp_path, frame.rename_axis(None).to_parquet())) == ["v"]
    assert list(values_in(tmp_path, frame.rename_axis("V").to_parquet())) == ["v"]
    assert list(values_in(tmp_path, parquet(pa.Table.from_pandas(frame)[1:]))) == ["v"]


def test_an_index_is_added_to_a_published_table(sandbox):
    frame = pd.DataFrame({"v": ["a"]}, pd.RangeIndex(7, 8, name="id"))
    with patch.object(parquet_format, "_range_indexes", lambda _: {}):
        load(sandbox, {"a.parquet": frame.to_parquet()}, FILES)

    load(sandbox, {"b.parquet": frame.assign(v="b").to_parquet()}, FILES)
    assert sandbox.rows("v", "id") == [("a", None), ("b", 7)]
    sandbox.run(full=True)
    assert sandbox.rows("v", "id") == [("a", 7), ("b", 7)]


@pytest.mark.parametrize(
    ("values", "kind"),
    [(pd.period_range("2024-01", periods=1), "period"), (pd.interval_range(0, 1), "interval")],
)
def test_pandas_own_types_are_refused_registered_or_not(tmp_path, values, kind):
    data, name = pd.DataFrame({"odd": values}).to_parquet(), f"pandas.{kind}"
    registered = pq.read_schema(io.BytesIO(data)).field("odd").type

    with pytest.raises(BadFileError, match=f"column odd has the type {name}"):
        values_in(tmp_path, data)
    pa.unregister_extension_type(name)
    try:
        with pytest.raises(BadFileError, match=f"column odd has the type {name}"):
            values_in(tmp_path, data)
    finally:
        pa.register_extension_type(registered)


@pytest.mark.parametrize("mode", [FILES, lines(1)])
def test_partition_folders_are_columns_in_every_format(sandbox, mode):
    files = {
        "city=S%C3%A3o%2FP/month=01/on=2024-01-02/zip=007/a.parquet": parquet({"n": [1]}),
        "city=NA/month=10/on=__HIVE_DEFAULT_PARTITION__/zip=12/a.csv": b"n\n2\n",
        "city=NA/month=11/on=2024-01-03/zip=1.10/a.csv": b"n\n3\n",
        "city=lost/other/a=b.jsonl": b'{"n": 4, "City": "own"}\n',
        "city=01-02-2024/a.jsonl": b'{"n": 5, "city": null}\n',
    }
    put(sandbox.folder / "in", files)

    table = load(sandbox, {}, mode).sort_by("n")

    assert {name.lower(): values for name, values in table.to_pydict().items()} == {
        "n": [1, 2, 3, 4, 5],
        "city": ["São/P", "NA", "NA", "own", "01-02-2024"],
        "month": [1, 10, 11, None, None],
        "on": [date(2024, 1, 2), None, date(2024, 1, 3), None, None],
        "zip": ["007", "12", "1.10", None, None],
    }


def test_a_table_published_without_its_folders_columns_gains_them(sandbox):
    put(sandbox.folder / "in", {"year=2024/a.csv": b"n\n1\n", "b.csv": b"n\n2\n"})
    with (
        patch("seg_assets.sources.files.partition_folders.partition_values", lambda _: {}),
        patch("seg_assets.pipeline.file_listing.partition_values", lambda _: {}),
    ):
        assert types_of(load(sandbox, {}, FILES)) == {"n": "bigint"}

    assert len(read(sandbox.run())) == 1
    assert sandbox.rows("n", "year") == [(1, 2024), (2, None)]
    put(sandbox.folder / "in", {"year=2024/c.csv": b"other\n3\n"})
    assert "none of the table's columns" in refusal(sandbox, {}, FILES)


def listed(home, path, values=()):
    files, _ = locate(FileSource(path=path), None, home, "", None, {}).list(values)
    return [file.name for file in files]


@pytest.mark.parametrize("path", ["in/", "in/t/", "in/t/data/k=1/*.parquet", "in/*/*/*/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/_last_checkpoint", "a Delta Lake"),
        ("metadata/00001-9f.metadata.json", "an Iceberg"),
        (".hoodie/hoodie.properties", "a Hudi"),
    ],
)
def test_a_tables_folder_is_refused(tmp_path, path, marker, kind):
    put(tmp_path / "in", {"t/data/k=1/a.parquet": b"", "b.parquet": b""})
    assert listed(tmp_path, path)

    put(tmp_path / "in/t", {marker: b""})

    with pytest.raises(ConfigError, match=f"/in/t is {kind} table"):
        listed(tmp_path, path)
    assert listed(tmp_path, "in/", ["b.*"]) == ["b.parquet"]


def test_overwritten_rows_of_a_delta_table_are_not_loaded(sandbox):
    for n in (1, 2):
        write_deltalake(sandbox.folder / "in", pa.table({"n": [n]}), mode="overwrite")

    assert "is a Delta Lake table" in refusal(sandbox, {}, FILES)
