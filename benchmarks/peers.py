"""The peers, each a program under `programs/` that runs in their environment."""

import os
from pathlib import Path

from benchmarks import lineitem
from benchmarks.bench import Bench
from benchmarks.process import Sample, timed
from seg_assets_tests.servers import Database

# A peer that can read in parallel gets a connection for each core.
CONNECTIONS = len(os.sched_getaffinity(0))


def load(
    folder: Path,
    bench: Bench,
    database: Database,
    program: str,
    *arguments: str,
    where: str = "true",
) -> Sample:
    """Run `program URL OUTPUT CONNECTIONS ARGUMENTS…`, and check that it wrote the rows `where`."""
    (folder / lineitem.OUTPUT).mkdir(parents=True)
    expected = lineitem.totals(database, where)
    command = [bench.peers / "python", lineitem.PROGRAMS / f"{program}.py"]
    sample = timed(folder, *command, database.url, lineitem.OUTPUT, CONNECTIONS, *arguments)
    lineitem.check_output(folder, expected)
    return sample
