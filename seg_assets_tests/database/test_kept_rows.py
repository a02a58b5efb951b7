"""Rows that only the lake has outlast a change of settings, and a wrong clock."""

import os
from datetime import UTC, datetime

import pytest

from seg_assets.core.errors import LoadError
from seg_assets.pipeline.lake_tables import read_state
from seg_assets_tests.database.scenes import (
    DAYS,
    KINDS,
    RECENT,
    day,
    failing,
    fill,
    loaded,
    only,
    plain,
)

ONLY_A = {"type": "predefined_set", "column": "kind", "values": ["a"]}
BY_DAYS = {"segmentation": DAYS, "perimeter": RECENT}
BY_PERIMETER = {"perimeter": {"column": "day", **RECENT}}


@pytest.fixture
def source(sqlite, on_the_tenth):
    fill(sqlite)
    return sqlite


def load_then_purge(sandbox, source, settings):
    sandbox.define(source).run()
    sandbox.define(source, **settings).run()
    source.execute("delete from t where day < '2024-01-07'")
    assert sandbox.run().rows == 40


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BY_DAYS, {}),
        (BY_DAYS, {"segmentation": KINDS}),
        (BY_DAYS, {"segmentation": DAYS}),
        (BY_DAYS, BY_DAYS | {"perimeter": {"days": {"min": 30}}}),
        (BY_DAYS, BY_DAYS | {"segmentation": DAYS | {"granularity": "month"}}),
        (BY_DAYS, {"segmentation": DAYS | {"active": False}}),
        (BY_PERIMETER, {}),
        (BY_PERIMETER, {"segmentation": DAYS}),
    ],
)
def test_a_change_of_settings_that_would_drop_them_stops(source, sandbox, before, after):
    load_then_purge(sandbox, source, before)
    source.insert("t", [(100 + n, day(10), "a", n) for n in range(50)])  # the total hides it
    sandbox.define(source, **after)

    assert "will stop" in "".join(sandbox.plan().warnings)
    for _ in range(2):
        assert "would remove 24 rows" in sandbox.attempt().error
    assert len(loaded(sandbox)) == 40

    sandbox.run(allow_shrink=True)
    assert loaded(sandbox) == plain(source)
    assert "will stop" not in "".join(sandbox.plan().warnings)


def test_what_the_stopped_run_has_read_is_not_published_once_the_setting_is_back(
    source, sandbox, monkeypatch
):
    load_then_purge(sandbox, source, BY_DAYS)
    assert "would remove" in sandbox.define(source, DAYS).attempt().error
    sandbox.define(source, **BY_DAYS)
    source.execute("update t set n = -1 where day = '2024-01-10'")
    with monkeypatch.context() as patch:
        failing(patch, LoadError("broken"), bool)
        assert sandbox.attempt().count("failed") == 1

    assert sandbox.run(failed=True).rows == 40


def test_a_run_of_some_days_does_not_use_up_the_check(source, sandbox):
    load_then_purge(sandbox, source, BY_DAYS)
    sandbox.define(source, DAYS).run(**only(10))

    assert "would remove 24 rows" in sandbox.attempt().error


@pytest.mark.parametrize("before", [BY_DAYS, BY_PERIMETER])
def test_it_goes_on_if_rows_were_only_updated(source, sandbox, before):
    sandbox.define(source).run()
    sandbox.define(source, **before).run()
    source.execute("update t set n = -1")

    sandbox.define(source).run()

    assert loaded(sandbox) == plain(source)


def test_a_full_load_follows_deletes_after_a_run_of_some_days(source, sandbox):
    sandbox.define(source, {"type": "range", "column": "day"}).run()
    sandbox.run(**only(10))
    source.execute("delete from t where id = 0")

    assert sandbox.run().rows == 39


def test_a_full_load_claims_no_primary_key(source, sandbox):
    sandbox.define(source, KINDS, primary_key="kind").run()

    assert read_state(sandbox.project, "t").manifest.primary_key == ()


def test_the_key_is_applied_to_rows_from_a_full_load(source, sandbox):
    source.execute("update t set n = 0 where id = 1")
    sandbox.define(source, {"type": "range", "column": "day"}, primary_key="n").run()

    assert sandbox.define(source, primary_key="n", **BY_DAYS).run().rows == 39


def test_windows_that_a_clock_ahead_had_closed_are_read(source, sandbox, clock):
    sandbox.define(source, **BY_DAYS).run()
    source.execute("delete from t where day = '2024-01-01'")
    clock("2024-01-13 12:00")
    sandbox.run()
    clock("2024-01-10 13:00")
    sandbox.run()
    source.insert("t", [(100, day(10), "a", 0), (101, day(11), "a", 0)])

    clock("2024-01-15 12:00")

    assert sandbox.run().rows == 42


def test_the_storage_shows_a_wrong_clock_even_once_its_time_has_come(source, sandbox, clock):
    clock("2024-01-13 12:00")
    sandbox.define(source, **BY_DAYS).run()
    really = datetime(2024, 1, 10, 12, tzinfo=UTC).timestamp()
    for path in sandbox.folder.glob("lake/t/_segments/manifests/*"):
        os.utime(path, (really, really))
    source.insert("t", [(101, day(11), "a", 0)])

    clock("2024-01-15 12:00")

    assert sandbox.run().rows == 41


def test_a_clock_that_is_behind_loses_no_row(source, sandbox, clock):
    load_then_purge(sandbox, source, BY_DAYS)
    clock("2024-01-03 12:00")
    sandbox.run(picked={"t": ["2024-01-09"]})

    clock("2024-01-10 13:00")

    assert "wrong clock" in sandbox.attempt().error
    assert len(loaded(sandbox)) == 40
