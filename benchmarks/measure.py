"""Run the cases of a suite in turns, so that a slow spell of the machine falls on all alike."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import get_args

from benchmarks.process import CaseError, Sample
from benchmarks.targets import Quantity, Target


@dataclass(frozen=True)
class Case:
    """One row of a report. `run` gets an empty folder, and checks what it wrote there."""

    name: str
    description: str
    run: Callable[[Path], Sample]
    targets: Sequence[Target] = ()


def measure(cases: Sequence[Case], repeat: int) -> dict[str, Sample]:
    """The median of each case, by name. A case that fails once is reported and left out."""
    samples: dict[str, list[Sample]] = {case.name: [] for case in cases}
    for turn in range(1, repeat + 1):
        for case in [case for case in cases if case.name in samples]:
            try:
                with tempfile.TemporaryDirectory(prefix="seg-assets-bench-") as folder:
                    sample = case.run(Path(folder))
            except (CaseError, FileNotFoundError) as error:
                del samples[case.name]
                outcome = f"failed: {error}"
            else:
                samples[case.name].append(sample)
                outcome = f"{sample.seconds:.2f} s, {sample.megabytes:.0f} MB"
            print(f"[{turn}/{repeat}] {case.name}: {outcome}", file=sys.stderr)
    return {
        name: Sample(**{q: median(getattr(s, q) for s in runs) for q in get_args(Quantity)})
        for name, runs in samples.items()
    }
