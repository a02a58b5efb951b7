"""500 small segments through Dagster, from PostgreSQL."""

from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks import lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample
from benchmarks.targets import Faster
from seg_assets_tests.servers import Database

SCALE = 0.01
SEGMENTS = 500
SAMPLED = 5
BY_KEY = {"type": "range", "column": "l_orderkey", "partitions": SEGMENTS}


def cases(bench: Bench, scale: float) -> list[Case]:
    source = partial(bench.database, "postgres", scale)
    return [
        Case(
            "one-run",
            "Job `load_lineitem`, merge included",
            ours.through("dagster")(lambda folder: ours.load(folder, source(), BY_KEY)),
            [Faster("run-each", 50)],
        ),
        Case(
            "run-each",
            f"A run for each partition, one at a time, no merge; extrapolated from {SAMPLED} runs",
            lambda folder: _run_each(folder, source()),
        ),
    ]


def _run_each(folder: Path, database: Database) -> Sample:
    ours.write_project(folder, database, BY_KEY)
    keys = [segment["key"] for segment in ours.segments(ours.cli(folder, "plan"))]
    ours.create_dagster_instance(folder, *keys)
    materialize = ["asset", "materialize", "--select", "lineitem_segments", "--partition"]
    sampled = keys[1 :: len(keys) // SAMPLED][:SAMPLED]
    runs = [ours.dagster(folder, *materialize, key) for key in sampled]

    # Their rows are checked by a merge that keeps them.
    if (kept := ours.segments(ours.cli(folder))["unchanged"]) < SAMPLED:
        raise CaseError(f"the merge kept {kept} of the {SAMPLED} materialised segments")
    lineitem.check_output(folder, lineitem.totals(database))
    return Sample(mean(run.seconds for run in runs) * SEGMENTS, max(run.megabytes for run in runs))
