"""`lines`, `auto` and `manual`."""

import pytest

from seg_assets_tests.modes.tables import fill, ids, sizes


@pytest.mark.parametrize(
    "constraint", [", primary key (id)", ", primary key (name, id)", ", unique (maybe)", ""]
)
def test_lines_has_that_many_rows_in_each_segment(database, sandbox, constraint):
    rowless = " without rowid" * (database.engine == "sqlite" and "name" in constraint)
    database.execute(
        f"create table t (id integer, name varchar(9), maybe integer{constraint}){rowless}"
    )
    rows = [(n, ["a", "B", "é", "O'x", "a\\"][n % 5], n if n % 2 else None) for n in range(250)]
    database.insert("t", rows)
    report = sandbox.define(database, {"type": "lines", "chunksize": 100}).run()
    assert sizes(report) == {"1-100": 100, "101-200": 100, "201-300": 50}
    assert sandbox.rows() == rows


def test_lines_with_no_key_gives_each_row_once_after_an_update(database, sandbox):
    fill(database, "integer", [0] * 1000)
    sandbox.define(database, {"type": "lines", "chunksize": 100})
    sandbox.run(picked={"t": ["1-100"]}, stage_only=frozenset("t"))
    database.execute("update t set k = 1 where id = 5")
    sandbox.run()
    assert sandbox.rows() == [(n, int(n == 5)) for n in range(1000)]


@pytest.mark.parametrize("mode", ["auto", "lines"])
@pytest.mark.parametrize("rows", [[], [(1,)]])
def test_an_empty_table_and_one_row(database, sandbox, mode, rows):
    database.execute("create table t (id integer primary key)")
    database.insert("t", rows)
    sandbox.define(database, mode).run()
    assert (sandbox.table().column_names, sandbox.rows()) == (["id"], rows)


def test_auto_is_balanced_in_spite_of_an_outlier(database, sandbox):
    database.execute("create table t (id bigint primary key)")
    database.insert("t", [(n,) for n in (*range(1, 40_000), 10**12)])
    counts = sizes(sandbox.define(database).run()).values()
    assert sum(counts) == 40_000
    assert max(counts) < 30_000


def test_too_many_lines_are_refused_with_the_chunksize_that_would_do(postgres, sandbox):
    postgres.execute("create table t as select generate_series(1, 200001) as id")
    assert "Set `chunksize` to 3 or more" in sandbox.define(postgres, "lines").attempt().error


def test_manual_refuses_a_row_that_two_filters_match(database, sandbox):
    fill(database, "integer", range(10))
    filters = {"low": "k <= 5", "none": "k < 0", "high": "k >= 5"}
    error = sandbox.define(database, {"type": "manual", "filters": filters}).attempt().error
    assert "low, high overlap" in error


def test_manual_refuses_skips_or_loads_the_rest(database, sandbox):
    fill(database, "integer", [1, 2, 3, None])
    mode = {"type": "manual", "filters": ["k = 1 or k = 2 -- few", "k > 2;"]}
    assert "no segment matches 1 of" in sandbox.define(database, mode).attempt().error
    assert sandbox.define(database, mode | {"rest": "skip"}).run().left_out == 1
    assert ids(sandbox) == [0, 1, 2]
    report = sandbox.define(database, mode | {"rest": "load"}).run()
    assert list(sizes(report).values()) == [2, 1, 1]
