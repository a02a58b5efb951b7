"""A history holds each version that its table ever published, whatever fails."""

from unittest.mock import patch

import pytest

from seg_assets.commands.restore import restore
from seg_assets.core.errors import LoadError
from seg_assets.lake.table import LakeTable
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import SERVERS
from seg_assets_tests.history.invariant import (
    attempt,
    check_history,
    history_rows,
    load,
    versions_of,
)


@pytest.fixture
def recorded(kind):
    """A table that is loaded, with a history that was switched on afterwards."""
    kind.sandbox.run()
    kind.define(history=True, retention_days=0)
    return kind


def change(kind, number):
    if kind.can_change_rows:
        kind.change(number)
    else:
        kind.add(number)


def failing_history():
    publish = LakeTable.publish

    def failing(table, *arguments, **options):
        if table.name == "t_history":
            raise LoadError("the disk is full")
        return publish(table, *arguments, **options)

    return patch.object(LakeTable, "publish", failing)


@over(*SERVERS)
def test_each_version_is_in_the_history_and_a_full_run_adds_nothing(kind, sandbox):
    kind.define(history=True)
    load(sandbox)
    kind.add(0)
    change(kind, 1)
    load(sandbox)
    before = history_rows(sandbox)

    assert not load(sandbox, full=True)["t_history"].changed

    assert history_rows(sandbox) == before
    check_history(sandbox)
    assert sandbox.verify("t_history").ok


@over()
def test_no_version_is_skipped_after_a_failure_between_the_two_commits(recorded, sandbox, cli):
    versions = versions_of(sandbox)
    load(sandbox)
    change(recorded, 0)
    with failing_history():
        reports = attempt(sandbox)
        assert reports["t"].changed and "the disk is full" in reports["t_history"].error
        versions += versions_of(sandbox, since=sandbox.delta().version())
        cli("clean")
        assert "lacks the last version" in sandbox.verify("t_history").problem

        change(recorded, 2)
        assert "t_history has to record its current version" in attempt(sandbox)["t"].error

    load(sandbox)

    assert recorded.is_current()
    check_history(sandbox, versions + versions_of(sandbox, since=sandbox.delta().version()))
    assert "failed" not in cli("status")


@over()
def test_a_restore_first_records_the_version_that_it_undoes(kind, sandbox):
    kind.define(history=True)
    load(sandbox)
    change(kind, 1)
    with failing_history():
        attempt(sandbox)

    restore(sandbox.project, "t", 0, allow_shrink=True)
    check_history(sandbox)
    load(sandbox)

    assert kind.is_current() and len(versions_of(sandbox)) == 4
    check_history(sandbox)
