"""Against a real OpenSearch: every document once, at one moment, with its exact values."""

import json
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from seg_assets.sources.search import snapshot
from seg_assets.sources.search.point_in_time import PointInTime
from seg_assets_tests.database.scenes import before

pytestmark = pytest.mark.slow

KINDS = {"type": "predefined_set", "column": "kind", "values": ["a", "b", None], "rest": "load"}
JANUARY = {"first_day": date(2024, 1, 1), "last_day": date(2024, 1, 3)}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(snapshot, "PAGE_SIZE", 20)


def fill(search, rows=100):
    text = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 9}}}
    search.create({"n": "integer", "kind": text, "at": "date", "note": "text"})
    first = datetime(2024, 1, 1, tzinfo=UTC)
    search.put(
        {
            str(n): {
                "n": n,
                "kind": ["a", "b", "a b", None][n % 4],
                "at": (first + timedelta(hours=n % 50)).isoformat(),
            }
            for n in range(rows)
        }
    )
    return sorted((str(n), n) for n in range(rows))


def sizes(report):
    return {segment.key: segment.rows for segment in report.segments if segment.rows}


def range_of(column, **more):
    return {"type": "range", "column": column, "partitions": 4, **more}


def days(column="at"):
    return {"type": "workflow_dates", "column": column, "start": "2024-01-01"}


@pytest.mark.parametrize(
    "mode",
    [
        {"type": "auto"},
        {"type": "auto", "active": False},
        {"type": "lines", "chunksize": 7},
        range_of("n"),
        range_of("n", balance="rows"),
        range_of("at"),
        range_of("at", balance="rows"),
        KINDS,
    ],
)
def test_each_mode_loads_every_document_once(search, sandbox, mode):
    expected = fill(search)
    sandbox.define(search, mode)

    report = sandbox.run()

    assert sandbox.rows("_id", "n") == expected
    assert len(sizes(report)) >= (1 if mode["type"] == "auto" else 4)
    assert sandbox.run().count("read") == 0


def test_auto_cuts_a_large_index_and_reads_again_only_what_changed(search, sandbox, monkeypatch):
    monkeypatch.setattr(snapshot, "PAGE_SIZE", 2000)
    search.create({"n": "long"})
    search.put({str(n): {"n": n} for n in range(25_000)})
    sandbox.define(search)
    assert len(sizes(sandbox.run(workers=2))) == 3

    search.put({"0": {"n": -1}})

    assert sandbox.run().count("read") == 2
    assert sandbox.rows("n") == [(-1,), *((n,) for n in range(1, 25_000))]


def test_lines_are_exact_across_indexes_with_the_same_ids(search, sandbox):
    for index in ("t-1", "t-2"):
        search.create({"n": "long"}, index)
        search.put({str(n): {"n": n} for n in range(25)}, index)
    sandbox.define(search, {"type": "lines", "chunksize": 4}, source={"table": "t-*"})

    assert sorted(sizes(sandbox.run()).values()) == [2] + [4] * 12
    assert sandbox.rows("_index", "n") == [(i, n) for i in ("t-1", "t-2") for n in range(25)]


def test_workers_read_one_moment_while_a_writer_goes_on(search, sandbox, monkeypatch):
    expected = fill(search)
    sandbox.define(search, KINDS)
    done = threading.Event()

    def write(step):
        search.put({"0": None, str(step % 99 + 1): {"n": -step, "kind": "b"}, f"x{step}": {"n": 1}})

    def keep_writing():
        step = 1
        while not done.wait(0.05):
            write(step := step + 1)

    writer = threading.Thread(target=keep_writing)
    before(monkeypatch, lambda: (write(1), writer.start()))
    try:
        sandbox.run(workers=2)
    finally:
        done.set()
        writer.join()
    assert sandbox.rows("_id", "n") == expected

    sandbox.run()
    hits = search.ask("GET", "/t/_search?size=10000")["hits"]["hits"]
    assert sandbox.rows("_id", "n") == sorted((hit["_id"], hit["_source"]["n"]) for hit in hits)


