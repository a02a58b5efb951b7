"""Each version of a table can be listed, compared, read and restored while it is retained."""

import json
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

import seg_assets
from seg_assets.commands.clean import clean
from seg_assets.commands.log import log
from seg_assets.commands.restore import restore
from seg_assets.commands.status import status
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake.records import RowChanges
from seg_assets.lake.table import LakeTable
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import COLUMNS, SERVERS, Kafka
from seg_assets_tests.lake.test_upkeep import age
from seg_assets_tests.projects import in_order


def rows_of(table, *first):
    return in_order(row.values() for row in table.select([*first, *COLUMNS]).to_pylist())


def next_version(kind):
    """Load new rows and, where the source can, an update and a delete. Returns the rows before."""
    before = kind.published()
    kind.add(0)
    if kind.can_change_rows:
        kind.change(1)
    kind.sandbox.run()
    return before


def changes_between(old, new):
    """What `changes` has to give for a table with the key `id`."""
    old_ids, new_ids = ({row[0] for row in rows} for rows in (old, new))
    written = [("update" if row[0] in old_ids else "insert", *row) for row in set(new) - set(old)]
    return in_order([*written, *(("delete", *row) for row in old if row[0] not in new_ids)])


def check_changes(sandbox, old, new, has_key):
    """`read_changes` and the log's latest entry both tell how `old` became `new`."""
    expected = changes_between(old, new)
    if not has_key:
        removed = [("delete", *row) for row in set(old) - set(new)]
        expected = in_order([*removed, *(("insert", *row) for row in set(new) - set(old))])
    kinds = [row[0] for row in expected]
    assert rows_of(seg_assets.read_changes("t", sandbox.file), "_change") == expected
    counted = RowChanges(*map(kinds.count, ("insert", "update", "delete")))
    assert next(log(sandbox.project, "t")).changes == counted


def has_key(kind):
    return kind.sandbox.project.kind("t").name in ("database", "kafka")


@over()
def test_versions_are_listed_compared_and_read_until_retention_ends(loaded, sandbox, cli):
    check_changes(sandbox, [], loaded.rows, has_key(loaded))
    first = next_version(loaded)

    check_changes(sandbox, first, loaded.rows, has_key(loaded))
    entries = list(log(sandbox.project, "t"))
    assert [(e.version, e.rows) for e in entries] == [(1, len(loaded.rows)), (0, len(first))]
    for entry, rows in zip(entries, (in_order(loaded.rows), first), strict=True):
        for at in (entry.version, entry.at):
            assert rows_of(seg_assets.read_table("t", sandbox.file, at=at)) == rows
    assert cli("query", "--at", "0", "--format", "csv", "select count(*) n from t") == "n\n24\n"

    age(sandbox, 6)
    for action in (
        lambda: restore(sandbox.project, "t", 0),
        lambda: seg_assets.read_table("t", sandbox.file, at=0),
        lambda: seg_assets.read_changes("t", sandbox.file),
    ):
        with pytest.raises(ConfigError, match=r"version 0 of t is past .*only version 1"):
            action()
    assert [entry.version for entry in log(sandbox.project, "t")] == [1]


@over(*SERVERS)
def test_a_restore_is_a_new_version_and_the_next_load_is_right(loaded, sandbox):
    first = next_version(loaded)

    assert restore(sandbox.project, "t", 0).version == sandbox.delta().version() == 2

    assert loaded.published() == first
    check_changes(sandbox, loaded.rows, first, has_key(loaded))
    assert next(log(sandbox.project, "t")).restored == 0
    assert status(sandbox.project, ["t"])[0].rows == len(first)
    # Its files are still named by the marker of the commit that first replaced them.
    age(sandbox, 6)
    assert clean(sandbox.project, ["t"])[0].files
    assert loaded.published() == first
    loaded.add(2)
    sandbox.run()
    assert loaded.is_current() and sandbox.verify().ok
    assert not sandbox.run().changed


@over()
def test_the_destination_and_transforms_follow_a_restore_without_a_load(kind, sandbox, cli):
    def delivered():
        with closing(sqlite3.connect(sandbox.folder / "wh.db")) as database:
            return in_order(database.execute("select id, note from t"))

    (sandbox.folder / "wh.db").touch()
    connections = kind.connections() | {"wh": {"url": f"sqlite:///{sandbox.folder}/wh.db"}}
    kind.connections = lambda: connections
    kind.define(destination={"connection": "wh"})
    project = json.loads(sandbox.file.read_text())
    below = {"copy": {"sql": "from t"}, "total": {"sql": "select count(*) n from copy"}}
    sandbox.write(**project | {"transforms": project.get("transforms", {}) | below})
    sandbox.run()
    first = next_version(kind)
    cli("run", "copy", "total")

    assert "seg-assets run copy total" in cli("restore", "t", "--version", "0")
    assert delivered() == [(id, note) for id, _, note in first]
    cli("run", "copy", "total")
    assert sandbox.rows(*COLUMNS, name="copy") == kind.published() == first
    assert sandbox.rows(name="total") == [(len(first),)]

    sandbox.run()
    assert delivered() == in_order((id, note) for id, _, note in kind.rows)


@over()
def test_what_was_staged_does_not_outlive_a_restore(loaded, sandbox):
    first = next_version(loaded)
    loaded.add(2)
    sandbox.run(stage_only=frozenset("t"))

    assert restore(sandbox.project, "t", 0).unstaged

    assert {s.state for s in status(sandbox.project, ["t"])[0].segments} == {"published"}
    assert loaded.published() == first
    sandbox.run()
    assert loaded.is_current()


@over()
def test_a_run_that_a_restore_overtakes_starts_over(loaded, sandbox):
    next_version(loaded)
    loaded.define(retries=1)
    loaded.add(2)
    publish, restores = LakeTable.publish, []

    def overtaken(table, *arguments):
        patched.stop()
        restores.append(restore(sandbox.project, "t", 0))
        return publish(table, *arguments)

    (patched := patch.object(LakeTable, "publish", overtaken)).start()
    sandbox.run()

    assert restores[0].busy
    assert loaded.is_current() and sandbox.verify().ok


@over(where=lambda kind: kind.keeps_rows)
def test_a_restore_does_not_remove_unasked_what_the_source_has_purged(loaded, sandbox):
    first = next_version(loaded)
    if isinstance(loaded, Kafka):
        loaded.cluster.overflow()
    else:
        loaded.purge()
    latest = loaded.published()

    with pytest.raises(LoadError, match=r"would remove .*(has only|no longer has).*--allow-shrink"):
        restore(sandbox.project, "t", 0)
    assert loaded.published() == latest

    number = sandbox.delta().version()
    restore(sandbox.project, "t", 0, allow_shrink=True)
    assert loaded.published() == first
    restore(sandbox.project, "t", number, allow_shrink=True)
    assert loaded.published() == latest
