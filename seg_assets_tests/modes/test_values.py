"""`predefined_set` and `dwh_attributes`."""

from datetime import date

import pytest

from seg_assets.core.errors import ConfigError
from seg_assets_tests.modes.tables import fill, filled, ids, sizes

SET = {"type": "predefined_set", "column": "k"}
ATTRIBUTES = {"type": "dwh_attributes", "column": "k", "object": "ref", "attribute": "name"}
AWKWARD = [
    *["v1.1", "v1.2", "/x", "../x", "a|b", "a,b", "a...b", "O'Hara", "100%", ":x", "%s", "a\\"],
    *[None, "NULL", "(null)", "", "(empty)", "(rest)", "007", "7", "é", "a\nb", "x" * 150],
]


def reference(database, kind, names):
    database.execute(f"create table ref (name {kind})")
    database.insert("ref", [(name,) for name in names])


@pytest.mark.parametrize("mode", [SET | {"values": AWKWARD}, ATTRIBUTES], ids=["set", "table"])
def test_each_awkward_value_is_a_segment_of_its_own(database, sandbox, mode):
    fill(database, "varchar(200)", [*AWKWARD, "other"])
    reference(database, "varchar(200)", AWKWARD * 2)
    report = sandbox.define(database, mode).run()
    assert list(sizes(report).values()) == [1] * len(AWKWARD)
    assert (sandbox.rows(), report.left_out) == (list(enumerate(AWKWARD)), 1)


