"""Loading and serialising the Dagster definitions of many tables, each with its schedule."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample, timed
from benchmarks.targets import Relative, Under

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    few, many = round(100 * scale), round(1000 * scale)
    linear = [Relative("few", 10), Relative("few", 10, "bytes")]
    return [
        Case("few", f"{few:,} tables", partial(_load, tables=few)),
        Case(
            "many", f"{many:,} tables", partial(_load, tables=many), [Under(10, "seconds"), *linear]
        ),
    ]


def _load(folder: Path, tables: int) -> Sample:
    settings = {
        f"t{n}": {"source": {"connection": "db", "table": f"t{n}"}, "schedule": "0 2 * * *"}
        for n in range(tables)
    }
    ours.write_files(folder, {"connections": {"db": {"url": "sqlite:///db"}}, "tables": settings})
    sample = timed(folder, sys.executable, lineitem.PROGRAMS / "load_definitions.py", ours.CONFIG)
    return replace(sample, bytes=int(sample.stdout))
