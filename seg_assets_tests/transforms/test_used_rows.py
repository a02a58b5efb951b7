"""A transform is recomputed only for the columns that it uses, and the rows that it joins to."""

import pytest

from seg_assets.commands.plan import pending_changes
from seg_assets.commands.restore import restore
from seg_assets.loaders.transforms import changes, equal_chunks
from seg_assets.pipeline.lake_tables import read_state
from seg_assets_tests.transforms.shop import BY_ID, BY_KEY, BY_TIME, MONTHLY, Shop, computed

JANUARY, FEBRUARY, MARCH = "2024-01-01", "2024-02-01", "2024-03-01"
NAMED = "select id, x, name from t left join l using (k)"
BY_REGION = """
    select date_trunc('month', ts) as m, region, sum(t.x) as s
    from t join l on t.k = l.k left join r on r.name = l.name group by all
"""


@pytest.fixture
def shop(sandbox, sqlite):
    """Each month has a segment, and a key of its own."""
    rows = [(n, f"2024-0{n // 2 + 1}-1{n}", "abc"[n // 2], n) for n in range(6)]
    shop = Shop(sandbox, sqlite).fill(rows).widen()
    sqlite.execute("insert into r (name, region) values ('A', 'north'), ('C', 'south')")
    return shop


def reasons(shop, name, *statements):
    """Load the tables after a change, and give the reason for each partition to be computed."""
    shop.database.execute(*statements)
    for table in shop.sandbox.project.tables:
        shop.sandbox.run(table)
    return {s.key: s.reason for s in shop.sandbox.plan(name).segments if s.read}


def test_unused_columns_recompute_nothing(shop):
    queries = {
        "named": NAMED,
        "regions": BY_REGION,
        "starred": "with c as (from l) select t.* exclude (note), name from t join c using (k)",
        "counted": "select count(*) as n from t, l",
        "listed": "select list(x) as xs from t",
    }
    nothing = {name: [] for name in queries}
    shop.define(BY_ID, **queries).run()

    assert reasons(shop, "listed", *(f"update {table} set note = 'new'" for table in "tlr")) == {}
    assert all(shop.sandbox.verify(name).ok for name in queries)
    assert pending_changes(shop.sandbox.project, "named")[1]
    assert shop.run() == nothing
    assert not pending_changes(shop.sandbox.project, "named")[1]
    assert shop.run("alter table l add column more int default 1") == nothing
    assert shop.run("alter table l drop column more") == nothing
    assert shop.run("update t set note = 'x'", "update t set x = 9 where id = 2")["regions"] == [
        FEBRUARY
    ]
    assert all(shop.sandbox.verify(name).ok for name in queries)


def test_columns_that_are_used_without_their_names(shop):
    queries = {
        "star": "select id, l.* from t join l using (k)",
        "whole": "select id, l::text as row from t join l using (k)",
        "pattern": "select id, columns('^n') from (select id, k from t) join l using (k)",
        "distinct_rows": "select count(*) as n from (select distinct * exclude (name) from l)",
        "same_names": "select id from t natural left join l where name is null",
        "described": "select distinct typeof(l) as type from l",
    }
    shop.define(BY_ID, **queries).run("update t set note = 'x'")

    shop.run("update l set note = 'x' where name = 'A'")
    shop.check()
    assert reasons(shop, "described", "alter table l add column x int") == {
        "all": "the columns of l changed"
    }
    shop.run()
    shop.check()


def test_a_lookup_recomputes_the_partitions_that_join_to_its_changed_rows(shop):
    _, first, second, third = shop.define(BY_ID, named=NAMED, regions=BY_REGION).run()["named"]
    steps = {
        "update l set name = 'D' where k = 'c'": ([third], [MARCH]),
        "insert into l (k, name) values ('b', 'C')": ([second], [FEBRUARY]),
        "update r set region = 'east' where name = 'C'": ([], [FEBRUARY]),
        "update l set k = 'c' where name = 'Again'": ([first, third], [JANUARY, MARCH]),
        "insert into l (k, name) values (null, 'A'), ('z', 'A')": ([], []),
        "insert into l select * from l where k = 'b'": ([second], [FEBRUARY]),
        "delete from l where k = 'a'": ([first], [JANUARY]),
    }

    for statement, (named, regions) in steps.items():
        assert shop.run(statement) == {"named": named, "regions": regions}, statement
        shop.check()


def test_the_plan_says_which_input_reaches_each_partition(shop):
    averaged = "select id, x - (select avg(x) from r) as x from t"
    shop.define(BY_ID, regions=BY_REGION, averaged=averaged).run()
    statements = [
        "update t set x = 9 where id = 0",
        "update r set region = '', x = 1 where rowid = 2",
    ]

    assert reasons(shop, "regions", *statements) == {
        JANUARY: "its rows of t changed",
        MARCH: "it joins to rows of r that changed",
    }
    assert shop.sandbox.plan("regions").segments[1].reason == "no change in its inputs reaches it"
    assert set(reasons(shop, "averaged").values()) == {
        "its rows of t changed",
        "r changed, and any partition may depend on those rows",
    }


def test_without_the_earlier_files_everything_is_recomputed(shop):
    everything = shop.define(BY_ID, named=NAMED).run()
    earlier = list(shop.sandbox.folder.glob("lake/l/_segments/data/*"))
    reasons(shop, "named", "update l set name = 'D' where k = 'c'")
    reasons(shop, "named", "update l set note = 'x'")
    for path in earlier:
        path.unlink()

    assert set(reasons(shop, "named").values()) == {"l changed, and its earlier files are gone"}
    assert shop.run() == everything
    shop.check()


def test_a_restored_input_or_transform_is_followed(shop):
    shop.define(BY_ID, regions=BY_REGION).run()
    sandbox = shop.sandbox
    shop.run("update t set x = 9 where id = 0", "update r set region = '' where name = 'C'")

    for name, months in (("r", [MARCH]), ("t", [JANUARY])):
        restore(sandbox.project, name, 0, allow_shrink=True)
        assert pending_changes(sandbox.project, "regions")[1]
        assert computed(sandbox.run("regions")) == months
        shop.check()
    restore(sandbox.project, "regions", 1, allow_shrink=True)
    assert computed(sandbox.run("regions")) == [JANUARY, MARCH]
    shop.check()


def test_files_with_the_same_bytes_in_the_used_columns_are_not_decoded(shop, monkeypatch):
    monkeypatch.setattr(equal_chunks, "LEAST_ROWS", 0)
    shop.define(BY_ID, noted="select ts, x, note from t", m=MONTHLY.replace(" t ", " noted ")).run()
    decoded, sums_by_file = [], changes.sums_by_file

    def spy(runner, table, data_files, *granule):
        decoded.extend(data_files if table == "noted" else ())
        return sums_by_file(runner, table, data_files, *granule)

    monkeypatch.setattr(changes, "sums_by_file", spy)

    assert shop.run("update t set note = 'x'")["m"] == []
    assert not decoded
    assert shop.run("update t set note = 'y', x = x + (id = 2)")["m"] == [FEBRUARY]
    assert len(decoded) == 2
    shop.check()


def test_a_key_that_cannot_be_cast_recomputes_everything(shop):
    days = "(select k::date as day, name from l where k like '2%')"
    joined = f"select id, name from t left join {days} on ts::date = day"
    shop.define(BY_TIME, joined=joined).run()

    shop.run("insert into l (k, name) values ('2024-01-10', 'day'), ('no day', '')")

    shop.check()


def test_an_input_that_differs_in_each_sampled_file_is_not_compared_further(shop, monkeypatch):
    monkeypatch.setattr(changes, "SAMPLED_ABOVE_ROWS", 0)
    cut = BY_ID | {"partitions": 6}
    shop.define(cut, doubled="select 2 * x as y from t", m=MONTHLY).run()

    assert shop.run("update t set note = 'x'") == {"doubled": [], "m": []}
    shop.run("update t set x = x + 1")
    shop.check()


@pytest.mark.parametrize("cut", [BY_ID, BY_TIME, BY_KEY])
def test_segments_that_were_patched_together(sandbox, sqlite, patch_files, cut):
    rows = [(n, f"2024-0{n % 3 + 1}-10", "ab"[n % 2], n) for n in range(90)]
    shop = Shop(sandbox, sqlite).fill(rows).widen()
    shop.define(cut, m=MONTHLY, named=NAMED, total="select sum(x) as s from t").run()

    assert shop.run("update t set note = 'x' where id % 7 = 0") == {
        "m": [],
        "named": [],
        "total": [],
    }
    assert any(record.data_file.patch for record in read_state(sandbox.project, "t").records)
    assert shop.run("update t set x = -x where id % 15 = 0")["m"] == [JANUARY]
    assert shop.run("update t set ts = '2024-02-11' where id in (3, 84)")["m"] == [
        JANUARY,
        FEBRUARY,
    ]
    shop.check()
    reasons(shop, "m", "update t set x = 0 where id = 2")
    assert shop.run("update t set x = 0 where id in (5, 89)")["m"] == [MARCH]
    shop.check()
