"""A refresh from PostgreSQL through a slow link, and the bytes that the server sends for it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import changes, ours, peers
from benchmarks.bench import Bench
from benchmarks.link import through_link
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database

SCALE = 1
MEGABITS, MILLISECONDS = 100, 20

_through_link = partial(through_link, megabits=MEGABITS, milliseconds=MILLISECONDS)


def cases(bench: Bench, scale: float) -> list[Case]:
    return [
        *_cases(bench, "", partial(bench.database, "postgres", scale)),
        *_cases(bench, "narrow-", partial(bench.narrow, scale)),
    ]


def _cases(bench: Bench, prefix: str, source: Callable[[], Database]) -> Iterator[Case]:
    def refresh(folder: Path, share: float) -> Sample:
        with bench.scratch_copy(source()) as database:
            ours.load(folder, database)
            changes.scatter(database, share)
            return _through_link(database, partial(ours.load, folder))

    def first_load(folder: Path) -> Sample:
        return _through_link(source(), partial(ours.load, folder))

    def reload(folder: Path) -> Sample:
        load = partial(peers.load, folder, bench, program="duckdb_postgres")
        return _through_link(source(), load)

    duckdb, first = f"{prefix}duckdb", f"{prefix}first"
    for share in (0.001, 0.01):
        yield Case(
            f"{prefix}scattered-{share * 100:g}",
            f"Refresh after {share:.1%} of the rows changed at random, at {MEGABITS} Mbit/s with "
            f"a round trip of {MILLISECONDS} ms",
            partial(refresh, share=share),
            [Faster(duckdb, 10), Relative(first, 0.1, "bytes")],
        )
    yield Case(duckdb, "Full reload by DuckDB's postgres extension, on the same link", reload)
    yield Case(first, "Our first load, on the same link", first_load, [Relative(duckdb)])
