"""From PostgreSQL into a new table of the other engines."""

from functools import partial
from pathlib import Path

from benchmarks import lineitem, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample, timed
from benchmarks.suites.destination import by_us, copied
from benchmarks.targets import Relative
from seg_assets_tests.servers import Database, Engine

SCALE = 0.1


def cases(bench: Bench, scale: float) -> list[Case]:
    def by_duckdb(folder: Path, source: Database, target: Database) -> Sample:
        command = [bench.peers / "python", lineitem.PROGRAMS / "duckdb_between.py"]
        return timed(folder, *command, source.url, target.url, peers.CONNECTIONS)

    def by_pg8000(folder: Path, source: Database, target: Database) -> Sample:
        return by_us(folder, source, lineitem.by_pg8000(target))

    routes: dict[str, Engine] = {"mariadb": "mariadb", "sqlite": "sqlite", "pg8000": "postgres"}
    return [
        case
        for name, engine in routes.items()
        for case in (
            Case(
                name,
                "`seg-assets run`, into the lake and the destination",
                partial(copied, bench, scale, engine, by_pg8000 if name == "pg8000" else by_us),
                [Relative(f"{name}-duckdb")],
            ),
            Case(
                f"{name}-duckdb",
                "DuckDB's extensions for both engines",
                partial(copied, bench, scale, engine, by_duckdb),
            ),
        )
    ]
