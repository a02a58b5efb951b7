"""A second run from PostgreSQL, after an update and a vacuum. Each case has a copy of the table."""

from pathlib import Path

from benchmarks import lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database

SCALE = 1
NEWEST = "l_orderkey > (select max(l_orderkey) * 99 / 100 from lineitem)"
BY_KEY = {"type": "range", "column": "l_orderkey", "partitions": 100}
# About one row in 4,000, evenly spread: every segment changes and the table hardly grows.
SCATTERED = "l_orderkey % 4000 = 1 and l_linenumber = 1"


def cases(bench: Bench, scale: float) -> list[Case]:
    def first_load(folder: Path) -> Sample:
        with bench.scratch_copy(scale) as database:
            lineitem.settle(database)
            return ours.load(folder, database)

    def refresh(folder: Path, where: str, cut: ours.Segmentation = ours.AUTO) -> Sample:
        with bench.scratch_copy(scale) as database:
            ours.load(folder, database, cut)
            _change(database, where)
            return ours.load(folder, database, cut)

    def refresh_all(folder: Path) -> Sample:
        sample = refresh(folder, SCATTERED)
        if unchanged := ours.segments(sample)["unchanged"]:
            raise CaseError(f"{unchanged} segments were unchanged, so not all were timed")
        return sample

    def reload(folder: Path) -> Sample:
        with bench.scratch_copy(scale) as database:
            _change(database, NEWEST)
            return peers.load(folder, bench, database, "duckdb_postgres")

    return [
        Case(
            "newest",
            "Refresh after the newest 1% of rows changed, `range` on `l_orderkey`",
            lambda folder: refresh(folder, NEWEST, BY_KEY),
            [Faster("duckdb", 3)],
        ),
        Case(
            "newest-auto",
            "The same with `auto`. PostgreSQL puts the new versions in gaps all over the table",
            lambda folder: refresh(folder, NEWEST),
            [Faster("duckdb", 3)],
        ),
        Case("duckdb", "Full reload by DuckDB's postgres extension", reload),
        Case("all", "Refresh after every segment changed", refresh_all, [Relative("first", 1.15)]),
        Case("first", "Our first load", first_load),
    ]


def _change(database: Database, where: str) -> None:
    database.execute(f"update lineitem set l_quantity = l_quantity + 1 where {where}")
    lineitem.settle(database)
