"""Memory from one CSV file, as the file grows. "The same" is within a tenth."""

from benchmarks import files
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.targets import Relative, Under

SCALE = 1


def cases(bench: Bench, scale: float) -> list[Case]:
    bounded = Under(300, "megabytes")
    return [
        Case("base", "`auto`", lambda folder: files.load(folder, bench.csv(scale)), [bounded]),
        Case(
            "ten-times",
            "`auto`, a file ten times larger",
            lambda folder: files.load(folder, bench.csv(scale * 10)),
            [bounded, Relative("base", 1.1, "megabytes")],
        ),
    ]