def test_a_lost_point_in_time_starts_the_table_over(search, sandbox, monkeypatch):
    expected = fill(search)
    sandbox.define(search, KINDS)

    def lose():
        search.ask("DELETE", "/_search/point_in_time/_all")
        search.put({"new": {"n": 7}})

    before(monkeypatch, lose)
    sandbox.run()

    assert sandbox.rows("_id", "n") == [*expected, ("new", 7)]


def test_an_index_made_anew_is_not_taken_for_the_old_one(search, sandbox):
    sandbox.define(search)
    for value in (1, 2):
        search.ask("DELETE", "/*")
        search.create({"n": "long"})
        search.put({"a": {"n": value}})
        sandbox.run()
        assert sandbox.rows("n") == [(value,)]


def test_values_are_exact(search, sandbox):
    search.create(
        {
            "big": "long",
            "huge": "unsigned_long",
            "price": {"type": "scaled_float", "scaling_factor": 100},
            "exact": "double",
            "single": "float",
            "ok": "boolean",
            "at": "date",
            "seconds": {"type": "date", "format": "epoch_second"},
            "day": {"type": "date", "format": "dd/MM/yyyy"},
            "nanos": "date_nanos",
            "tags": "keyword",
            "counts": "long",
            "user": {"properties": {"id": {"type": "long"}}},
            "items": "nested",
        },
        dynamic=False,
    )
    document = (
        '{"big":9007199254740993,"huge":18446744073709551615,"price":19.999,'
        '"exact":0.12345678901234567891,"single":0.1,"ok":"true",'
        '"at":"2024-01-01T01:00:00.123456+01:00","seconds":86400,"day":"31/12/1969",'
        '"nanos":"2024-01-01T00:00:00.123456789Z","tags":["é","b"],"counts":[1,2],'
        '"user.id":9007199254740993,"items":[{"a":1.10}],"unmapped":1}'
    )
    search.put({"a/b": document, "empty": {"big": "7", "at": None, "ok": [], "counts": 3}})
    sandbox.define(search, types={"exact": "decimal(22,20)"})

    sandbox.run()

    full, empty = sandbox.table().sort_by("_id").to_pylist()
    assert full == {
        "_id": "a/b",
        "big": 2**53 + 1,
        "huge": Decimal(2**64 - 1),
        "price": 19.999,
        "exact": Decimal("0.12345678901234567891"),
        "single": 0.1,
        "ok": True,
        "at": datetime(2024, 1, 1, 0, 0, 0, 123456, UTC),
        "seconds": datetime(1970, 1, 2, tzinfo=UTC),
        "day": date(1969, 12, 31),
        "nanos": "2024-01-01T00:00:00.123456789Z",
        "tags": '["é","b"]',
        "counts": "[1,2]",
        "user": '{"id":9007199254740993}',
        "items": '[{"a":1.10}]',
        "_source": document,
    }
    given = {name: value for name, value in empty.items() if value is not None}
    assert given == {"_id": "empty", "big": 7, "counts": "3", "_source": empty["_source"]}
    assert sandbox.run().count("read") == 0


@pytest.mark.parametrize(
    ("mapped", "values"),
    [
        ("long", [2**63 - 1 - n for n in range(9)]),
        ("unsigned_long", [2**64 - 1 - n for n in range(9)]),
        ("byte", [-128, -1, 0, 1, 127]),
        ("float", [n / 10 for n in range(13)]),
        ("half_float", [n / 10 for n in range(13)]),
        ({"type": "scaled_float", "scaling_factor": 10}, [n / 20 for n in range(-13, 13)]),
        ("long", [[1, 99], [99, 50], 50, [1, 2], []]),
        ("date", ["1950-01-01", "1969-12-31T23:59:59.999Z", "1970-01-01", "9999-12-31"]),
        ("date_nanos", ["1970-01-01", "2024-01-01T00:00:00.999999999Z", "2025-01-01"]),
    ],
)
def test_ranges_lose_and_repeat_nothing(search, sandbox, mapped, values):
    search.create({"k": mapped})
    search.put({f"{at:02}": {"k": value} for at, value in enumerate([*values, None])})
    sandbox.define(search, range_of("k", partitions=7))

    report = sandbox.run()

    assert sandbox.rows("_id") == [(f"{at:02}",) for at in range(len(values) + 1)]
    assert len(sizes(report)) > 2


