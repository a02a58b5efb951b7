"""A first load from OpenSearch, which has to be on the PATH."""

import sys
from pathlib import Path

from benchmarks import lineitem, ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Relative

SCALE = 0.1


def cases(bench: Bench, scale: float) -> list[Case]:
    def load(folder: Path) -> Sample:
        server, totals = bench.search(scale)
        table = {"source": {"connection": "search", "table": "lineitem"}}
        connections = {"search": {"url": server.url}}
        ours.write_files(folder, {"connections": connections, "tables": {"lineitem": table}})
        sample = ours.run(folder)
        lineitem.check_output(folder, totals)
        return sample

    def floor(folder: Path) -> Sample:
        server, (rows, _) = bench.search(scale)
        program = lineitem.PROGRAMS / "scroll_to_nowhere.py"
        sample = timed(folder, sys.executable, program, server.port, peers.CONNECTIONS)
        if int(sample.stdout) != rows:
            raise CaseError(f"scrolled {int(sample.stdout)} documents of {rows}")
        return sample

    return [
        Case("cli", "`seg-assets run`, `auto`", load, [Relative("floor")]),
        Case("floor", f"A scroll to nowhere in {peers.CONNECTIONS} slices", floor),
    ]
