"""A first load of many CSV files of 100 rows, 2,000 of them at scale 1."""

from math import ceil
from pathlib import Path

from benchmarks import files
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Faster, Relative

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    count = ceil(2_000 * scale)

    def peer(folder: Path, *program: str) -> Sample:
        return files.load_by_peer(folder, bench.peers, bench.small_files(count), *program)

    return [
        Case(
            "cli",
            "`seg-assets run`, `auto`",
            lambda folder: files.load(folder, bench.small_files(count)),
            [Faster("dlt", 2), Faster("dlt-pyarrow", 2), Relative("duckdb")],
        ),
        Case(
            "dlt",
            "dlt's filesystem source, `read_csv_duckdb` to Arrow",
            lambda folder: peer(folder, "dlt_files", "duckdb"),
        ),
        Case(
            "dlt-pyarrow",
            "dlt's filesystem source, with `pyarrow.csv` as its reader",
            lambda folder: peer(folder, "dlt_files", "pyarrow"),
        ),
        Case("duckdb", "DuckDB's `read_csv` on a glob", lambda folder: peer(folder, "duckdb_csv")),
    ]
