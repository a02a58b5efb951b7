"""A result's order, types and size, and what `verify` makes of it."""

import csv
from datetime import date
from decimal import Decimal

from seg_assets import read_table
from seg_assets.commands.export import export
from seg_assets.commands.query import query_as_text
from seg_assets_tests.transforms.shop import MONTHLY


def orders(sandbox, name):
    """The first column, as each way of reading gives it."""
    project = sandbox.project
    yield sandbox.table(name)[0].to_pylist()
    yield read_table(name, project)[0].to_pylist()
    with query_as_text(project, f"from {name}") as result:
        yield [int(row[0]) for batch in result.batches for row in batch]
    for path in ("out.csv", "out"):
        [file] = export(project, name, sandbox.folder / path).files
        yield [int(row[0]) for row in list(csv.reader(file.read_text().splitlines()))[1:]]


def test_a_sorted_result_keeps_its_order_also_when_nothing_else_changes(shop):
    below = {"top": "select id from ranked limit 1", "copy": "from ranked"}
    shop.define(ranked="select id from t order by x", **below).run()

    shop.run("update t set x = -x")
    assert list(orders(shop.sandbox, "ranked")) == [[6, 5, 4, 3, 2, 1]] * 5
    assert shop.sandbox.table("copy")["id"].to_pylist() == [6, 5, 4, 3, 2, 1]
    assert shop.sandbox.rows(name="top") == [(6,)]

    assert shop.run("update t set x = 2 * x") == {"ranked": ["all"], "top": [], "copy": []}
    assert not shop.reports["ranked"].changed

    shop.define(ranked="select id from t order by x desc", **below).run()
    assert shop.sandbox.table("ranked")["id"].to_pylist() == [1, 2, 3, 4, 5, 6]


def test_a_sort_larger_than_the_memory_limit_spills_and_keeps_its_order(sandbox):
    sql = "select n, md5(n::text) || repeat('x', 200) as pad from range(600000) r(n) order by -n"
    sandbox.write(transforms={"big": {"sql": sql, "memory_limit": "100MB"}}).run("big")

    assert all(found == list(range(599_999, -1, -1)) for found in orders(sandbox, "big"))


def test_a_query_that_cannot_spill_names_the_setting(sandbox):
    sql = "select len(list(n)::text) from range(9000000) r(n)"
    sandbox.write(transforms={"t": {"sql": sql, "memory_limit": "20MB"}})

    assert "Set a higher `memory_limit`" in sandbox.attempt().error


def test_types_that_delta_lacks_are_carried_exactly(sandbox):
    uuid = "00000000-0000-0000-0000-000000000001"
    values = {
        "sum(9223372036854775807) * 2": Decimal(2**64 - 2),
        "18446744073709551615::ubigint": Decimal(2**64 - 1),
        "12345678901234567.89": Decimal("12345678901234567.89"),
        "{a: [12345678901234567.89]}": '{"a":[12345678901234567.89]}',
        "interval 14 month": "1 year 2 months",
        f"'{uuid}'::uuid": uuid,
        "'b'::enum('a', 'b')": "b",
        "'2024-01-01 00:00:00.123456789'::timestamp_ns": "2024-01-01 00:00:00.123456789",
        "time '10:30'": "10:30:00",
        "trunc(date '2024-02-10', 'MM')": date(2024, 2, 1),
        "trunc(-2.75::double)": -2.0,
        "trunc(2.75, 1)": Decimal("2.7"),
        "null": None,
    }
    sandbox.write(transforms={"t": f"select {', '.join(values)}"}).run()

    assert sandbox.rows() == [tuple(values.values())]


def test_verify_accepts_every_right_result_and_no_stale_one(shop):
    names = {
        "m": MONTHLY,
        "floats": MONTHLY.replace("(x)", "(x / 7)"),
        "lists": "select list(x) as xs from t",
        "summary": "summarize t",
        "sampled": "select id from t using sample 50% (bernoulli)",
    }
    shop.define(**names, chance="select id, random() from t where random() < 0.5").run()
    assert all(shop.sandbox.verify(name).ok for name in [*names, "chance"])

    shop.database.execute("update t set x = x + 1")
    shop.sandbox.run("t")
    assert not any(shop.sandbox.verify(name).ok for name in ("m", "floats", "lists"))


def test_verify_allows_for_the_order_in_which_floats_were_added(shop):
    shop.database.execute("delete from t")
    shop.database.insert("t", [(n, "2024-01-01", "ab"[n % 2], n) for n in range(1, 999)])
    sql = MONTHLY.replace("(x)", "(1 / x)")
    shop.define(m=sql).run()
    shop.define({"type": "lines", "chunksize": 400}, m=sql).sandbox.run("t")

    assert shop.sandbox.verify("m").ok
