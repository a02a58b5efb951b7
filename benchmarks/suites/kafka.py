"""A first load of JSON messages from librdkafka's mock cluster, a million of them at scale 1."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path

from benchmarks import lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative

SCALE = 1
TOPIC = "lineitem"


def cases(bench: Bench, scale: float) -> list[Case]:
    count = ceil(1_000_000 * scale)

    def load(folder: Path, messages: int) -> Sample:
        with _topic(messages) as (address, totals):
            table = {"source": {"connection": "bus", "topic": TOPIC}}
            connections = {"bus": {"url": f"kafka://{address}"}}
            ours.write_files(folder, {"connections": connections, "tables": {"lineitem": table}})
            sample = ours.run(folder)
        lineitem.check_output(folder, totals)
        return sample

    def loop(folder: Path) -> Sample:
        (folder / lineitem.OUTPUT).mkdir(parents=True)
        command = [bench.peers / "python", lineitem.PROGRAMS / "kafka_pandas.py"]
        with _topic(count) as (address, totals):
            sample = timed(folder, *command, address, TOPIC, lineitem.OUTPUT)
        lineitem.check_output(folder, totals)
        return sample

    return [
        Case("cli", "`seg-assets run`", lambda folder: load(folder, count), [Faster("pandas", 2)]),
        Case("pandas", "`poll`, `json.loads`, a DataFrame and `to_parquet`", loop),
        Case(
            "cli-3x",
            "`seg-assets run`, three times the messages",
            lambda folder: load(folder, 3 * count),
            [Relative("cli", 1.25, "megabytes")],
        ),
    ]


@contextmanager
def _topic(count: int) -> Iterator[tuple[str, list[int]]]:
    """In a process of its own, whose memory counts for no case."""
    command = [sys.executable, "-m", "benchmarks.programs.kafka_topic", TOPIC, str(count)]
    root, pipe = lineitem.PROGRAMS.parents[1], subprocess.PIPE
    with subprocess.Popen(command, cwd=root, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdout
        if not (ready := server.stdout.readline().split()):
            raise CaseError("the mock cluster did not start")
        yield ready[0], [count, int(ready[1])]
