"""A large inbox of CSV files of 100 rows. A tick is timed alone, and not as a whole process."""

import shutil
from math import ceil
from pathlib import Path

from benchmarks import files, lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample
from benchmarks.targets import Under

SCALE = 1
ONE_EACH = {"type": "files", "chunksize": 1}


def cases(bench: Bench, scale: float) -> list[Case]:
    loaded, watched = ceil(10_000 * scale), ceil(20_000 * scale)

    def one_more(folder: Path) -> Sample:
        source, inbox = bench.small_files(watched), folder / "inbox"
        *old, new = sorted(source.path.iterdir())[: loaded + 1]
        inbox.mkdir()
        for file in old:
            shutil.copy(file, inbox)
        files.write_project(folder, inbox)
        ours.cli(folder)
        shutil.copy(new, inbox)
        sample = ours.cli(folder)
        if (read := ours.segments(sample)["read"]) != 1:
            raise CaseError(f"{read} segments were read for one new file")
        lineitem.check_output(folder, files.count_totals(inbox))
        return sample

    def tick_on_new(folder: Path, segmentation: ours.Segmentation = ours.AUTO) -> Sample:
        files.write_project(folder, bench.small_files(watched).path, segmentation)
        ours.create_dagster_instance(folder)
        return files.tick(folder, runs=1)

    def tick_on_loaded(folder: Path) -> Sample:
        files.load(folder, bench.small_files(watched))
        ours.create_dagster_instance(folder)
        return files.tick(folder, runs=0)

    short = [Under(5, "seconds")]
    return [
        Case(
            "one-more",
            f"`seg-assets run` for one new file beside {loaded:,} loaded ones",
            one_more,
            [Under(3, "seconds")],
        ),
        Case("tick-new", f"A sensor tick on {watched:,} new files, `auto`", tick_on_new, short),
        Case(
            "tick-partitions",
            "The same, adding a partition for each file",
            lambda folder: tick_on_new(folder, ONE_EACH),
            short,
        ),
        Case("tick-loaded", f"A sensor tick on {watched:,} loaded files", tick_on_loaded, short),
    ]