def test_a_document_with_several_values_is_in_the_first_segment_only(search, sandbox):
    search.create({"kind": "keyword"})
    kinds = [["b", "a"], ["b", "c"], "c", [], "a"]
    search.put({str(at): {"kind": kind} for at, kind in enumerate(kinds)})
    sandbox.define(search, KINDS)

    assert sizes(sandbox.run()) == {"a": 2, "b": 1, "(null)": 1, "(rest)": 1}


@pytest.mark.parametrize(("mapped", "last"), [("date", "999"), ("date_nanos", "999999999")])
def test_days_end_at_the_midnight_of_the_project(search, sandbox, mapped, last):
    search.create({"at": mapped, "n": "long"})
    times = {"a": f"2024-01-01T22:59:59.{last}Z", "b": "2024-01-01T23:00:00Z"}
    search.put({name: {"at": at, "n": 1} for name, at in times.items()})
    sandbox.define(search, days(), top={"timezone": "Europe/Paris"})
    assert sizes(sandbox.run(**JANUARY)) == {"2024-01-01": 1, "2024-01-02": 1}

    search.put({name: {"at": at, "n": 2} for name, at in times.items()})
    sandbox.run(first_day=date(2024, 1, 2), last_day=date(2024, 1, 2))

    assert sandbox.rows("_id", "n") == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("odd", [None, 1704067200123, "2024-01", "2024-01-01T01", ["2024-01-05"]])
def test_plain_dates_are_read_as_the_server_reads_them(search, sandbox, odd):
    plain = ["2024-01-01", "2024-01-01T10:00:00", "2024-01-01T10:00:00.123456-03:30", None]
    values = [*plain * 12, odd, *plain * 3]
    asked = {"type": "date", "format": "strict_date_optional_time||epoch_millis||basic_time"}
    search.create({"at": "date", "ms": "date", "at_asked": asked, "ms_asked": asked}, shards=1)
    for n, at in enumerate(values):
        ms = 1704067200123 + n
        search.put({str(n): {"at": at, "at_asked": at, "ms": ms, "ms_asked": ms}})

    sandbox.define(search, {"type": "lines"}).run()

    assert len(sandbox.table()) == len(values)
    assert sandbox.rows("_id", "at", "ms") == sandbox.rows("_id", "at_asked", "ms_asked")


def test_an_empty_text_among_booleans_written_as_text_is_false(search, sandbox):
    search.create({"ok": "boolean"}, shards=1)
    search.put({"a": {"ok": "true"}, "b": {"ok": ""}})

    sandbox.define(search).run()

    assert sandbox.rows("_id", "ok") == [("a", True), ("b", False)]


def test_a_date_without_a_time_is_the_same_day_in_any_zone(search, sandbox):
    search.create({"day": {"type": "date", "format": "yyyy-MM-dd"}})
    search.put({"a": {"day": "2024-01-02"}})
    sandbox.define(search, days("day"), top={"timezone": "America/New_York"})

    assert sizes(sandbox.run(**JANUARY)) == {"2024-01-02": 1}


def test_a_perimeter_replaces_its_own_documents_only(search, sandbox):
    search.create({"kind": "keyword", "n": "long"}, shards=1)
    kinds = {"1": ["a"], "2": "a", "3": "b"}
    search.put({name: {"kind": kind, "n": 1} for name, kind in kinds.items()})
    sandbox.define(search, {"type": "lines"}).run()
    search.put({name: {"kind": kind, "n": 2} for name, kind in kinds.items()})
    perimeter = {"type": "predefined_set", "column": "kind", "values": ["a"]}

    sandbox.define(search, {"type": "lines"}, perimeter=perimeter).run()

    assert sandbox.rows("_id", "n") == [("1", 2), ("2", 2), ("3", 1)]


def test_values_come_from_another_table_of_the_project(search, sandbox):
    fill(search)
    search.create({"name": "keyword"}, "kinds")
    search.put({"1": {"name": "a"}}, "kinds")
    mode = {"type": "dwh_attributes", "column": "kind", "object": "kinds", "attribute": "name"}
    tables = {name: {"source": {"connection": "db", "table": name}} for name in ("kinds", "t")}
    tables["t"]["segmentation"] = mode
    sandbox.write(connections={"db": {"url": search.url}}, tables=tables).run("kinds")

    assert sizes(sandbox.run()) == {"a": 25}


