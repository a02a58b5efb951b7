"""A first load of one CSV file, 770 MB at scale 1."""

from pathlib import Path

from benchmarks import files
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Faster, Relative

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    def peer(folder: Path, *program: str) -> Sample:
        return files.load_by_peer(folder, bench.peers, bench.csv(scale), *program)

    return [
        Case(
            "cli",
            "`seg-assets run`, `auto`",
            lambda folder: files.load(folder, bench.csv(scale)),
            [Relative("duckdb", 1), Relative("polars"), Faster("dlt", 2), Faster("dlt-pyarrow", 2)],
        ),
        Case("duckdb", "DuckDB's `read_csv`", lambda folder: peer(folder, "duckdb_csv")),
        Case("polars", "Polars' `scan_csv`", lambda folder: peer(folder, "polars_csv")),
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
    ]
