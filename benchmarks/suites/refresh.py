"""A second run from PostgreSQL, after changes and a vacuum. Each case has a copy of the table."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import changes, lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Faster, Relative, Under
from seg_assets_tests.servers import Database

SCALE = 1
NEWEST = "l_orderkey > (select max(l_orderkey) * 99 / 100 from lineitem)"
BY_KEY = {"type": "range", "column": "l_orderkey", "partitions": 100}

Change = Callable[[Database], None]


def cases(bench: Bench, scale: float) -> list[Case]:
    return [
        *_cases(bench, "", partial(bench.database, "postgres", scale)),
        *_cases(bench, "narrow-", partial(bench.narrow, scale)),
    ]


def _cases(bench: Bench, prefix: str, source: Callable[[], Database]) -> Iterator[Case]:
    def first_load(folder: Path) -> Sample:
        with bench.scratch_copy(source()) as database:
            lineitem.settle(database)
            return ours.load(folder, database)

    def refresh(change: Change, cut: ours.Segmentation = ours.AUTO) -> Callable[[Path], Sample]:
        def run(folder: Path) -> Sample:
            with bench.scratch_copy(source()) as database:
                ours.load(folder, database, cut)
                change(database)
                return ours.load(folder, database, cut)

        return run

    def reload(folder: Path) -> Sample:
        with bench.scratch_copy(source()) as database:
            changes.scatter(database, 0.01)
            return peers.load(folder, bench, database, "duckdb_postgres")

    duckdb, first = f"{prefix}duckdb", f"{prefix}first"
    for share in (0.001, 0.01):
        yield Case(
            f"{prefix}scattered-{share * 100:g}",
            f"Refresh after {share:.1%} of the rows were updated, deleted and inserted at random",
            refresh(partial(changes.scatter, share=share)),
            [Faster(duckdb, 2), Under(300, "megabytes")],
        )
    newest = partial(changes.update, where=NEWEST)
    yield Case(
        f"{prefix}newest",
        "Refresh after the newest 1% of the rows changed",
        refresh(newest),
        [Faster(duckdb, 3)],
    )
    yield Case(
        f"{prefix}newest-range",
        "The same, with `range` on `l_orderkey`",
        refresh(newest, BY_KEY),
        [Faster(duckdb, 3)],
    )
    yield Case(duckdb, "Full reload by DuckDB's postgres extension", reload)
    every_row = partial(changes.update, where="true")
    yield Case(
        f"{prefix}all",
        "Refresh after every row changed",
        refresh(every_row),
        [Relative(first, 1.15)],
    )
    yield Case(first, "Our first load", first_load, [Under(300, "megabytes")])
