"""A mapping and a monthly aggregate on `lineitem` in the lake, segmented by month of shipping."""

import json
import sys
from collections.abc import Mapping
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
    ]


def _checked(sample: Sample, queries: Queries, folder: Path) -> Sample:
    timed(folder, sys.executable, lineitem.PROGRAMS / "same_as_query.py", json.dumps(queries))
    return sample


def _warm(folder: Path) -> None:
    """Every case reads its input from the page cache."""
    for path in (folder / lineitem.OUTPUT).rglob("*.parquet"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass
