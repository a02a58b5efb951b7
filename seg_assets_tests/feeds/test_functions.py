import signal
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from seg_assets.core.errors import ConfigError

TODAY = datetime.now(UTC).date()
ROWS = [(n, "ab'"[n % 3], TODAY - timedelta(days=n % 4)) for n in range(20)]
NUMBERS = {"type": "predefined_set", "column": "n", "values": [1, 2, 3]}
MODES = {
    "auto": None,
    "range": {"type": "range", "column": "id", "lower": 0, "upper": 19, "partitions": 3},
    "dates": {"type": "range", "column": "day", "lower": "now-9d", "upper": "now", "partitions": 4},
    "windows": {"type": "workflow_dates", "column": "day", "start": TODAY - timedelta(days=4)},
    "values": {"type": "predefined_set", "column": "kind", "values": ["a", "'"], "rest": "load"},
    "manual": {"type": "manual", "filters": ["id < 7", "id >= 7"]},
    "reference": {"type": "dwh_attributes", "column": "kind", "object": "k.csv", "attribute": "k"},
}


def by_filter(segment):
    t = pa.table(list(zip(*ROWS, strict=True)), ["id", "kind", "day"])  # noqa: F841
    return duckdb.connect().sql(f"from t where {segment.filter}").to_arrow_table()


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_the_filters_of_any_mode_give_each_row_once(feed, mode):
    sandbox = feed.define(by_filter, mode)
    (sandbox.folder / "k.csv").write_text("k\na\nb\n'\n")

    sandbox.run()

    assert sandbox.rows() == ROWS
    assert sandbox.verify().ok


@pytest.mark.parametrize(
    "mode",
    [
        None,
        {"type": "lines", "chunksize": 6},
        {"type": "range", "column": "id", "partitions": 3},
        {"type": "time_filter", "partitions": 2},
        MODES["values"],
    ],
)
def test_a_database_can_make_the_cut(feed, database, mode):
    database.execute(
        "create table t (id int not null primary key, kind varchar(1))",
        "insert into t values " + ", ".join(f"({n}, '{'abc'[n % 3]}')" for n in range(20)),
    )
    sandbox = feed.define(
        lambda s: {"id": [n for (n,) in database.rows(f"select id from t where {s.filter}")]},
        mode,
        source={"connection": "db", "table": "t", "where": "id >= 2"},
        top={"connections": {"db": {"url": database.url}}},
    )

    sandbox.run()

    assert sandbox.rows() == [(n,) for n in range(2, 20)]
    assert not any("ctid" in segment.filter for segment in feed.calls)


def test_a_segment_is_typed(feed):
    week = {"type": "workflow_dates", "granularity": "week", "start": "2024-03-27"}
    sandbox = feed.define(lambda _: {"n": [1]}, week, top={"timezone": "Europe/Paris"})
    sandbox.run(first_day=date(2024, 3, 27), last_day=date(2024, 3, 27))
    [window] = feed.calls
    assert (window.first_day, window.last_day) == (date(2024, 3, 25), date(2024, 3, 31))
    assert window.end.isoformat() == "2024-04-01T00:00:00+02:00"

    feed.calls.clear()
    feed.define(lambda _: {"n": [1]}, MODES["range"]).run(full=True)
    assert set(feed.asked(lambda s: str((s.lower, s.upper, s.values)))) == {
        *("(0, 6, None)", "(6, 13, None)", "(13, 20, None)", "(None, None, (None,))")
    }


def test_files_and_lines(feed):
    inbox = feed.sandbox.folder / "inbox"
    inbox.mkdir()
    (inbox / "a.log").write_text("n\n1\n2\n3\n")
    (inbox / "b.log").write_text("n\n4\n")

    def read(segment):
        numbers = list(map(int, segment.file.read_text().split()[1:]))
        return {
            "n": numbers[segment.lines.start : segment.lines.stop] if segment.lines else numbers
        }

    sandbox = feed.define(read, source={"path": "inbox/", "settle_seconds": 0})
    sandbox.run()
    (inbox / "b.log").write_text("n\n50\n")
    feed.calls.clear()
    sandbox.run()
    assert feed.asked(lambda segment: segment.file.name) == ["b.log"]
    assert sandbox.rows() == [(1, "a.log"), (2, "a.log"), (3, "a.log"), (50, "b.log")]

    one = {"path": "inbox/a.log", "settle_seconds": 0}
    feed.define(read, {"type": "lines", "chunksize": 2}, source=one).run(
        full=True, allow_shrink=True
    )
    assert sandbox.rows() == [(1,), (2,), (3,)] and len(feed.calls) == 2


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.record_batch,
        lambda rows: pd.DataFrame(rows).set_index("n"),
        lambda rows: pa.table(rows).to_reader(),
        lambda rows: iter([pa.table(rows)[:0], pd.DataFrame(rows)]),
    ],
)
def test_any_kind_of_table_is_taken(feed, make):
    sandbox = feed.define(lambda s: make({"n": [*s.values], "tags": [["a"]], "t": ["x"]}), NUMBERS)

    sandbox.run()

    assert sandbox.rows() == [(n, '["a"]', "x") for n in (1, 2, 3)]


