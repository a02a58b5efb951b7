"""Commands that should answer at once."""

from pathlib import Path

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Under

SCALE = 0.01


def cases(bench: Bench, scale: float) -> list[Case]:
    def plan(folder: Path) -> Sample:
        ours.write_project(folder, bench.database("postgres", scale))
        sample = ours.cli(folder, "plan")
        if not ours.segments(sample):
            raise CaseError("the plan has no segments")
        return sample

    return [
        Case(
            "help",
            "`seg-assets --help`",
            lambda folder: timed(folder, ours.SCRIPTS / "seg-assets", "--help"),
            [Under(0.3, "seconds")],
        ),
        Case("plan", "`seg-assets plan`, a small PostgreSQL table", plan, [Under(1, "seconds")]),
    ]
