"""A table `t` and a lookup `l` in SQLite, and plain DuckDB as the judge of their transforms."""

from collections import Counter
from dataclasses import dataclass

import duckdb

from seg_assets.commands.run import run
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableRun
from seg_assets_tests.projects import Sandbox
from seg_assets_tests.servers import Database

BY_KEY = {"type": "predefined_set", "column": "k", "values": ["a", "b"], "rest": "load"}
BY_ID = {"type": "range", "column": "id", "partitions": 3}
BY_TIME = {"type": "range", "column": "ts"}
MONTHLY = "select date_trunc('month', ts) as m, sum(x) as s from t group by 1"
ROWS = [
    (1, "2024-01-05 10:00:00", "a", 1),
    (2, "2024-01-31 23:59:59.999999", "b", 2),
    (3, "2024-02-01 00:00:00", "a", 3),
    (4, "2024-02-10 00:00:00", "b", 4),
    (5, "2024-03-10 00:00:00", "a", 5),
    (6, None, "b", 6),
]


@dataclass
class Shop:
    sandbox: Sandbox
    database: Database
    lookups: tuple[str, ...] = ("l",)

    def fill(self, rows=ROWS):
        self.database.execute(
            "create table t (id integer primary key, ts timestamp, k text, x int)",
            "create table l (k text, name text)",
            "insert into l values ('a', 'A'), ('a', 'Again'), ('c', 'C')",
        )
        self.database.insert("t", rows)
        return self

    def widen(self):
        """Add a column `note` to both tables, and a second lookup `r`."""
        self.database.execute(
            "alter table t add column note text",
            "alter table l add column note text",
            "create table r (name text, x int, region text, note text)",
        )
        self.lookups = ("l", "r")
        return self

    def define(self, segmentation=BY_KEY, *, query=None, zone="UTC", **transforms):
        source = {"connection": "db", **({"query": query} if query else {"table": "t"})}
        self.sandbox.write(
            timezone=zone,
            connections={"db": {"url": self.database.url}},
            tables={
                "t": {"source": source, "segmentation": segmentation},
                **{name: {"source": {"connection": "db", "table": name}} for name in self.lookups},
            },
            transforms=transforms,
        )
        return self

    def run(self, *changes, **options):
        """Change the source and run everything. Gives each transform's recomputed keys."""
        self.database.execute(*changes)
        project = self.sandbox.project
        events = run(project, (), RunOptions(workers=1, allow_shrink=True, **options))
        self.reports = {e.name: e for e in events if isinstance(e, TableRun)}
        assert not [report.error for report in self.reports.values() if report.error]
        return {name: computed(self.reports[name]) for name in project.transforms}

    def check(self):
        """Each transform has the rows and types of its query on the whole tables."""
        project = self.sandbox.project
        with duckdb.connect() as judge:
            judge.execute(f"set timezone = '{project.timezone.key}'")
            for name in project.names:
                judge.from_arrow(self.sandbox.table(name)).create(name)
            for name in project.transforms:
                sql = project.query(name).sql
                assert _contents(judge.table(name)) == _contents(judge.sql(sql)), sql


def computed(report):
    return sorted(segment.key for segment in report.segments if segment.outcome == "read")


def _contents(relation):
    types = [str(kind).replace("HUGEINT", "DECIMAL(38,0)") for kind in relation.types]
    return relation.columns, types, Counter(relation.select("columns(*)::varchar").fetchall())