@pytest.mark.parametrize("where", ["n:[0 TO 9]", json.dumps({"range": {"n": {"lt": 10}}})])
def test_where_adds_to_the_filter_of_an_alias(search, sandbox, where):
    fill(search)
    search.ask("PUT", "/t/_alias/only-b", {"filter": {"term": {"kind.keyword": "b"}}})
    sandbox.define(search, source={"table": "only-b", "where": where, "columns": ["n"]})

    sandbox.run()

    assert sandbox.rows() == [(1,), (5,), (9,)]


@pytest.mark.parametrize(
    ("mode", "source", "words"),
    [
        (None, {"table": "missing"}, "no such index"),
        (None, {"table": "missing-*"}, "no index matches"),
        (None, {"where": "n:[1 TO"}, "`source.where` does not work"),
        (None, {"columns": ["knid"]}, "Did you mean kind?"),
        (KINDS | {"column": "note"}, {}, "Fields that would work: at, kind, n."),
        (KINDS | {"values": ["a" * 10]}, {}, "more than 9 characters"),
    ],
)
def test_mistakes_are_explained(search, sandbox, mode, source, words):
    fill(search, rows=1)
    sandbox.define(search, mode, source=source)

    assert words in sandbox.attempt().error


@pytest.mark.parametrize(
    ("mapped", "stored", "asked"),
    [
        ("boolean", [True, False], [True]),
        ("long", [2**53 + 1, 2**53], [2**53 + 1, 2**64, 1.5]),
        ("float", [0.1, 0.2], [0.1, 0.10000000001]),
        ("keyword", ['a "*', "a"], ['a "*']),
        ("date", ["2024-01-01", "2024-01-01T00:00:00.001Z"], ["2024-01-01"]),
    ],
)
def test_a_value_finds_only_its_equal(search, sandbox, mapped, stored, asked):
    search.create({"k": mapped})
    search.put({str(at): {"k": value} for at, value in enumerate(stored)})

    sandbox.define(search, {"type": "predefined_set", "column": "k", "values": asked}).run()

    assert sandbox.rows("_id") == [("0",)]


def test_columns_follow_the_indexes_as_they_change(search, sandbox):
    search.create({"n": "long", "m": "long"}, "t-1")
    sandbox.define(search, source={"table": "t-*"}).run()
    assert sandbox.rows() == []
    search.put({"a": {"n": 1, "m": 1}}, "t-1")
    sandbox.run()
    assert sandbox.rows("n", "m") == [(1, 1)]

    search.create({"n": "keyword", "m": "long", "at": "date"}, "t-2")
    search.put({"b": {"n": "x", "m": [1, 2], "at": 0}}, "t-2")
    sandbox.run()

    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    assert sandbox.rows("n", "m", "at") == [("1", "1", None), ("x", "[1,2]", epoch)]


@pytest.mark.parametrize(("mapped", "value"), [("long", 1.5), ("date", "soon")])
def test_a_value_that_the_server_bent_or_ignored_loads_only_as_text(search, sandbox, mapped, value):
    search.create({"k": {"type": mapped, "ignore_malformed": True}})
    search.put({"a": {"k": value}})
    assert "types: {k: text}" in sandbox.define(search).attempt().error

    sandbox.define(search, types={"k": "text"}).run()

    assert sandbox.rows("k") == [(str(value),)]


@pytest.mark.parametrize("mode", [{"type": "auto"}, range_of("at"), KINDS])
def test_paging_without_sequence_numbers_gives_every_document_once(
    search, sandbox, monkeypatch, mode
):
    """OpenSearch always keeps them, but pages by position as Elasticsearch does."""
    monkeypatch.setattr(
        PointInTime, "check_sequenced", lambda point, *_: setattr(point, "sequenced", False)
    )
    expected = fill(search)
    sandbox.define(search, mode).run(workers=2)
    assert sandbox.rows("_id", "n") == expected

    search.put({"0": {"n": -1, "kind": "a", "at": "2024-01-01T00:00:00Z"}})
    sandbox.run()

    assert sandbox.rows("_id", "n") == [("0", -1), *expected[1:]]
