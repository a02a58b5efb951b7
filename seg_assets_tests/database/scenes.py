"""A small table, and ways to step into a run at a chosen moment."""

import threading
import time
from contextlib import contextmanager
from datetime import date, timedelta

import pyarrow as pa

from seg_assets.commands.run import run
from seg_assets.loaders.database.read import SegmentReader
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import RowsRead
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


def fetched(sandbox, name="t", **options):
    """Run a table, and count the rows that left the source."""
    events = list(run(sandbox.project, [name], RunOptions(**options)))
    assert events[-1].error is None, events[-1].error
    return sum(event.rows for event in events if isinstance(event, RowsRead))


def data_files(sandbox):
    return set(sandbox.folder.glob("lake/t/_segments/data/*.parquet"))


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
    """Make reads and patches in this process raise, after their rows, if `when(keys)`."""
    real_read, real_reader = DatabaseView.read, DatabaseView.proof_reader

    def fail(cut, indexes):
        if when([cut.segments[index].key for index in indexes]):
            raise error

    def read(self, cut, indexes, emit):
        real_read(self, cut, indexes, emit)
        fail(cut, indexes)

    def proof_reader(self, cut, indexes, *, on_session):
        open_reader = real_reader(self, cut, indexes, on_session=on_session)

        @contextmanager
        def open_failing():
            with open_reader() as reader:
                yield reader
            fail(cut, indexes)

        return open_failing if on_session else open_reader

    monkeypatch.setattr(DatabaseView, "read", read)
    monkeypatch.setattr(DatabaseView, "proof_reader", proof_reader)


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
