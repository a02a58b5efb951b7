"""Shares read a table between them, and the merge reads only what they could not vouch for."""

import json
from datetime import UTC, datetime

import pytest

from seg_assets.commands.run import run
from seg_assets.commands.shares import read_share
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import RowsRead, TableRun

RANGES = {"type": "range", "column": "id", "lower": 0, "upper": 11, "partitions": 6}
ROWS = [(n, 0) for n in range(12)]


def rows_read(events):
    events = list(events)
    assert not [event.error for event in events if isinstance(event, TableRun) and event.error]
    return sum(event.rows for event in events if isinstance(event, RowsRead))


def load(sandbox, shares=(0, 1, 2), between=lambda: None, **asked):
    """The rows that each share reads, and then the merge."""
    options, project = RunOptions(begun_at=datetime.now(UTC), **asked), sandbox.project
    counts = [rows_read(read_share(project, ["t"], options, number)) for number in shares]
    between()
    return [*counts, rows_read(run(project, ["t"], options))]


@pytest.fixture
def spread(sandbox, database):
    database.execute("create table t (id integer, v integer)")
    database.insert("t", ROWS)
    return sandbox.define(database, RANGES, top={"spread": 3})


def test_the_merge_is_one_instant_whatever_changes_after_the_shares(spread, database):
    def write():
        database.execute("update t set v = 1 where id = 0", "delete from t where id = 11")

    counts = load(spread, between=write)

    assert counts == [4, 4, 4, 1]
    assert spread.rows() == [(0, 1), *ROWS[1:11]]
    assert load(spread) == [0, 0, 0, 0]
    assert sum(load(spread, full=True)[:3]) == 11


def test_the_merge_reads_the_share_that_never_came(spread):
    assert load(spread, shares=[0, 2], full=True) == [4, 4, 4]
    assert spread.rows() == ROWS


def test_there_are_no_more_shares_than_max_parallel(spread):
    project = json.loads(spread.file.read_text())
    project["connections"]["db"]["max_parallel"] = 2

    assert load(spread.write(**project)) == [6, 6, 0, 0]


@pytest.mark.parametrize("kind", ["files", "accounts", "function", "pg8000"])
def test_other_sources_are_read_once(sandbox, request, kind):
    (inbox := sandbox.folder / "inbox").mkdir()
    for n in range(6):
        (inbox / f"{n}.csv").write_text(f"id\n{n}\n")
    (sandbox.folder / "one_row.py").write_text(
        "import pyarrow\ndef read(segment):\n    return pyarrow.table({'key': [segment.key]})\n"
    )
    connection, values = {"accounts": list("abcdef")}, list(range(6))
    mode = {"type": "predefined_set", "column": "id", "values": values}
    if kind == "pg8000":
        postgres = request.getfixturevalue("postgres")
        postgres.execute("create table t as select generate_series(0, 5) as id")
        connection = {"url": postgres.url.replace("postgresql:", "postgresql+pg8000:")}
    table = {
        "files": {"source": {"path": "inbox", "settle_seconds": 0}},
        "accounts": {"source": {"function": "one_row:read", "connection": "c"}},
        "function": {"source": {"function": "one_row:read"}, "segmentation": mode},
        "pg8000": {"source": {"connection": "c", "table": "t"}, "segmentation": mode},
    }[kind]
    sandbox.write(spread=3, connections={"c": connection}, tables={"t": table})

    assert load(sandbox) == [2, 2, 2, 0]
    assert load(sandbox, full=True) == [2, 2, 2, 0]
    assert len(sandbox.rows()) == 6
