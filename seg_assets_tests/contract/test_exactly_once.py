"""The table holds the source's rows, once each, and a run reads only what changed."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest

from seg_assets.lake.store import LocalStore
from seg_assets.lake.writer import SegmentSink
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import KINDS, SERVERS, Feed
from seg_assets_tests.projects import Sandbox, in_order


@over(*SERVERS)
def test_the_table_follows_its_source_with_exact_values(loaded, sandbox):
    assert loaded.is_current()
    loaded.add(1)
    if loaded.can_change_rows:
        loaded.change(2)
    assert not sandbox.verify().ok or not loaded.can_change_rows

    for options in ({}, {}, {"full": True}, {"workers": 2, "full": True}):
        assert sandbox.run(**options).rows == len(loaded.rows)
        assert loaded.is_current()
    assert sandbox.verify().ok


@over(*SERVERS)
def test_a_run_with_no_change_makes_no_commit(loaded, sandbox):
    version = sandbox.delta().version()

    assert [sandbox.run().changed, sandbox.run(full=True).changed] == [False, False]
    assert sandbox.delta().version() == version


@over(*SERVERS)
def test_only_the_changed_segment_gets_a_new_file(loaded, sandbox):
    before = set(sandbox.delta().file_uris())
    loaded.add(1)

    report = sandbox.run()

    assert len(set(sandbox.delta().file_uris()) - before) == 1
    # A function gives no sign of change, so it is called for each account.
    assert report.count("read") == (3 if isinstance(loaded, Feed) else 1)


@over(*SERVERS)
def test_a_source_that_moves_during_a_run_loses_and_repeats_no_row(kind, sandbox):
    before, close = in_order(kind.rows), SegmentSink.close

    def move_then_close(writer):
        stack.close()
        for number in range(kind.days):
            kind.add(number)
        return close(writer)

    with ExitStack() as stack:
        stack.enter_context(patch.object(SegmentSink, "close", move_then_close))
        sandbox.attempt(workers=1)

    assert len(kind.rows) == len(before) + kind.days
    if kind.one_instant:
        assert kind.published() == before
    sandbox.run()
    assert kind.is_current()


@pytest.mark.parametrize("name", KINDS)
def test_ten_times_the_segments_take_at_most_ten_times_the_requests(name, make, tmp_path):
    def requests(days):
        kind = make(name, Sandbox(tmp_path / str(days)), days)
        with ExitStack() as stack:
            spies = [
                stack.enter_context(
                    patch.object(
                        LocalStore, call, autospec=True, side_effect=getattr(LocalStore, call)
                    )
                )
                for call in ("list", "entry", "read", "write", "create", "delete")
            ]
            kind.sandbox.run()
            kind.sandbox.run()
        assert kind.is_current()
        return sum(spy.call_count for spy in spies)

    assert requests(20) <= 10 * requests(2)