def test_columns_widen_across_segments_and_a_conflict_is_named(feed):
    values = {1: None, 2: 2**53 + 1, 3: Decimal("0.5")}
    sandbox = feed.define(lambda s: {"x": [values[s.values[0]]], f"c{s.key}": [1]}, NUMBERS)
    sandbox.run()
    assert sandbox.rows("x", "c3") == [(Decimal("0.5"), 1), (2**53 + 1, None), (None, None)]

    values[1] = "word"
    report = sandbox.attempt()

    assert "column x is" in report.error and "types: {x: text}" in report.error
    assert not report.published and len(sandbox.rows()) == 3


def test_a_failed_segment_is_retried_then_blocks_the_merge_and_is_read_again_alone(feed):
    failures = {2: 3}

    def read(segment):
        [n] = segment.values
        yield pa.table({"n": [n]})
        if failures.get(n):
            failures[n] -= 1
            raise OSError("the line dropped")

    sandbox = feed.define(read, NUMBERS, retries=1)
    report = sandbox.attempt()
    assert not report.published and "test_functions.py" in report.error
    assert "the line dropped. It failed 2 times" in report.error
    feed.calls.clear()

    sandbox.run(failed=True)

    assert feed.asked(lambda segment: segment.key) == ["2", "2"]
    assert sandbox.rows() == [(1,), (2,), (3,)]


def test_segments_are_read_side_by_side(feed):
    together = threading.Barrier(3)

    assert feed.define(lambda _: {"at": [together.wait(20)]}, NUMBERS).run().rows == 3


@pytest.mark.parametrize("mode", ["range", "windows", "values"])
def test_rows_of_another_segment_are_refused(feed, mode):
    everything = pa.table(list(zip(*ROWS, strict=True)), ["id", "kind", "day"])

    report = feed.define(lambda _: everything, MODES[mode]).attempt()

    assert "would also come in another segment" in report.error and not report.published


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "the function gave NoneType"),
        ([], "the table's columns are not known"),
        (pd.DataFrame({"x": [1, "a"]}), "column x"),
        (pa.table({"x": [1], "X": [2]}), "two columns are named X"),
    ],
)
def test_what_is_no_table_is_named(feed, given, message):
    assert message in feed.define(lambda _: given).attempt().error


@pytest.mark.parametrize(
    ("source", "mode", "message"),
    [
        ({"function": "nowhere:read"}, None, "cannot import nowhere:read"),
        ({"function": "read"}, None, "write the module and the function's name"),
        ({}, {"type": "lines"}, "needs the number of rows"),
        ({}, {"type": "range", "column": "n", "partitions": 2}, "both `lower` and `upper`"),
    ],
)
def test_mistakes_name_the_way_out(feed, source, mode, message):
    with pytest.raises(ConfigError, match=message):
        feed.define(lambda _: [], mode, source=source).plan()


@pytest.mark.parametrize("processes", [False, True])
def test_the_command_line_finds_a_module_beside_the_project(sandbox, processes):
    source = {"function": "loading:read", "processes": processes}
    sandbox.write(tables={"t": {"source": source, "segmentation": NUMBERS}})
    (sandbox.folder / "loading.py").write_text(
        "import pandas as pd\n"
        "def read(segment):\n"
        "    print('reading')\n"
        "    at = pd.Timestamp('2024-01-01', tz='Europe/Paris')\n"
        "    return pd.DataFrame({'n': segment.values, 'at': at, 'text': 'x'})\n"
    )

    command = [sys.executable, "-m", "seg_assets", "run", "--json", "-c", sandbox.file]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0 and done.stdout.startswith("{"), done.stderr
    assert sandbox.rows() == [(n, datetime(2023, 12, 31, 23, tzinfo=UTC), "x") for n in (1, 2, 3)]


def test_a_stopped_run_does_not_wait_for_its_function(sandbox):
    sandbox.write(tables={"t": {"source": {"function": "loading:read"}}})
    (sandbox.folder / "loading.py").write_text(
        "import time\ndef read(segment):\n    print('waiting', flush=True)\n    time.sleep(600)\n"
    )
    command = [sys.executable, "-m", "seg_assets", "run", "-c", sandbox.file]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"waiting\n"
            run.terminate()
            assert run.wait(60) == 128 + signal.SIGTERM
        finally:
            run.kill()


@pytest.mark.parametrize("stray", [1, None])
def test_the_rest_may_not_repeat_a_listed_value(feed, stray):
    mode = NUMBERS | {"values": [1, None], "rest": "load"}
    sandbox = feed.define(lambda s: {"n": s.values or [stray, 7]}, mode)

    assert "would also come in another segment" in sandbox.attempt().error


def test_a_range_may_not_repeat_the_null_keys(feed):
    sandbox = feed.define(lambda s: {"id": [s.lower, None]}, MODES["range"])

    assert "id = NULL, which would also come" in sandbox.attempt().error


def test_a_function_that_trips_on_the_null_segment_is_told_what_that_is(feed):
    sandbox = feed.define(lambda s: {"id": list(range(s.lower, s.upper))}, MODES["range"])

    assert "rows whose id is NULL" in sandbox.attempt().error
