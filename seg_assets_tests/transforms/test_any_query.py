"""Whatever the query, the data, the cut and the changes, a transform equals its query."""

import os
from random import Random

import pytest

from seg_assets_tests.transforms.shop import BY_ID, BY_KEY, BY_TIME, Shop

SEEDS = range(int(os.environ.get("TRANSFORM_SEEDS", "3")))
CUTS = [BY_KEY, BY_ID, BY_TIME, {"type": "lines", "chunksize": 4}, {"type": "auto"}]
TIMES = [None, "2023-12-31 23:59:59.999999", "2024-01-01 00:00:00", "2024-01-01 00:30:00"]
TIMES += [
    "2024-01-20 12:00:00",
    "2024-03-31 02:30:00",
    "2024-03-31 03:10:00",
    "2024-10-27 02:30:00",
]
LAYERS = [
    "select * from {} s where x > 0",
    "select * replace (x * 2 as x) from {} s",
    "select * replace (ts + interval 20 day as ts) from {} s",
    "select id, ts::date as ts, k, x from {} s",
    "select id, ts::timestamptz as ts, k, x from {} s",
    "with c as (from {}) select id, ts, k, x from c",
    "select s.* from {} s join l using (k)",
    "select id, ts, name as k, x from {} s left join l using (k)",
    "select id, ts, k, x from {} s right join l using (k)",
    "select id, ts, k, x from l right join {} s using (k)",
    "select id, ts, k, x from {} s full join l using (k)",
    "select * from {} s anti join l using (k)",
    "select * from {} s where k in (select k from l)",
    "select * from {} s union all select id, ts, k, -x from t",
    "select * from {} s where x >= (select avg(x) from t)",
    "select s.* from {} s join t on s.x = t.id",
    "select distinct 0 as id, ts, k, x from {} s",
    "select * from {} s order by all limit 5",
    "select id, ts, k, lag(x) over (partition by k order by id, ts, x) as x from {} s",
    "select min(id) as id, date_trunc('day', ts) as ts, k, max(x) as x from {} s group by all",
]
GRANULES = ["ts", "ts::date", "date_trunc('year', ts::date)", "date_trunc('hour', ts)"]
GRANULES += ["date_trunc('month', ts)", "date_trunc('week', ts)", "k", "year(ts)"]
GRANULES += ["strftime(ts, '%Y-%m')", "strftime(ts, '%y %H')", "time_bucket(interval 5 hour, ts)"]
TOPS = [
    "select * from {0} s",
    "select {1} as g, count(*) as n, sum(x) as total from {0} s group by 1",
    "select k as other, {1}, count(distinct x), avg(x) from {0} s group by all",
    "select max(k) as k, sum(x) as total from {0} s group by {1} having count(*) > 1",
    "select * from (select {1} as g, min(x) as x from {0} s group by g) where x < 2",
    "select {1} as g, count(*) as n from {0} s group by rollup (1)",
]


def a_query(random, table):
    for _ in range(random.choice([0, 1, 1, 2])):
        table = f"({random.choice(LAYERS).format(table)})"
    return random.choice(TOPS).format(table, random.choice(GRANULES))


def a_row(random, number):
    key, amount = random.choice(["a", "b", "c", None]), random.choice([None, -1, 0, 1, 2, 3])
    return number, random.choice(TIMES), key, amount


@pytest.mark.usefixtures("patch_files")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_incremental_result_is_that_of_the_whole_tables(sandbox, sqlite, seed):
    random = Random(seed)
    shop = Shop(sandbox, sqlite).fill([a_row(random, n) for n in range(14)])
    queries = {f"q{n}": a_query(random, random.choice(["t", "t", "step"])) for n in range(8)}
    step, zone = random.choice(LAYERS).format("t"), random.choice(["UTC", "Europe/Paris"])
    shop.define(CUTS[seed % len(CUTS)], zone=zone, step=step, **queries)

    for _ in range(3):
        shop.run()
        shop.check()
        gone = random.sample(range(18), 3)
        sqlite.execute(f"delete from t where id in {tuple(gone)}")
        sqlite.insert("t", [a_row(random, n) for n in gone[: random.randrange(4)]])
        if random.random() < 0.3:
            sqlite.execute(f"update t set x = -x where id % 4 = {random.randrange(4)}")
        if random.random() < 0.4:
            sqlite.execute("insert into l values ('b', 'B')")
