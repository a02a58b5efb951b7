"""A mode or a source is one new file and an entry in a registry. Tried on a copy of the code."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import seg_assets
from seg_assets_tests.manual.pages import blocks

MODE = """
from typing import Literal

from seg_assets.core.plan import Cut, Segment
from seg_assets.core.slices import KeyRange
from seg_assets.modes.base import Mode


class Halves(Mode):
    type: Literal["halves"] = "halves"
    column: str
    at: int

    def in_words(self):
        return "in two"

    def _cut(self, source, context):
        low, high = KeyRange(None, self.at), KeyRange(self.at, None)
        return Cut((Segment("low", low), Segment("high", high)), source.key(self.column))
"""

# The manual's example, with the mode that is added here.
SOURCE = blocks("python")["architecture#adding-a-source"].replace('"range")', '"halves")')

PROJECT = """
connections:
  shop: {url: "sqlite:///shop.db"}
tables:
  stored:
    source: {connection: shop, table: numbers}
    segmentation: {type: halves, column: n, at: 2}
  counted:
    source: {count_to: 5}
    types: {n: bigint}
    segmentation: {type: halves, column: n, at: 3}
"""

PROGRAM = """
import json, seg_assets

runs = seg_assets.run(workers=1)
specs = seg_assets.load_definitions("segments.yaml").resolve_all_asset_specs()
print(json.dumps({
    "segments": {run.name: {s.key: s.rows for s in run.segments} for run in runs},
    "rows": [sorted(seg_assets.read_table(run.name)["n"].to_pylist()) for run in runs],
    "kinds": {spec.key.path[-1]: sorted(spec.kinds) for spec in specs},
}))
"""


def add(package: Path, code: str, name: str, opening: str, entry: str) -> None:
    (package / "toy.py").write_text(code)
    registry = package / "registry.py"
    entered = registry.read_text().replace(opening, opening + entry)
    registry.write_text(f"from seg_assets.{package.name}.toy import {name}\n{entered}")


def test_a_new_mode_cuts_a_database_and_a_new_source(tmp_path):
    copy = shutil.copytree(Path(seg_assets.__file__).parent, tmp_path / "seg_assets")
    add(copy / "modes", MODE, "Halves", "_Modes = (", "Halves |")
    add(
        copy / "sources",
        SOURCE,
        "CountingSource",
        "str | None] = {",
        'CountingSource: "toy:CountingFeed",',
    )
    (tmp_path / "segments.yaml").write_text(PROJECT)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(
            "create table numbers (n integer not null);"
            "insert into numbers values (0), (1), (2), (3), (4)"
        )

    found = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path))

    assert found["segments"] == {"stored": {"low": 2, "high": 3}, "counted": {"low": 3, "high": 2}}
    assert found["rows"] == [[0, 1, 2, 3, 4]] * 2
    assert found["kinds"]["counted"] == ["deltalake", "python"]
