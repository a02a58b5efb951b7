import signal
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from seg_assets.commands.export import export
from seg_assets.commands.query import query_as_text, read_table
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets_tests.projects import Sandbox

BY_ID = {"type": "range", "column": "id", "partitions": 2}


def query(sandbox, sql):
    with query_as_text(sandbox.project, sql) as result:
        return [row for batch in result.batches for row in batch]


@pytest.fixture
def source(sqlite, sandbox):
    sqlite.execute("create table t (id integer, name text)")
    sqlite.insert("t", [(1, "a"), (2, ""), (3, None)])
    sandbox.define(sqlite, BY_ID)
    return sqlite


@pytest.fixture
def loaded(source, sandbox):
    sandbox.run()
    return sandbox


def test_a_table_and_its_parquet_export_are_what_a_delta_reader_sees(postgres, sandbox):
    postgres.execute(
        "create table t (id int, n numeric(38,10), at timestamptz, raw bytea, r real, s text)"
    )
    row = (1, Decimal(f"{'9' * 28}.0000000001"), datetime(2024, 1, 1, tzinfo=UTC), b"\0", 0.5, "")
    postgres.insert("t", [row, (2, *[None] * 5)])
    sandbox.define(postgres, BY_ID, top={"timezone": "Asia/Tokyo"}).run()

    table = read_table(sandbox.project, "t").sort_by("id")
    [file] = export(sandbox.project, "t", sandbox.folder / "t.parquet").files

    assert tuple(table.to_pylist()[0].values()) == row
    assert table.equals(sandbox.table().sort_by("id"))
    assert pq.read_table(file).sort_by("id").to_pylist() == table.to_pylist()


def test_an_empty_table_has_its_columns(source, sandbox):
    source.execute("delete from t")
    sandbox.run()

    [one] = export(sandbox.project, "t", sandbox.folder / "t.csv").files
    [part] = export(sandbox.project, "t", sandbox.folder / "out", "parquet").files

    assert read_table(sandbox.project, "t").column_names == ["id", "name"]
    assert one.read_text() == "id,name\n"
    assert pq.read_schema(part).names == ["id", "name"]


def test_only_the_published_version_is_read(source, loaded):
    source.execute("update t set name = 'published' where id = 1")
    loaded.run()
    source.execute("update t set name = 'waiting' where id = 1")
    loaded.run(stage_only=frozenset({"t"}))

    assert query(loaded, "select name from T order by id") == [("published",), ("",), (None,)]


def test_a_folder_name_is_no_pattern_and_no_sql(source, tmp_path):
    sandbox = Sandbox(tmp_path / "it's [a] *folder=1").define(source)
    sandbox.run()

    assert export(sandbox.project, "t", sandbox.folder / "t.csv").rows == 3
    assert read_table(sandbox.project, "t").shape == (3, 2)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("show tables", [("t",)]),
        ("select column_name from (describe t)", [("id",), ("name",)]),
        ("pivot (select id from t) on id using count(*);", [("1", "1", "1")]),
        ("select 'infinity'::date", [("infinity",)]),
    ],
)
def test_duckdbs_own_kinds_of_query_work(loaded, sql, rows):
    assert query(loaded, sql) == rows


@pytest.mark.parametrize(
    "sql", ["", "delete from t", "select 1; select 2", "create table u as pivot t on id"]
)
def test_anything_but_one_query_is_refused(loaded, sql):
    with pytest.raises(ConfigError, match="only a query can run here"):
        query(loaded, sql)


def test_a_signals_handler_stops_a_query_that_is_computing(source, sandbox):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            query(sandbox, "select sum(hash(range)) from range(1_000_000_000_000_000)")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_an_unknown_table_is_told_from_an_unpublished_one(source, sandbox):
    with pytest.raises(ConfigError, match=r"there is no table tt\. Did you mean t\?"):
        query(sandbox, "from tt")
    with pytest.raises(LoadError, match="t is not published yet"):
        query(sandbox, "from T")


def test_a_lost_file_is_an_error_and_an_earlier_export_stays(loaded, tmp_path_factory):
    target = tmp_path_factory.mktemp("exports") / "t.csv"
    target.write_text("earlier")
    next(loaded.folder.rglob("*.parquet")).unlink()

    with pytest.raises(LoadError, match=r"\.parquet"):
        export(loaded.project, "t", target)
    assert [file.read_text() for file in target.parent.iterdir()] == ["earlier"]


def test_an_export_replaces_an_earlier_one_whole(loaded):
    folder = loaded.folder / "out"
    first = export(loaded.project, "t", folder)

    second = export(loaded.project, "t", folder, "parquet")

    assert (first.replaced, second.replaced) == (False, True)
    assert [file.name for file in folder.iterdir()] == ["t.part-0.parquet"]


@pytest.mark.parametrize(
    ("path", "format", "message"),
    [
        (".", None, "needs a folder of its own"),
        ("lake/t/t.csv", None, "a table's own folder"),
        ("segments.yaml", None, "is not a folder"),
        ("segments.yaml/t.csv", None, "is a file"),
        ("t.csv", "parquet", "no name for a parquet file"),
        ("t.csv.gz", None, "cannot write a .gz file"),
    ],
)
def test_an_export_to_the_wrong_place_changes_nothing(loaded, path, format, message):
    before = set(loaded.folder.rglob("*"))

    with pytest.raises(ConfigError, match=message):
        export(loaded.project, "t", loaded.folder / path, format)
    assert set(loaded.folder.rglob("*")) == before
