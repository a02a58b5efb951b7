"""A whole PostgreSQL database: 300 tables of 50 to 2,000 rows, ten times as many, and one large."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from benchmarks import lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.link import through_link
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Database

SCALE = 1
TABLES, LARGE_ROWS = 300, 2_000_000
MEGABITS, MILLISECONDS = 1000, 20
LAKE = "lake"
DLT_BACKENDS = ("pyarrow", "connectorx")

Load = Callable[[Path, Database], Sample]

_TABLE = """
create table {name} (id bigint primary key, customer integer, quantity integer,
    amount numeric(12, 2), status text, note text, day date, changed_at timestamp);
insert into {name} select n, n * 7919 % 1000, (n + {rows}) % 50, n * 31 % 100000 / 100.0,
    (array['open', 'paid', 'sent'])[n % 3 + 1], md5('{name}' || n),
    date '2024-01-01' + (n % 700)::int, timestamp '2024-01-01' + n * interval '1 minute'
from generate_series(1, {rows}::bigint) n
"""


def cases(bench: Bench, scale: float) -> list[Case]:
    count, large_rows = max(round(TABLES * scale), 1), round(LARGE_ROWS * scale)
    few, many, mixed = (count, 0), (10 * count, 0), (count, large_rows)
    duckdb = partial(_peer, bench, "duckdb_tables", ())
    dlt = {f"dlt-{b}": partial(_peer, bench, "dlt_database", (b,)) for b in DLT_BACKENDS}

    def on(shape: tuple[int, int], load: Load, *, far: bool = False) -> Callable[[Path], Sample]:
        def run(folder: Path) -> Sample:
            database = bench.made("shop_{}_{}".format(*shape), *_statements(*shape))
            if far:
                sample = through_link(database, partial(load, folder), MEGABITS, MILLISECONDS)
            else:
                sample = load(folder, database)
            _check(folder, database)
            return sample

        return run

    link, large = f"with a round trip of {MILLISECONDS} ms", f"one of {large_rows:,} rows"
    return [
        Case(
            "first",
            f"`seg-assets run`, {count:,} tables",
            on(few, _first),
            [Relative("duckdb", 4), *(Faster(name, 3) for name in dlt)],
        ),
        Case("unchanged", "The same, with no change", on(few, _again), [Relative("duckdb", 2.5)]),
        Case("duckdb", "DuckDB's postgres extension, each table to Parquet", on(few, duckdb)),
        *(Case(name, "dlt's `sql_database`, parallelised", on(few, dlt[name])) for name in dlt),
        Case(
            "link",
            f"`first`, {link}",
            on(few, _first, far=True),
            [Faster(f"link-{name}", 5) for name in dlt],
        ),
        *(Case(f"link-{n}", f"`{n}`, {link}", on(few, dlt[n], far=True)) for n in dlt),
        Case("large", f"`first`, and {large}", on(mixed, _first), [Relative("large-duckdb", 4)]),
        Case("large-duckdb", f"`duckdb`, and {large}", on(mixed, duckdb)),
        Case("many", f"`first`, {10 * count:,} tables", on(many, _first), [Relative("first", 11)]),
        Case("dagster", f"The job `load_shop`, {count:,} tables", on(few, _in_dagster)),
        Case(
            "many-dagster",
            f"The job `load_shop`, {10 * count:,} tables",
            on(many, _in_dagster),
            [Relative("dagster", 11)],
        ),
    ]


def _statements(count: int, large_rows: int) -> Iterator[str]:
    """One for each table, since a transaction can lock only so many."""
    for number in range(count):
        yield _TABLE.format(name=f"t{number:04}", rows=50 + number * 7919 % 1951)
    if large_rows:
        yield _TABLE.format(name=f"t{count // 2:04}_large", rows=large_rows)


def _write_project(folder: Path, database: Database) -> None:
    connections, databases = {"erp": {"url": database.url}}, {"shop": {"connection": "erp"}}
    ours.write_files(folder, {"lake": LAKE, "connections": connections, "databases": databases})


def _first(folder: Path, database: Database) -> Sample:
    _write_project(folder, database)
    return ours.cli(folder)


def _again(folder: Path, database: Database) -> Sample:
    _first(folder, database)
    sample = ours.cli(folder)
    if read := [t["name"] for t in json.loads(sample.stdout)["tables"] if t["segments"]["read"]]:
        raise CaseError(f"{len(read)} unchanged tables were read, such as {read[0]}")
    return sample


def _in_dagster(folder: Path, database: Database) -> Sample:
    """The database is listed beforehand, so that each table has its assets."""
    _write_project(folder, database)
    timed(folder, sys.executable, lineitem.PROGRAMS / "list_databases.py", ours.CONFIG)
    ours.create_dagster_instance(folder)
    return ours.dagster(folder, "job", "execute", "-j", "load_shop")


def _peer(
    bench: Bench, program: str, arguments: tuple[str, ...], folder: Path, database: Database
) -> Sample:
    command = [bench.peers / "python", lineitem.PROGRAMS / f"{program}.py"]
    return timed(folder, *command, database.url, LAKE, peers.CONNECTIONS, *arguments)


def _check(folder: Path, database: Database) -> None:
    program = lineitem.PROGRAMS / "totals_by_table.py"
    found, expected = (
        json.loads(timed(folder, sys.executable, program, LAKE).stdout),
        _totals(database),
    )
    for name in sorted({*found, *expected}):
        if found.get(name) != expected.get(name):
            raise CaseError(f"{name} has the totals {found.get(name)}, not {expected.get(name)}")


@cache
def _totals(database: Database) -> dict[str, list[int]]:
    """Each table's row count and sum of quantities."""
    tables = database.rows("select tablename from pg_tables where schemaname = 'public'")
    selects = [f"select '{name}', count(*), sum(quantity) from {name}" for (name,) in tables]
    queries = (" union all ".join(selects[at : at + 100]) for at in range(0, len(selects), 100))
    return {name: totals for query in queries for name, *totals in database.rows(query)}
