"""A lake that holds `lineitem` by month, before and after one month changed.

seg-assets never writes into a file that exists, so copies share their files by hard links.
"""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import lineitem, ours
from benchmarks.process import CaseError, timed
from seg_assets_tests.servers import Database

_MONTH = ("--from", "1995-06-01", "--to", "1995-06-30")
_FEWER_ROWS = "l_orderkey % 10 <> 1"


@dataclass(frozen=True)
class Lakes:
    """Each is the folder of a Delta table."""

    first: Path
    changed: Path


def by_month(home: Path, database: Callable[[], Database]) -> Lakes:
    """Only reads the database, and only if `home` does not hold the lakes yet."""
    first, changed, done = home / "first", home / "changed", home / "loaded"
    if not done.exists():
        print(f"Loading lineitem by month into {home}", file=sys.stderr)
        source = database()
        shutil.rmtree(home, ignore_errors=True)
        first.mkdir(parents=True)
        write_project(first, {}, source.url)
        ours.cli(first)
        lineitem.check_output(first, lineitem.totals(source))
        shutil.copytree(first / "lake", changed / "lake", copy_function=_link)
        write_project(changed, {}, source.url, where=_FEWER_ROWS)
        run = timed(changed, ours.SCRIPTS / "seg-assets", "run", "--json", *_MONTH)
        if (read := ours.segments(run)["read"]) != 1:
            raise CaseError(f"{read} segments changed, and not one")
        done.touch()
    return Lakes(first / lineitem.OUTPUT, changed / lineitem.OUTPUT)


def write_project(
    folder: Path, transforms: Mapping[str, str], url: str = "${NOT_READ}", **source: str
) -> None:
    table = {
        "source": {"connection": "tpch", "table": "lineitem", **source},
        "segmentation": {"type": "workflow_dates", "column": "l_shipdate", "granularity": "month"},
        "perimeter": {"dateMin": "1992-01-01", "dateMax": "1998-12-31"},
    }
    project = {"connections": {"tpch": {"url": url}}, "tables": {"lineitem": table}}
    ours.write_files(folder, {**project, "transforms": transforms})


def put(table: Path, folder: Path) -> None:
    """Make this the `lineitem` of the folder's lake."""
    shutil.rmtree(folder / lineitem.OUTPUT, ignore_errors=True)
    shutil.copytree(table, folder / lineitem.OUTPUT, copy_function=_link)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.copy2(source, target)
