"""Which rows a history gets, and what that costs."""

import random
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest

from seg_assets.lake.changes import count_changes
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import LocalStore
from seg_assets.loaders.history import pairing, spill
from seg_assets.loaders.history.segments import count_settled
from seg_assets.pipeline.lake_tables import read_state
from seg_assets_tests.history.conftest import BY_GROUP
from seg_assets_tests.history.invariant import check_history, history_rows, load

SEGMENTATIONS = [
    BY_GROUP,
    {"type": "auto"},
    {"type": "lines", "chunksize": 7},
    {"type": "predefined_set", "column": "grp", "values": [0, 1, 2], "chunksize": 2},
]


@contextmanager
def opened_files():
    """The data files that are opened within the block."""
    opened, open_file = set(), LocalStore.open

    def watched(store, path):
        if path.endswith(".parquet"):
            opened.add(store.locate(path))
        return open_file(store, path)

    with patch.object(LocalStore, "open", watched):
        yield opened


def random_statement(chance, has_key):
    some = f"rowid % {chance.randint(2, 9)} = {chance.randint(0, 1)}"
    note = chance.choice(["null", "''", "'a'", "'b'"])
    ids = chance.sample(range(40), 6) if has_key else chance.choices([1, 2, "null"], k=6)
    rows = ", ".join(f"({n}, {chance.randrange(3)}, {note})" for n in ids)
    return chance.choice(
        [
            f"insert or replace into t values {rows}",
            f"insert or replace into t values {rows}",
            f"update t set note = {note} where {some}",
            f"update t set grp = {chance.randrange(3)} where {some}",
            f"delete from t where {some}",
        ]
    )


@pytest.mark.parametrize(("seed", "has_key"), [(1, True), (2, True), (3, False)])
def test_any_changes_and_segmentations_give_exactly_the_versions(source, sandbox, seed, has_key):
    """Without a key, whole rows repeat, and `primary_key` repeats or is NULL."""
    chance, settings = random.Random(seed), {} if has_key else {"primary_key": "id"}
    if not has_key:
        source.database.execute("drop table t", "create table t (id int, grp int, note text)")
    segmentation = BY_GROUP
    with (
        patch("seg_assets.lake.reader._BATCH_ROWS", 3),
        patch.object(pairing, "_GROUP_ROWS", 7),
        patch.object(spill, "_HELD_RECORDS", 10),
    ):
        for _ in range(10):
            if chance.random() < 0.4:
                segmentation = chance.choice(SEGMENTATIONS)
            source.define(segmentation, **settings)
            statements = [random_statement(chance, has_key) for _ in range(chance.randint(0, 3))]
            source.load(*statements, allow_shrink=True, full=chance.random() < 0.2)

    check_history(sandbox, key="id" if has_key else None)
    assert any(row["_valid_to"] for row in history_rows(sandbox))
    assert sandbox.verify("t_history").ok


@pytest.mark.parametrize("query", [None, "select grp, note from t"])
def test_the_changes_that_it_reports_are_those_that_a_comparison_finds(source, sandbox, query):
    source.define(source=query and {"query": query})
    source.load()
    before = read_state(sandbox.project, "t_history").manifest

    reports = source.load("update t set note = 'x' where id < 3", "delete from t where id = 5")

    after = read_state(sandbox.project, "t_history")
    counted = count_changes(after.table, sandbox.project.timezone, before, after.manifest)
    assert reports["t_history"].changes == counted
    assert after.manifest.row_key == (() if query else ("id", "_valid_from"))


def test_only_the_changed_segments_are_read_and_a_run_without_a_change_reads_none(changed):
    untouched = {str(changed.file_of(f"current {key}")) for key in "01"}
    untouched |= {str(changed.file_of(key, "t")) for key in "01"}
    with opened_files() as opened:
        changed.load()
        assert not opened
        changed.load("update t set note = 'third' where id = 2")

    assert opened and not opened & untouched


def test_closed_rows_stay_in_few_files_and_are_seldom_written_again():
    closed, written, most = [], 0, 0
    for _ in range(5_000):
        settled = count_settled(closed, 10)
        rows = 10 + sum(data_file.rows for data_file in closed[settled:])
        closed[settled:] = [DataFile((), rows, size=rows * 100)]
        written, most = written + rows, max(most, len(closed))

    assert most <= 12 and written < 15 * 50_000
    assert count_settled([DataFile((), 1, size=2**25)], 10**9) == 1


def test_a_version_from_a_clock_that_is_behind_still_comes_after_the_last(changed, sandbox):
    state = read_state(sandbox.project, "t_history")
    ahead = state.manifest.checked_at + timedelta(days=1)
    state.manifest.memo["valid_from"] = ahead.isoformat()
    state.table.publish(state.manifest, state.published)

    changed.load("update t set note = 'third' where id = 1")

    [third] = [row for row in history_rows(sandbox) if row["note"] == "third"]
    assert third["_valid_from"] > ahead


def test_a_transform_reads_the_history_and_runs_after_it(changed, sandbox):
    sql = "select id, count(*) as versions from t_history group by id having count(*) > 1"
    closed = "select id, note from t_history where _valid_to is not null"
    changed.define(top={"transforms": {"edits": sql, "old": closed}})
    changed.database.execute("update t set note = 'third' where id = 1")

    assert list(load(sandbox, "edits", "old", "t"))[:2] == ["t", "t_history"]

    assert sandbox.rows(name="edits") == [(1, 3)]
    assert sandbox.rows(name="old") == [(1, "001"), (1, "second")]
    changed.database.execute("alter table t add column extra text", "delete from t where id = 0")
    load(sandbox, "old", "t")
    assert sandbox.rows(name="old") == [(0, "000"), (1, "001"), (1, "second")]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_scattered_changes_to_large_segments_give_exactly_the_versions(request, sandbox, engine):
    database = request.getfixturevalue(engine)
    database.execute(
        "drop table if exists t", "create table t (id integer primary key, grp integer, note text)"
    )
    database.insert("t", [(n, n % 3, f"{n:030}") for n in range(30_000)])
    sandbox.define(database, BY_GROUP, history=True)
    load(sandbox)
    database.execute(
        "update t set note = 'changed' where mod(id, 997) = 0",
        "update t set grp = 0 where mod(id, 1001) = 5",
        "delete from t where mod(id, 1499) = 7",
    )

    load(sandbox)

    check_history(sandbox)
    assert sandbox.verify("t_history").ok
