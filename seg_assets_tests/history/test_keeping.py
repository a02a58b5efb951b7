"""A history holds what nothing else has, so nothing loses it unasked."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from seg_assets.core.errors import ConfigError
from seg_assets.lake.table import LakeTable
from seg_assets_tests.history.invariant import (
    attempt,
    check_history,
    history_rows,
    load,
    versions_of,
)


def notes(sandbox):
    return sorted(row["note"] for row in history_rows(sandbox) if row["id"] == 1)


def damage(file, old, new):
    data = file.read_bytes()
    assert old in data
    file.write_bytes(data.replace(old, new))


@pytest.mark.parametrize("overtaken", ["t", "t_history"])
def test_a_run_that_overtakes_another_skips_no_version_and_doubles_none(
    changed, sandbox, overtaken
):
    publish, waiting = LakeTable.publish, [overtaken]

    def after_another_run(table, *arguments, **options):
        if table.name in waiting:
            waiting.clear()
            with ThreadPoolExecutor() as thread:
                thread.submit(changed.load, "update t set note = 'fourth' where id = 1").result()
        return publish(table, *arguments, **options)

    with (
        patch.object(LakeTable, "publish", after_another_run),
        patch("seg_assets.core.retrying._FIRST_WAIT_SECONDS", 0),
    ):
        changed.load("update t set note = 'third' where id = 1")

    check_history(sandbox)
    assert ("third" in notes(sandbox)) == (overtaken == "t_history")


def test_switched_on_again_it_records_the_versions_in_between(changed, sandbox):
    changed.define(history=False)
    changed.load("update t set note = 'third' where id = 1")
    changed.load("delete from t where id = 1")
    changed.define()

    changed.load("insert into t values (1, 1, 'third')")

    check_history(sandbox)
    assert notes(sandbox) == ["001", "second", "third", "third"]


def test_versions_that_are_past_retention_by_then_are_named(changed, sandbox):
    versions = versions_of(sandbox)
    changed.define(history=False, retention_days=0)
    changed.load("update t set note = 'third' where id = 1")
    changed.load("update t set note = 'fourth' where id = 1")
    changed.define(retention_days=0)

    [warning] = changed.load()["t_history"].warnings

    assert "versions after 1 that were not recorded" in warning
    check_history(sandbox, versions + versions_of(sandbox, since=3))


def test_it_outlives_its_table_being_loaded_from_scratch(changed, sandbox):
    versions = versions_of(sandbox)
    shutil.rmtree(sandbox.folder / "lake/t")

    changed.load("update t set note = 'third' where id = 1")

    check_history(sandbox, versions + versions_of(sandbox))


def test_it_goes_on_after_another_tool_compacted_it_and_removed_our_files(changed, sandbox):
    ours = list((sandbox.folder / "lake/t_history/_segments/data").iterdir())
    sandbox.delta("t_history").optimize.compact()
    for file in ours:
        file.unlink()

    changed.load("update t set note = 'third' where id = 1")

    check_history(sandbox)
    assert sandbox.verify("t_history").ok


@pytest.mark.parametrize("is_missing", [True, False])
def test_a_lost_file_stops_it_until_the_loss_is_allowed(changed, sandbox, is_missing):
    file = changed.file_of("closed 1")
    file.unlink() if is_missing else damage(file, b"001", b"00X")
    assert not sandbox.verify("t_history").ok
    changed.database.execute("update t set note = 'third' where id = 1")

    error = attempt(sandbox, full=True)["t_history"].error

    assert f"{file} is missing or damaged" in error and "--allow-shrink" in error
    [warning] = load(sandbox, "t_history", allow_shrink=True)["t_history"].warnings
    assert "has lost 1 row" in warning
    assert notes(sandbox) == ["second", "third"]


def test_a_damaged_file_of_the_table_is_not_copied(changed, sandbox):
    changed.define(history=False)
    changed.load("update t set note = 'third' where id = 1")
    damage(changed.file_of("1", "t"), b"third", b"wrong")
    changed.define()

    assert "version 2 of t cannot be recorded" in attempt(sandbox, full=True)["t"].error
    changed.load(full=True, allow_shrink=True)

    assert notes(sandbox) == ["001", "second", "third"]


def test_neither_a_history_nor_another_table_replaces_the_other(changed, sandbox):
    other = {"transforms": {"t_history": "select * from t", "u_history": "select * from t"}}
    changed.define(history=False, top=other)
    reports = attempt(sandbox, "t_history", "u_history", allow_shrink=True)
    assert "holds the history of another table" in reports["t_history"].error
    check_history(sandbox)

    changed.define(top={"transforms": {"u": {"sql": "select * from t", "history": True}}})
    assert "holds another table" in attempt(sandbox, "u", allow_shrink=True)["u_history"].error
    assert sandbox.table("u_history").column_names == ["id", "grp", "note"]


def test_a_table_with_the_name_of_a_history_is_refused_with_the_line(source, sandbox):
    source.define(top={"transforms": {"T_History": "select 1"}})

    with pytest.raises(ConfigError, match=r"yaml:\d+: the history of t needs the name t_history"):
        _ = sandbox.project
