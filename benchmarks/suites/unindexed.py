"""500 segments on `l_shipdate`, which has no index, from PostgreSQL."""

from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks import ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database

SCALE = 1
SEGMENTS = 500
# Ten rounds on each connection, so that none stands idle at the end.
SAMPLED = min(10 * peers.CONNECTIONS, SEGMENTS)
BY_DATE = {"type": "range", "column": "l_shipdate", "partitions": SEGMENTS}


def cases(bench: Bench, scale: float) -> list[Case]:
    source = partial(bench.database, "postgres", scale)
    return [
        Case(
            "by-date",
            f"`range`, `partitions: {SEGMENTS}`",
            lambda folder: ours.load(folder, source(), BY_DATE),
            [Relative("auto", 2), Faster("query-each", 10)],
        ),
        Case("auto", "`auto`", lambda folder: ours.load(folder, source())),
        Case(
            "query-each",
            f"A query for each segment, {peers.CONNECTIONS} at a time; extrapolated from {SAMPLED}",
            lambda folder: _query_each(folder, bench, source()),
        ),
    ]


def _query_each(folder: Path, bench: Bench, database: Database) -> Sample:
    ((first, last),) = database.rows("select min(l_shipdate), max(l_shipdate) + 1 from lineitem")
    edges = [first + (last - first) * i // SEGMENTS for i in range(SEGMENTS + 1)]
    filters = [f"l_shipdate >= '{a}' and l_shipdate < '{b}'" for a, b in pairwise(edges)]
    sampled = [filters[SEGMENTS * (2 * i + 1) // (2 * SAMPLED)] for i in range(SAMPLED)]
    where = " or ".join(sampled)
    sample = peers.load(folder, bench, database, "query_per_segment", *sampled, where=where)
    # The process starts once, however many queries it runs.
    other_queries = float(sample.stdout) / SAMPLED * (SEGMENTS - SAMPLED)
    return Sample(sample.seconds + other_queries, sample.megabytes)
