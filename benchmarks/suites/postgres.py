"""A first load from PostgreSQL."""

import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks import lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    source = partial(bench.database, "postgres", scale)
    return [
        Case(
            "cli",
            "`seg-assets run`, `auto`",
            lambda folder: ours.load(folder, source()),
            [
                Faster("dlt", 2),
                Faster("connectorx", 1.5),
                Relative("duckdb", 1.35),
                Relative("floor"),
            ],
        ),
        Case(
            "floor",
            f"`COPY` to nowhere on {peers.CONNECTIONS} connections",
            lambda folder: _floor(folder, source()),
        ),
        Case(
            "duckdb",
            "DuckDB's postgres extension",
            lambda folder: peers.load(folder, bench, source(), "duckdb_postgres"),
        ),
        Case(
            "connectorx",
            f"ConnectorX, {peers.CONNECTIONS} partitions",
            lambda folder: peers.load(folder, bench, source(), "connectorx_parquet"),
        ),
        Case(
            "dlt",
            f"dlt, ConnectorX backend, {peers.CONNECTIONS} partitions",
            lambda folder: peers.load(folder, bench, source(), "dlt_pipeline", "connectorx"),
        ),
    ]


def _floor(folder: Path, database: Database) -> Sample:
    rows, _ = lineitem.totals(database)
    ((pages,),) = database.rows("select relpages from pg_class where relname = 'lineitem'")
    edges = [pages * i // peers.CONNECTIONS for i in range(peers.CONNECTIONS + 1)]
    filters = [f"ctid >= '({a},0)' and ctid < '({b},0)'" for a, b in pairwise(edges)]
    program = lineitem.PROGRAMS / "copy_to_nowhere.py"
    sample = timed(folder, sys.executable, program, database.url, *filters)
    if int(sample.stdout) != rows:
        raise CaseError(f"copied {int(sample.stdout)} rows of {rows}")
    return sample
