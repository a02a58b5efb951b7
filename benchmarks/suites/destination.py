"""From PostgreSQL to another database of the same server."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database, Engine

SCALE = 1

Route = Callable[[Path, Database, Database], Sample]


def cases(bench: Bench, scale: float) -> list[Case]:
    def case(route: Route) -> Callable[[Path], Sample]:
        return partial(copied, bench, scale, "postgres", route)

    def by_dlt(folder: Path, source: Database, target: Database) -> Sample:
        command = [bench.peers / "python", lineitem.PROGRAMS / "dlt_postgres.py"]
        return timed(folder, *command, source.url, target.url, peers.CONNECTIONS)

    targets = [Faster("dlt", 2), Relative("pipe", 1.5)]
    return [
        Case("cli", "`seg-assets run`, into the lake and the destination", case(by_us), targets),
        Case("pipe", "`psql` piped into `psql`", case(_piped)),
        Case("dlt", "dlt, ConnectorX and ADBC", case(by_dlt)),
    ]


def copied(bench: Bench, scale: float, engine: Engine, route: Route, folder: Path) -> Sample:
    source = bench.database("postgres", scale)
    expected = lineitem.totals(source)
    with bench.empty_database(engine, folder) as target:
        sample = route(folder, source, target)
        if (found := lineitem.totals(target)) != expected:
            raise CaseError(f"wrote {found} (rows, quantity), and not {expected}")
    return sample


def by_us(folder: Path, source: Database, target: Database) -> Sample:
    table = {
        "source": {"connection": "tpch", "table": "lineitem"},
        "destination": {"connection": "target"},
    }
    connections = {"tpch": {"url": source.url}, "target": {"url": target.url}}
    ours.write_files(folder, {"connections": connections, "tables": {"lineitem": table}})
    return ours.run(folder)


def _piped(folder: Path, source: Database, target: Database) -> Sample:
    """No route makes the source's primary key."""
    columns = lineitem.SCHEMA.partition("(")[2].partition(",\n    primary key")[0]
    program = lineitem.PROGRAMS / "piped_copy.py"
    return timed(folder, sys.executable, program, source.url, target.url, columns)
