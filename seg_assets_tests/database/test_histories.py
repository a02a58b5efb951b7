"""After any history of writes, failures and partial reads, a run gives what a plain read gives."""

import random
from contextlib import closing
from datetime import timedelta

import pytest

from seg_assets.core.errors import LoadError
from seg_assets.loaders.database import patch_job
from seg_assets.modes import auto
from seg_assets_tests.database.scenes import (
    DAYS,
    FIRST,
    KINDS,
    RECENT,
    data_files,
    day,
    failing,
    fill,
    loaded,
    plain,
)
from seg_assets_tests.projects import in_order

MODES = [
    {"type": "auto"},
    {"type": "lines", "chunksize": 9},
    {"type": "range", "column": "n", "partitions": 3},
    {"type": "range", "column": "day", "partitions": 4, "balance": "rows"},
    {"type": "workflow_dates", "column": "day", "start": FIRST},
    {"type": "workflow_dates", "column": "day", "start": FIRST, "granularity": "week"},
    {"type": "dwh_attributes", "column": "kind", "object": "t", "attribute": "kind"},
    {"type": "manual", "filters": ["n < 10", "n > 30"], "rest": "load"},
    KINDS | {"chunksize": 3, "rest": "load"},
]


class History:
    allow_shrink = True  # rows are deleted between a change of mode and the next run

    def __init__(self, database, sandbox, monkeypatch, seed):
        self.database, self.sandbox, self.monkeypatch = database, sandbox, monkeypatch
        self.random = random.Random(seed)
        self.last_id, self.extras = 40, []
        fill(database)
        self.recut()

    def some_rows(self):
        return f"id % 11 = {self.random.randrange(11)}"

    def some_day(self):
        return FIRST + timedelta(self.random.randrange(10))

    def some_keys(self):
        keys = self.sandbox.plan().keys
        return self.random.sample(keys, min(2, len(keys)))

    def insert(self):
        self.last_id += 1
        kind, n = self.random.choice([*"abcz", None]), self.random.choice([5, 99, None])
        self.database.insert("t (id, day, kind, n)", [(self.last_id, self.some_day(), kind, n)])

    def update(self):
        changes = ["n = n + 13", "n = n", "kind = 'b'", "kind = null", f"day = '{self.some_day()}'"]
        change = self.random.choice(changes)
        self.database.execute(f"update t set {change} where {self.some_rows()}")

    def delete(self):
        self.database.execute(f"delete from t where {self.some_rows()} and id > 9")

    def scatter(self):
        """A few rows all over the table change, go and come."""
        ids = [self.random.randrange(10, self.last_id) for _ in range(4)]
        self.database.execute(
            f"update t set n = n + 1 where id in ({ids[0]}, {ids[1]}, {ids[2]})",
            f"delete from t where id = {ids[3]}",
        )
        self.insert()

    def move_key(self):
        self.last_id += 1
        old = self.random.randrange(10, self.last_id)
        self.database.execute(f"update t set id = {self.last_id} where id = {old}")

    def alter(self):
        if self.extras:
            self.database.execute(f"alter table t drop column {self.extras.pop()}")
        else:
            self.extras.append("x")
            kind = self.random.choice(["integer", "varchar(9)"])
            default = self.random.randrange(9)
            self.database.execute(f"alter table t add column x {kind} default {default}")

    def recut(self):
        self.sandbox.define(self.database, self.random.choice(MODES), retention_days=0)

    def pick(self):
        self.sandbox.run(picked={"t": self.some_keys()}, stage_only=frozenset("t"))

    def fail(self):
        doomed = set(self.some_keys())
        with self.monkeypatch.context() as patch:
            failing(patch, LoadError("broken"), doomed.intersection)
            report = self.sandbox.attempt(allow_shrink=self.allow_shrink)
        assert {s.key for s in report.segments if s.error} <= doomed
        assert report.published == (report.count("failed") == 0), report.error

    def run(self):
        self.sandbox.run(allow_shrink=self.allow_shrink)
        names = ["id", "day", "kind", "n", *self.extras]
        assert self.sandbox.table().column_names == names
        source = self.database.rows(f"select {', '.join(names)} from t")
        assert spelled(self.sandbox.rows()) == spelled(source)


def spelled(rows):
    return in_order(map(str, row) for row in rows)


