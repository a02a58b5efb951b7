"""Each command on a loaded table, and the other ways in: Parquet, JSON Lines, Excel, a function."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from benchmarks import files, lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample, timed
from benchmarks.targets import Relative

SCALE = 1

ONE_IN = {"parquet": 1, "jsonl": 10, "xlsx": 50}
"""The share of the rows that each format gets."""
GROUPED = "select l_returnflag, sum(l_quantity) from lineitem group by 1"
BY_POLARS = "import polars; polars.read_delta('{}')"
FUNCTION = """\
import pyarrow.parquet as pq
def read(segment):
    return pq.ParquetFile(segment.file).iter_batches()
"""


def cases(bench: Bench, scale: float) -> list[Case]:
    kept = tempfile.TemporaryDirectory(prefix="seg-assets-bench-")

    @cache
    def loaded() -> Path:
        with ours.through("cli"):
            ours.load(home := Path(kept.name), bench.database("postgres", scale))
        return home

    def parts() -> str:
        return f"read_parquet('{loaded() / lineitem.OUTPUT}/_segments/data/*.parquet')"

    def command(*words: str) -> Callable[[Path], Sample]:
        program = ours.SCRIPTS / "seg-assets"
        return lambda folder: timed(folder, program, *words, "-c", loaded() / ours.CONFIG)

    def duckdb(sql: Callable[[], str], path: object) -> Callable[[Path], Sample]:
        program = lineitem.PROGRAMS / "duckdb_copy.py"
        return lambda folder: timed(folder, sys.executable, program, sql(), path)

    def python(statement: Callable[[], str]) -> Callable[[Path], Sample]:
        return lambda folder: timed(folder, sys.executable, "-c", statement())

    @cache
    def saved(suffix: str) -> files.Files:
        where = f"l_orderkey % {ONE_IN[suffix]} = 0"
        written = "lineitem.csv" if suffix == "xlsx" else f"lineitem.{suffix}"
        duckdb(lambda: f"from {parts()} where {where}", written)(loaded())
        if suffix == "xlsx":
            program = lineitem.PROGRAMS / "csv_to_excel.py"
            timed(loaded(), sys.executable, program, written, "lineitem.xlsx")
        totals = lineitem.totals(bench.database("postgres", scale), where)
        return files.Files(loaded() / f"lineitem.{suffix}", totals)

    def by_function(folder: Path) -> Sample:
        (folder / "loading.py").write_text(FUNCTION)
        shutil.copytree(loaded() / lineitem.OUTPUT / "_segments/data", folder / "inbox")
        source = {"function": "loading:read", "path": "inbox", "settle_seconds": 0}
        ours.write_files(folder, {"tables": {"lineitem": {"source": source}}})
        sample = ours.run(folder)
        lineitem.check_output(folder, saved("parquet").totals)
        return sample

    def pair(
        name: str, text: str, own: Callable[[Path], Sample], peer: Callable[[Path], Sample]
    ) -> list[Case]:
        return [
            Case(name, text, own, [Relative(f"{name}-peer")]),
            Case(f"{name}-peer", "Its peer", peer),
        ]

    def copied(suffix: str) -> Callable[[Path], Sample]:
        return duckdb(lambda: f"from '{saved(suffix).path}'", "copy.parquet")

    def load(suffix: str, folder: Path) -> Sample:
        return files.load(folder, saved(suffix))

    return [
        *(Case(name, f"`{name}`", command(name)) for name in ("plan", "status", "clean", "verify")),
        Case("unchanged", "`run`, with no change", command("run")),
        *pair(
            "query",
            "`query`, against DuckDB",
            command("query", GROUPED),
            duckdb(lambda: GROUPED.replace("lineitem", parts()), "result.csv"),
        ),
        *pair(
            "export",
            "`export` as CSV, against DuckDB",
            command("export", "lineitem", "all.csv"),
            duckdb(lambda: f"from {parts()}", "all.csv"),
        ),
        *pair(
            "read",
            "`read_table`, against Polars",
            python(lambda: f"import seg_assets; seg_assets.read_table('lineitem', '{loaded()}')"),
            python(lambda: BY_POLARS.format(loaded() / lineitem.OUTPUT)),
        ),
        *pair(
            "parquet", "A Parquet file, against DuckDB", partial(load, "parquet"), copied("parquet")
        ),
        *pair(
            "jsonl",
            "A tenth as JSON Lines, against DuckDB",
            partial(load, "jsonl"),
            copied("jsonl"),
        ),
        *pair(
            "excel",
            "A fiftieth as a workbook, against Polars",
            partial(load, "xlsx"),
            lambda folder: files.load_by_peer(folder, bench.peers, saved("xlsx"), "polars_excel"),
        ),
        Case(
            "function",
            "A function that yields Arrow batches",
            by_function,
            [Relative("parquet-peer")],
        ),
    ]