@pytest.mark.parametrize("alone", [False, True])
def test_values_that_the_source_holds_equal_load_each_row_once(database, sandbox, alone):
    if database.engine == "postgres":
        database.execute(
            "create collation nocase "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    collation = "utf8mb4_general_ci" if database.engine == "mariadb" else "nocase"
    fill(database, f"varchar(9) collate {collation}", ["a", "A", "b"])
    sandbox.define(database, SET | {"values": ["a", "A", "B"]})
    if alone:
        assert sandbox.run(picked={"t": ["A"]}, stage_only=frozenset("t")).loaded_rows == 0
    assert sizes(sandbox.run()) == {"a": 2, "A": 0, "B": 1}


@pytest.mark.parametrize(
    ("kind", "keys", "values"),
    [
        ("integer", [1, 2], ["1", 1, "01"]),
        ("varchar(9)", ["1", "01"], [1]),
        ("decimal(5,2)", ["1.50", "2"], ["1.5"]),
        ("float4", [0.1, 0.2], ["0.1"]),
        ("date", [date(2024, 1, 1), date(2024, 1, 2)], ["2024-01-01"]),
        ("boolean", [True, False], [True]),
        ("boolean", [True, False], ["TRUE"]),
    ],
)
def test_a_value_takes_the_type_of_the_key(database, sandbox, kind, keys, values):
    fill(database, kind, keys)
    assert sandbox.define(database, SET | {"values": values}).run().left_out == 1
    assert ids(sandbox) == [0]


def test_binary_keys(database, sandbox):
    kind = "bytea" if database.engine == "postgres" else "blob"
    fill(database, kind, [b"\x00\xff", b"\x01"])
    reference(database, kind, [b"\x00\xff"])
    for mode in (ATTRIBUTES, SET | {"values": ["00ff"]}):
        assert sizes(sandbox.define(database, mode).run()) == {"00ff": 1}


def test_a_sqlite_column_of_numbers_and_text_loses_neither(sqlite, sandbox):
    fill(sqlite, "", [1, "1", "01", 2.5, "a"])
    report = sandbox.define(sqlite, ATTRIBUTES | {"object": "t", "attribute": "k"}).run()
    assert sizes(report) == {"01": 1, "1": 2, "2.5": 1, "a": 1}


@pytest.mark.parametrize(("kind", "text"), [("int[]", "{1,2}"), ("interval", "1 mon")])
def test_reference_values_keep_the_servers_spelling(postgres, sandbox, kind, text):
    fill(postgres, kind, [text])
    sandbox.define(postgres, ATTRIBUTES | {"object": "t", "attribute": "k"}).run()
    assert sandbox.rows("k") == [(text,)]


def test_padding_of_a_reference_value_is_not_part_of_it(database, sandbox):
    fill(database, "varchar(9)", ["FR", "DE"])
    reference(database, "char(5)", ["FR"])
    assert sizes(sandbox.define(database, ATTRIBUTES).run()) == {"FR": 1}


def test_reference_values_are_told_apart_whatever_their_collation(mariadb, sandbox):
    fill(mariadb, "varchar(9) collate utf8mb4_bin", ["a", "A"])
    reference(mariadb, "varchar(9) collate utf8mb4_general_ci", ["a", "A"])
    assert sizes(sandbox.define(mariadb, ATTRIBUTES).run()) == {"a": 1, "A": 1}


def test_reference_dates_find_a_key_stored_as_text(database, sandbox):
    fill(database, "char(8)", ["20240101", "20240102"])
    reference(database, "date", [date(2024, 1, 2)])
    sandbox.define(database, ATTRIBUTES, source={"date_format": "YYYYMMDD"}).run()
    assert ids(sandbox) == [1]


def test_rest_is_skipped_loaded_or_refused(database, sandbox):
    fill(database, "integer", [1, 2, 3, 4, None])
    mode = SET | {"values": [1, 2, 3], "chunksize": 2}
    assert sandbox.define(database, mode).run().left_out == 2
    report = sandbox.define(database, mode | {"rest": "load"}).run()
    assert sizes(report) == {"1 +": 2, "3 +": 1, "(rest)": 2}
    assert "2 of the rows" in sandbox.define(database, mode | {"rest": "fail"}).attempt().error


def test_a_value_of_another_type_is_refused(database, sandbox):
    fill(database, "integer", [0])
    report = sandbox.define(database, SET | {"values": ["abc"]}).attempt()
    assert "'abc' is not a number" in report.error


@pytest.mark.parametrize("on_delete", ["keep", "remove"])
def test_a_value_stays_in_its_bucket(database, sandbox, on_delete):
    fill(database, "integer", range(10))
    reference(database, "integer", [2, 4, 6, 8])
    sandbox.define(database, ATTRIBUTES | {"chunksize": 2}, on_delete=on_delete).run()

    database.execute("insert into ref values (1)", "delete from ref where name = 2")
    report = sandbox.run()
    read = [segment.key for segment in report.segments if segment.outcome == "read"]
    if on_delete == "keep":
        assert (read, ids(sandbox)) == (["1 +"], [1, 2, 4, 6, 8])
    else:
        assert (read, ids(sandbox)) == (["2 +", "1 +"], [1, 4, 6, 8])


def test_another_chunksize_keeps_the_values_that_are_gone(sqlite, sandbox):
    fill(sqlite, "integer", range(4))
    reference(sqlite, "integer", range(4))
    sandbox.define(sqlite, ATTRIBUTES | {"chunksize": 2}).run()
    sqlite.execute("delete from ref where name = 0")
    for chunksize, expected in ((4, [4]), (3, [3, 1]), (1, [1] * 4)):
        report = sandbox.define(sqlite, ATTRIBUTES | {"chunksize": chunksize}).run()
        assert list(sizes(report).values()) == expected


def test_an_empty_reference_gives_an_empty_table(database, sandbox):
    fill(database, "integer", [1])
    reference(database, "integer", [])
    assert sandbox.define(database, ATTRIBUTES).run().left_out == 1
    assert (sandbox.table().column_names, sandbox.rows()) == (["id", "k"], [])


def test_values_from_another_table_of_the_project(database, sandbox):
    fill(database, "integer", [1, 2, 3, None])
    reference(database, "varchar(9)", ["1", "1", "2", "3", None])
    tables = {
        "t": {
            "source": {"connection": "db", "table": "t"},
            "segmentation": ATTRIBUTES | {"object": "wanted"},
        },
        "wanted": {"source": {"connection": "db", "table": "ref", "where": "name <> '2'"}},
    }
    sandbox.write(connections={"db": {"url": database.url}}, tables=tables)
    assert "seg-assets run wanted" in sandbox.attempt().error
    sandbox.run("wanted")
    assert filled(sandbox.run()) == {"1": 1, "3": 1}


def test_thousands_of_values(database, sandbox):
    fill(database, "integer", range(3000))
    reference(database, "integer", range(3000))
    assert sandbox.define(database, ATTRIBUTES | {"chunksize": 100}).run().rows == 3000


def test_too_many_values_are_refused_with_the_chunksize_that_would_do(sqlite, sandbox):
    sandbox.define(sqlite, SET | {"values": list(range(100_001))})
    with pytest.raises(ConfigError, match=r"segmentation: .*Set `chunksize` to 2 or more"):
        sandbox.plan()