class KeylessHistory(History):
    """The table has no key, so it may hold a row several times."""

    def __init__(self, database, *others):
        super().__init__(database, *others)
        database.execute("alter table t rename to keyed", "create table t as select * from keyed")
        if database.engine == "sqlite":  # which has dropped the types
            database.execute("drop table t")
            database.execute("create table t (id integer, day date, kind varchar(9), n integer)")
            database.execute("insert into t select * from keyed")

    def duplicate(self):
        self.database.execute(f"insert into t select * from t where {self.some_rows()} and id < 25")

    def drop_a_duplicate(self):
        twins = self.database.rows("select id from t group by id having count(*) > 1 order by id")
        for (twin,) in twins[:1]:
            place = "ctid" if self.database.engine == "postgres" else "rowid"
            one = f"{place} = (select max({place}) from t where id = {twin})"
            if self.database.engine == "mariadb":
                one = f"id = {twin} limit 1"
            self.database.execute(f"delete from t where {one}")

    def vacuum(self):
        statements = {
            "postgres": ["vacuum t", "vacuum (freeze) t", "vacuum full t"],
            "mariadb": ["optimize table t"],
            "sqlite": ["vacuum"],
        }
        self.database.execute(self.random.choice(statements[self.database.engine]))

    def commit_late(self):
        """A transaction writes before a run and other commits, and commits after them."""
        with closing(self.database.connect()) as late:
            late.cursor().execute("begin")
            late.cursor().execute("insert into t (id, day, n) values (7, '2024-01-03', -7)")
            if self.database.engine == "postgres":  # the others would wait for its lock
                self.scatter()
            self.run()
            late.cursor().execute("commit")


@pytest.mark.parametrize("seed", range(3))
def test_any_patches_end_in_a_plain_read(database, sandbox, monkeypatch, clock, seed):
    monkeypatch.setattr(auto, "_MIN_PAGES", 1)
    monkeypatch.setattr(auto, "_MIN_PAGES_FOR_RECENT", 1)
    monkeypatch.setattr(patch_job, "_FEWEST_ROWS_FOR_PATCH_FILES", 0)
    history = KeylessHistory(database, sandbox, monkeypatch, f"patches {database.engine} {seed}")
    database.insert("t", [(n, day(n % 10 + 1), "abcd"[n % 4], n) for n in range(41, 500)])
    history.last_id = 500
    steps = ["scatter", "move_key", "duplicate", "drop_a_duplicate", "vacuum", "commit_late"]
    steps += ["scatter", "recut", "pick", "fail", "run", "run", "run"]
    for minute, step in enumerate([*history.random.choices(steps, k=40), "run"]):
        clock(f"2024-01-10 12:{minute:02}")
        getattr(history, step)()

    assert sandbox.run().count("read") == 0
    assert sandbox.verify().ok


@pytest.mark.parametrize("seed", range(2))
def test_any_history_ends_in_a_plain_read(database, sandbox, monkeypatch, clock, seed):
    history = History(database, sandbox, monkeypatch, f"{database.engine} {seed}")
    steps = ["insert", "update", "update", "delete", "alter", "recut", "pick", "fail", "run", "run"]
    steps += ["scatter", "move_key"]
    for minute, step in enumerate([*history.random.choices(steps, k=45), "run"]):
        clock(f"2024-01-10 12:{minute:02}")
        getattr(history, step)()

    assert sandbox.run().count("read") == 0
    assert sandbox.verify().ok


class PurgedHistory(History):
    """The source has dropped the first week, and only the last two days are written to."""

    allow_shrink = False

    def some_rows(self):
        return f"id % 3 = {self.random.randrange(3)} and day >= '2024-01-09'"

    def some_day(self):
        return day(self.random.choice([9, 10]))

    def some_keys(self):
        return self.sandbox.plan().keys[-1:]

    def recut(self):
        choice = self.random.choice
        mode = DAYS | {"granularity": choice(["day", "week"]), "start": day(choice([1, 1, 8]))}
        settings = choice(
            [
                {"segmentation": mode, "perimeter": RECENT},
                {"segmentation": mode, "perimeter": {"dateMin": day(8)}},
                {"segmentation": KINDS | {"rest": "load"}, "perimeter": RECENT | {"column": "day"}},
            ]
        )
        self.sandbox.define(
            self.database,
            **settings,
            primary_key=choice([[], ["id"]]),
            retention_days=0,
            top={"timezone": choice(["UTC", "Asia/Tokyo"])},
        )

    def purge(self):
        self.sandbox.define(self.database, DAYS).run()
        self.purged = plain(self.database, "select id, kind, n from t where day < '2024-01-08'")
        self.database.execute("delete from t where day < '2024-01-08'")
        self.recut()

    def compact(self):
        self.sandbox.delta().optimize.compact()
        live = set(self.sandbox.delta().file_uris())
        for path in data_files(self.sandbox):
            if str(path) not in live:
                path.unlink()

    def run(self):
        self.sandbox.run()
        assert loaded(self.sandbox) == in_order(self.purged + plain(self.database))


@pytest.mark.parametrize("seed", range(4))
def test_no_history_loses_a_row_outside_the_perimeter(sqlite, sandbox, monkeypatch, clock, seed):
    clock("2024-01-10 11:00")
    history = PurgedHistory(sqlite, sandbox, monkeypatch, seed)
    history.purge()
    steps = ["insert", "update", "delete", "alter", "recut", "compact", "pick", "fail", "run"]
    for minute, step in enumerate(history.random.choices(steps, k=40)):
        clock(f"2024-01-10 12:{minute:02}")
        getattr(history, step)()

    history.run()
    assert not sandbox.run().changed
