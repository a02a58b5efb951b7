"""A small table, and ways to step into a run at a chosen moment."""

import threading
import time
from datetime import date, timedelta

import pyarrow as pa

from seg_assets.loaders.database.read import SegmentReader
from seg_assets.sources.database.view import DatabaseView
from seg_assets_tests.projects import in_order

FIRST = date(2024, 1, 1)
RANGES = {"type": "range", "column": "id", "lower": 0, "upper": 39, "partitions": 4}
KINDS = {"type": "predefined_set", "column": "kind", "values": list("abcd")}
DAYS = {"type": "workflow_dates", "column": "day", "start": "2024-01-01"}
RECENT = {"days": {"min": 1, "max": 0}}


def day(number):
    return date(2024, 1, number)


def only(first, last=None):
    return {"first_day": day(first), "last_day": day(last or first)}


def days_in(sandbox):
    return sorted({found.day for (found,) in sandbox.rows("day")})


def fill(database, table="t", rows=40):
    """Ten days from FIRST, and four kinds."""
    database.execute(
        f"create table {table} (id integer primary key, day date, kind varchar(9), n integer)"
    )
    database.insert(table, [(i, FIRST + timedelta(i % 10), "abcd"[i % 4], i) for i in range(rows)])


def plain(database, sql="select id, kind, n from t"):
    return in_order(database.rows(sql))


def loaded(sandbox, name="t"):
    return sandbox.rows("id", "kind", "n", name=name)


def keys(report, outcome="read"):
    return [segment.key for segment in report.segments if segment.outcome == outcome]


def data_files(sandbox):
    return set(sandbox.folder.glob("lake/t/_segments/data/*"))


def file_of(sandbox, column, value):
    """The published file whose least `column` is this."""
    actions = pa.table(sandbox.delta().get_add_actions(flatten=True)).to_pylist()
    [path] = [action["path"] for action in actions if action[f"min.{column}"] == value]
    return sandbox.folder / "lake/t" / path


def before(monkeypatch, action, owner=SegmentReader, name="run"):
    """Do this once, ahead of a step: by default after the survey and before the first read."""
    real, pending = getattr(owner, name), [action]

    def step(*args, **options):
        if pending:
            pending.pop()()
        return real(*args, **options)

    monkeypatch.setattr(owner, name, step)


def failing(monkeypatch, error, when):
    """Make reads on the snapshot's connection raise, after their rows, if `when(keys)`."""
    real = DatabaseView.read

    def read(self, cut, indexes, emit):
        real(self, cut, indexes, emit)
        if when([cut.segments[index].key for index in indexes]):
            raise error

    monkeypatch.setattr(DatabaseView, "read", read)


def in_thread(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread


def until(condition):
    for _ in range(3_000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("it never happened")
