"""Memory from PostgreSQL, as the table and the segment grow. "The same" is within a tenth."""

from functools import partial

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.targets import Relative, Target, Under

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    source = partial(bench.database, "postgres")
    bounded = Under(300, "megabytes")
    the_same: list[Target] = [bounded, Relative("base", 1.1, "megabytes")]
    return [
        Case("base", "`auto`", lambda folder: ours.load(folder, source(scale)), [bounded]),
        Case(
            "ten-times",
            "`auto`, ten times the rows",
            lambda folder: ours.load(folder, source(scale * 10)),
            the_same,
        ),
        Case(
            "one-segment",
            "The whole table as one segment",
            lambda folder: ours.load(folder, source(scale), {"type": "auto", "active": False}),
            the_same,
        ),
    ]
