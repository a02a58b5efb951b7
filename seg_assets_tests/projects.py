"""A project in a folder, driven as a user would, and read back by an independent Delta reader."""

import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable

from seg_assets.commands.plan import plan
from seg_assets.commands.run import run
from seg_assets.commands.verify import verify
from seg_assets.config.loader import load_project
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableRun


def in_order(rows):
    return sorted((tuple(row) for row in rows), key=lambda row: [(v is None, v) for v in row])


@dataclass
class Sandbox:
    folder: Path

    @property
    def file(self):
        return self.folder / "segments.yaml"

    @property
    def project(self):
        return load_project(self.file)

    def write(self, **project):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file.write_text(json.dumps(project, indent=1, default=str, ensure_ascii=False))
        return self

    def define(self, database, segmentation=None, *, source=None, top=None, **settings):
        """One table `t`, read from the database's `t` unless `source` says otherwise."""
        source = {"connection": "db", **(source or {})}
        table = {"source": source if "query" in source else {"table": "t", **source}, **settings}
        if segmentation:
            table["segmentation"] = segmentation
        project = {"connections": {"db": {"url": database.url}}, "tables": {"t": table}}
        return self.write(**project | (top or {}))

    def attempt(self, name="t", **options):
        """Run one table, which may fail."""
        events = run(self.project, [name], RunOptions(**options))
        [report] = [e for e in events if isinstance(e, TableRun) and e.name == name]
        return report

    def run(self, name="t", **options):
        report = self.attempt(name, **options)
        assert report.error is None, report.error
        return report

    def plan(self, name="t", **options):
        return plan(self.project, [name], RunOptions(**options))[0]

    def verify(self, name="t", **options):
        return verify(self.project, [name], RunOptions(**options))[0]

    def delta(self, name="t"):
        return DeltaTable(self.folder / "lake" / name)

    def table(self, name="t") -> pa.Table:
        return self.delta(name).to_pyarrow_dataset().to_table()

    def rows(self, *columns, name="t"):
        table = self.table(name)
        picked = table.select(columns) if columns else table
        return in_order(zip(*(column.to_pylist() for column in picked.columns), strict=True))
