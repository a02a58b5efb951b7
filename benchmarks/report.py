"""A suite's results as a Markdown table: a row for each case, and one for each further target."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import judge

HEADER = [
    ("Case", "What runs", "Seconds", "Peak MB", "Ratio", "Target"),
    ("---", "---", "---:", "---:", "---", "---"),
]


def table(cases: Sequence[Case], medians: Mapping[str, Sample]) -> str:
    rows = [*HEADER, *(row for case in cases for row in _rows(case, medians))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _rows(case: Case, medians: Mapping[str, Sample]) -> Iterator[tuple[str, ...]]:
    label = (f"`{case.name}`", case.description)
    if (own := medians.get(case.name)) is None:
        yield (*label, "**failed**", "", "", "")
        return
    verdicts = [verdict for target in case.targets if (verdict := judge(target, own, medians))]
    first, *rest = verdicts or [("", "")]
    yield (*label, f"{own.seconds:.2f}", f"{own.megabytes:.0f}", *first)
    for verdict in rest:
        yield ("", "", "", "", *verdict)
