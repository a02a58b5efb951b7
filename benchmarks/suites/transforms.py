"""A mapping, a monthly aggregate and a join on `lineitem` in the lake, by month of shipping."""

import json
import sqlite3
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import lakes, lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative

SCALE = 10
MAPPING = """
select l_orderkey, l_linenumber, l_partkey, l_shipdate, l_quantity, lower(l_shipmode) as mode,
    l_extendedprice * (1 - l_discount) as revenue, l_receiptdate > l_commitdate as late
from lineitem where l_quantity > 1
"""
AGGREGATE = """
select date_trunc('month', l_shipdate) as month, l_returnflag, l_linestatus, count(*) as items,
    sum(l_quantity) as quantity, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem group by all
"""
CHOICES = {
    "mapping": ("the mapping", {"mapping": MAPPING}),
    "aggregate": ("the aggregate", {"aggregate": AGGREGATE}),
    "both": ("both", {"mapping": MAPPING, "aggregate": AGGREGATE}),
}
JOINED = """
select date_trunc('month', l_shipdate) as month, priority, sum(l_extendedprice) as price
from lineitem left join orders on l_orderkey = o_orderkey group by all
"""
ORDERS = """
create table orders (o_orderkey integer primary key, priority integer, note text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 100000)
insert into orders select i, i % 5, 'note ' || i from n
"""
# `lineitem` once more, as a transform whose SQL can change one row in a thousand in every file.
ITEMS = """
select l_shipdate, l_returnflag, l_linestatus, l_extendedprice, l_discount,
    l_quantity + {quantity} as l_quantity, l_suppkey + {supplier} as l_suppkey
from lineitem
"""
SCATTERED = "(l_partkey % 1000 = 0)::int"
# How many partitions a case has to compute.
NO_MONTH, MONTHS_OF_AN_ORDER, EVERY_MONTH = range(1), range(1, 6), range(80, 85)

Queries = Mapping[str, str]


def cases(bench: Bench, scale: float) -> list[Case]:
    def prepare(queries: Queries, folder: Path) -> None:
        lakes.put(bench.lakes(scale).first, folder)
        lakes.write_project(folder, queries)
        _warm(folder)

    def first(queries: Queries, folder: Path) -> Sample:
        prepare(queries, folder)
        return _checked(ours.run(folder, *queries), queries, folder)

    def changed(queries: Queries, folder: Path) -> Sample:
        prepare(queries, folder)
        ours.run(folder, *queries)
        lakes.put(bench.lakes(scale).changed, folder)
        _warm(folder)
        sample = ours.run(folder, *queries)
        for table in json.loads(sample.stdout)["tables"]:
            if (read := table["segments"]["read"]) != 1:
                raise CaseError(f"{table['name']} computed {read} partitions, and not one")
        return _checked(sample, queries, folder)

    def duckdb(queries: Queries, folder: Path) -> Sample:
        prepare(queries, folder)
        command = (bench.peers / "python", lineitem.PROGRAMS / "duckdb_query.py", lineitem.OUTPUT)
        sample = timed(folder, *command, json.dumps(queries), peers.CONNECTIONS)
        return _checked(sample, queries, folder)

    return [
        case
        for name, (what, queries) in CHOICES.items()
        for case in (
            Case(
                f"{name}-first",
                f"First build of {what}",
                partial(first, queries),
                [Relative(f"{name}-duckdb", 1.3)],
            ),
            Case(
                f"{name}-changed",
                f"Build of {what} after one month changed",
                partial(changed, queries),
                [Faster(f"{name}-duckdb", 5)],
            ),
            Case(f"{name}-duckdb", f"DuckDB, {what} to Parquet", partial(duckdb, queries)),
        )
    ] + [*_lookup_cases(bench, scale), *_scattered_cases(bench, scale)]


def _lookup_cases(bench: Bench, scale: float) -> list[Case]:
    def after(change: str, partitions: range, options: Sequence[str], folder: Path) -> Sample:
        def load_orders(sql: str) -> None:
            with closing(sqlite3.connect(folder / "orders.db")) as database:
                database.executescript(sql)
            ours.cli(folder, "run", "orders")

        lakes.put(bench.lakes(scale).first, folder)
        lakes.write_project(folder, {"joined": JOINED})
        project = json.loads((folder / ours.CONFIG).read_text())
        project["connections"]["shop"] = {"url": f"sqlite:///{folder / 'orders.db'}"}
        project["tables"]["orders"] = {"source": {"connection": "shop", "table": "orders"}}
        ours.write_files(folder, project)
        load_orders(ORDERS)
        ours.cli(folder, "run", "joined")
        load_orders(change)
        return _rebuilt(folder, "joined", partitions, options)

    unused = "update orders set note = 'new'"
    used = "update orders set priority = 9 where o_orderkey = 1"
    return [
        Case(
            "lookup-unused",
            "A join, after an unused column of its lookup changed",
            partial(after, unused, NO_MONTH, ()),
            [Relative("lookup-full")],
        ),
        Case(
            "lookup-row",
            "The same, after a used column changed in one row",
            partial(after, used, MONTHS_OF_AN_ORDER, ()),
            [Relative("lookup-full")],
        ),
        Case("lookup-full", "The same, with --full", partial(after, used, EVERY_MONTH, ["--full"])),
    ]


def _scattered_cases(bench: Bench, scale: float) -> list[Case]:
    def after(column: str, partitions: range, options: Sequence[str], folder: Path) -> Sample:
        def write_items(**changes: str) -> None:
            items = ITEMS.format_map({"quantity": "0", "supplier": "0"} | changes)
            aggregate = AGGREGATE.replace("from lineitem", "from items")
            lakes.write_project(folder, {"items": items, "aggregate": aggregate})
            ours.cli(folder, "run", "items")

        lakes.put(bench.lakes(scale).first, folder)
        write_items()
        ours.cli(folder, "run", "aggregate")
        write_items(**{column: SCATTERED})
        return _rebuilt(folder, "aggregate", partitions, options)

    return [
        Case(
            "scattered-unused",
            "The aggregate, after an unused column changed in 0.1% of the rows of every file",
            partial(after, "supplier", NO_MONTH, ()),
            [Relative("scattered-full")],
        ),
        Case(
            "scattered-used",
            "The same, for a used column",
            partial(after, "quantity", range(1, EVERY_MONTH.stop), ()),
            [Relative("scattered-full", 1.15)],
        ),
        Case(
            "scattered-full",
            "The same, with --full",
            partial(after, "quantity", EVERY_MONTH, ["--full"]),
        ),
    ]


def _rebuilt(folder: Path, name: str, partitions: range, options: Sequence[str]) -> Sample:
    """Time a transform's run, which has to compute so many partitions and give the right rows."""
    _warm(folder)
    sample = ours.cli(folder, "run", name, *options)
    if (read := ours.segments(sample)["read"]) not in partitions:
        raise CaseError(f"{name} computed {read} partitions, and not a number in {partitions}")
    ours.cli(folder, "verify", name)
    return sample


def _checked(sample: Sample, queries: Queries, folder: Path) -> Sample:
    timed(folder, sys.executable, lineitem.PROGRAMS / "same_as_query.py", json.dumps(queries))
    return sample


def _warm(folder: Path) -> None:
    """Every case reads its input from the page cache."""
    for path in (folder / "lake").rglob("*.parquet"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass
