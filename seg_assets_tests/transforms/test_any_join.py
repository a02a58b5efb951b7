"""Whatever the joins, and whatever changes in which input, a transform equals its query."""

import os
from random import Random

import pytest

from seg_assets_tests.transforms.shop import Shop
from seg_assets_tests.transforms.test_any_query import CUTS, TIMES

SEEDS = range(int(os.environ.get("TRANSFORM_SEEDS", "1")))
KEYS = ["a", "b", "c", "d", "e", None]
VALUES = {
    "t": {"ts": TIMES, "k": KEYS, "x": [None, 0, 1, 2, 3], "note": KEYS},
    "l": {"k": KEYS, "name": KEYS, "note": KEYS},
    "r": {"name": KEYS, "x": [None, 0, 1, 2, 3], "region": KEYS, "note": KEYS},
}
DRIVERS = [
    *["t"] * 4,
    "(select * from t where x > 0)",
    "(select id, ts, note as k, x from t)",
    "(select * replace (nullif(k, 'a') as k) from t)",
    "(select * replace (coalesce(k, 'a') as k) from t)",
    "(from t union all select id, ts, k, x + 1, k from t)",
    "(select id, ts, k, x from t union all select id, ts, note, x from t)",
    "(select t.* from t semi join r on t.x = r.x)",
    "(select id, ts, name as k, x from t left join l using (k))",
]
LOOKUPS = [
    *["l"] * 4,
    "(from l where note > 'b')",
    "(select name as k, k as name from l)",
    "(from l) as _(name, k)",
    "(select k, max(name) as name from l group by k)",
    "(select max(k) as k, name from l group by name having count(*) < 3)",
    "(select distinct k, name from l)",
    "(select k, name from l union all select name, region from r)",
    "(select k, region as name from l left join r using (name))",
    "(select k, name from l where name in (select name from r))",
]
JOINS = [
    "{0} s {2} join {1} a using (k)",
    "{0} s {2} join {1} a on s.k = a.k",
    "{0} s {2} join {1} a on name = s.k and x > 0",
    "{0} s {2} join {1} a on s.k = a.k or x = 1",
    "{0} s {2} join {1} a on s.k is not distinct from a.k",
    "{0} s natural {2} join {1} a",
    "{1} a right join {0} s using (k)",
    "{1} a join {0} s on a.k = s.k",
]
ONWARD = [
    *[""] * 2,
    "{0} join r on a.name = r.name",
    "{0} join r using (name)",
    "{0} join r on a.name = r.name and s.x = r.x",
    "{0} join l r on r.k = a.name",
    "{0} join r on s.x = r.x",
    ", r where r.name = a.name",
    "left join r on r.x = 1 where r.name is null or r.name = a.name",
    "where exists (from r where r.name = a.name)",
    "where a.name in (select name from r where x > 0)",
    "where s.k not in (select name from r where name is not null)",
]
GRANULES = ["date_trunc('month', ts)", "year(ts)", "strftime(ts, '%d/%m/%Y')"]
GRANULES += ["time_bucket(interval 2 hour, ts)"]
TOPS = [
    "select id, {2} as v from {0}",
    "select s.*, {2} as v from {0}",
    "select {1} as g, count(*) as n from {0} group by 1",
    "select {1} as g, {2} as v, sum(s.x) as total from {0} group by all",
    "select count(*) as n, max({2}) as v from {0} group by {1}",
    "select {2} as v, count(*) as n from {0} group by 1",
]


def a_query(random):
    lookup = random.choice(LOOKUPS)
    lookup = f"(from {lookup})" if lookup.endswith("(name, k)") else lookup
    joins = random.choice(JOINS).format(random.choice(DRIVERS), lookup, random.choice(["", "left"]))
    kind = random.choice(["", "left", "left", "semi", "anti"])
    onward = random.choice(ONWARD).format(kind)
    values = ["a.name", "a::text"]
    if " r " in onward[:14] and "where" not in onward[:5] and kind in ("", "left"):
        values += ["r.note"] * 3
    top = random.choice(TOPS)
    return top.format(f"{joins} {onward}", random.choice(GRANULES), random.choice(values))


def literal(value):
    return "null" if value is None else repr(value)


def insert(random, table):
    values = ", ".join(literal(random.choice(choices)) for choices in VALUES[table].values())
    return f"insert into {table} ({', '.join(VALUES[table])}) values ({values})"


def a_change(random):
    table = random.choice(["t", "l", "l", "r", "r"])
    column, choices = random.choice(list(VALUES[table].items()))
    update = f"update {table} set {column} = {literal(random.choice(choices))}"
    one_row = f"rowid = {random.randrange(1, 8)}"
    return random.choice(
        [
            insert(random, table),
            f"delete from {table} where {one_row}",
            f"{update} where {one_row}",
            f"{update} where {one_row}",
            f"{update} where rowid % 3 = {random.randrange(3)}",
        ]
    )


@pytest.mark.usefixtures("patch_files")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_incremental_result_is_that_of_the_whole_tables(sandbox, sqlite, seed):
    random = Random(seed)
    shop = Shop(sandbox, sqlite).fill([]).widen()
    sqlite.execute(*(insert(random, table) for table in ["t"] * 12 + ["l", "r"] * 4))
    queries = {f"q{n}": a_query(random) for n in range(10)}
    shop.define(CUTS[seed % len(CUTS)], **queries).run()

    for _ in range(5):
        shop.run(*(a_change(random) for _ in range(random.choice([1, 1, 2, 4]))))
        shop.check()
