"""A first load from PostgreSQL in each mode, on columns with no index but `l_orderkey`."""

from functools import partial
from pathlib import Path

from benchmarks import lineitem, ours
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.process import Sample
from benchmarks.targets import Relative

SCALE = 1

SHIP_MODES = ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]
MODES = {
    "auto": {},
    "range": {"column": "l_orderkey"},
    "time_filter": {},
    "workflow_dates": {"column": "l_shipdate", "start": "1992-01-01", "granularity": "month"},
    "predefined_set": {"column": "l_shipmode", "values": SHIP_MODES},
    "dwh_attributes": {"column": "l_shipmode", "object": "modes.csv", "attribute": "mode"},
    "lines": {"chunksize": 200_000},
    "manual": {"filters": [f"l_returnflag = '{flag}'" for flag in "ANR"]},
}


def cases(bench: Bench, scale: float) -> list[Case]:
    def load(mode: str, folder: Path) -> Sample:
        database = bench.database("postgres", scale)
        source = {"connection": "tpch", "table": "lineitem"}
        if mode == "time_filter":
            source["where"] = "l_shipdate >= '1992-01-01'"
        table = {"source": source, "segmentation": {"type": mode, **MODES[mode]}}
        project = {"connections": {"tpch": {"url": database.url}}, "tables": {"lineitem": table}}
        ours.write_files(folder, project)
        (folder / "modes.csv").write_text("\n".join(["mode", *SHIP_MODES, ""]))
        expected, sample = lineitem.totals(database), ours.run(folder)
        lineitem.check_output(folder, expected)
        return sample

    return [
        Case(mode, f"`{mode}`", partial(load, mode), [] if mode == "auto" else [Relative("auto")])
        for mode in MODES
    ]
