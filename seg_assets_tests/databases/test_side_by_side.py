"""Tables that load side by side keep the promises of those that load one after another."""

import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

import seg_assets
from seg_assets.core.errors import LoadError, StartOverError
from seg_assets.lake import retention
from seg_assets.lake.state import State
from seg_assets.lake.table import LEASES, LakeTable
from seg_assets.loaders.database.loader import DatabaseLoader

PATIENCE = 30


def run(shop, **options):
    return seg_assets.run(config=shop.sandbox.file, **options)


def before(monkeypatch, method, action):
    """Call `action` with a table's name before each call of its loader's method."""
    original = getattr(DatabaseLoader, method)

    def wrapped(loader):
        action(loader._context.name)
        return original(loader)

    monkeypatch.setattr(DatabaseLoader, method, wrapped)


def test_tables_are_read_together_and_at_one_instant(any_shop, monkeypatch):
    shop = any_shop.create(*"abcdef").define(url=any_shop.url)
    if shop.database.engine == "sqlite":
        shop.database.execute("pragma journal_mode = wal")
    has_snapshot = shop.url == shop.database.url

    def write():
        if has_snapshot:
            shop.database.execute(*(f"delete from {name}" for name in "abcdef"))

    together = threading.Barrier(3, write, PATIENCE)
    before(monkeypatch, "read", lambda _: together.wait())

    assert [(t.name, t.rows) for t in run(shop, workers=3)] == [(name, 2) for name in "abcdef"]


def test_a_retry_leaves_the_snapshot_to_the_table_that_is_using_it(pg_shop, monkeypatch):
    shop, attempts = pg_shop.create("a", "b").define(), []
    planned, renewed = threading.Event(), threading.Event()

    def meet(name):
        attempts.append(name)
        if name == "b":
            planned.set()
            assert renewed.wait(PATIENCE)
        elif attempts.count("a") == 1:
            assert planned.wait(PATIENCE)
            shop.database.execute("insert into a values (3, 30)", "insert into b values (3, 30)")
            raise StartOverError("the snapshot is outdated")
        else:
            renewed.set()

    before(monkeypatch, "read", meet)

    assert [table.rows for table in run(shop, workers=2)] == [3, 2]
    assert attempts.count("b") == 1


def test_deliveries_into_the_source_file_read_no_state_over_and_over(shop, monkeypatch):
    names, reads, read = "abcdefghijkl", [], State.read
    destination = {"connection": "db", "table": "copy_{table}"}
    shop.create(*names).define(defaults={"destination": destination})
    monkeypatch.setattr(State, "read", lambda table: reads.append(table.name) or read(table))

    assert [table.sent for table in run(shop, workers=4)] == [2] * len(names)
    assert reads.count("l") == reads.count("a")
    with closing(sqlite3.connect(shop.database.url.removeprefix("sqlite:///"))) as file:
        assert file.execute("select count(*) from copy_l").fetchall() == [(2,)]


def test_a_small_table_is_staged_if_its_commit_fails(shop, monkeypatch):
    shop.create("a").define()

    def refuse(*_):
        raise LoadError("the disk is full")

    with monkeypatch.context() as patched, pytest.raises(LoadError, match="disk is full"):
        patched.setattr(LakeTable, "publish", refuse)
        run(shop)
    [table] = run(shop)

    assert (table.rows, table.count("read")) == (2, 0)


def test_one_thread_renews_all_leases(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "LEASE_SECONDS", 0.05)
    monkeypatch.setattr(retention, "_RENEWER", retention._Renewer())
    tables, threads = (
        [LakeTable(str(tmp_path), f"t{n}") for n in range(40)],
        threading.active_count(),
    )

    with ExitStack() as leases:
        for table in tables:
            leases.enter_context(retention.lease(table))
        first = tables[-1].store.list(LEASES)
        for _ in range(100 * PATIENCE):
            if renewed := tables[-1].store.list(LEASES) != first:
                break
            threading.Event().wait(0.01)
        assert renewed
        assert threading.active_count() - threads < len(tables) / 2

    assert not any(table.store.list(LEASES) for table in tables)
