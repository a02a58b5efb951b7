"""Thirty refreshes in a row from PostgreSQL, each after scattered changes.

The first five are compared with the last five, since a refresh that empties `(recent)` is slower.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks import changes, lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample, timed
from benchmarks.targets import Relative

SCALE = 1
DAYS, COMPARED = 30, 5


def cases(bench: Bench, scale: float) -> list[Case]:
    @cache
    def month(share: float) -> list[Sample]:
        with (
            TemporaryDirectory() as name,
            bench.scratch_copy(bench.database("postgres", scale)) as database,
        ):
            folder, samples = Path(name), []
            ours.load(folder, database)
            for day in range(1, DAYS + 1):
                changes.scatter(database, share, day)
                sample = ours.load(folder, database)
                samples.append(replace(sample, files=_files_in_use(folder)))
            return samples

    def days(share: float, chosen: slice) -> Sample:
        samples = month(share)[chosen]
        seconds, megabytes = mean(s.seconds for s in samples), max(s.megabytes for s in samples)
        return Sample(seconds, megabytes, files=max(s.files for s in samples))

    def pair(share: float) -> list[Case]:
        first = f"first-{share * 100:g}"
        return [
            Case(
                f"last-{share * 100:g}",
                f"The last {COMPARED} of {DAYS} refreshes, each after {share:.1%} changed",
                lambda _: days(share, slice(-COMPARED, None)),
                [Relative(first, 1), Relative(first, 1, "files")],
            ),
            Case(first, f"The first {COMPARED}", lambda _: days(share, slice(COMPARED))),
        ]

    return [*pair(0.001), *pair(0.01)]


def _files_in_use(folder: Path) -> int:
    """The data files, proofs and patches of the table's current version."""
    count = lineitem.PROGRAMS / "files_in_use.py"
    return int(timed(folder, sys.executable, count, lineitem.OUTPUT).stdout)
