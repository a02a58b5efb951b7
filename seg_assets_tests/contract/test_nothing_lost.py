"""A run that would remove what it cannot read again stops, and `--allow-shrink` goes on."""

import os

import pytest

from seg_assets_tests.contract.conftest import over
from seg_assets_tests.contract.kinds import NOTES, day

retaining = over(where=lambda kind: kind.keeps_rows)
DAMAGE = {
    "deleted": os.unlink,
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@retaining
def test_rows_that_the_source_has_purged_stay(loaded, sandbox):
    loaded.purge()
    loaded.add(2)

    for full in (False, True):
        sandbox.run(full=full)
        assert loaded.is_current()


@over()
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_found_and_replaced(loaded, sandbox, damage):
    DAMAGE[damage](loaded.data_file())
    assert not sandbox.verify().ok

    assert sandbox.run(full=damage == "zeroed").changed

    assert loaded.is_current()
    assert sandbox.verify().ok


@retaining
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_that_was_the_only_copy_stops_the_run(loaded, sandbox, damage):
    loaded.purge()
    DAMAGE[damage](loaded.data_file())
    full = damage == "zeroed"

    error = sandbox.attempt(full=full).error

    assert "missing or damaged" in error and "--allow-shrink" in error
    sandbox.run(full=full, allow_shrink=True)
    assert set(loaded.rows) - set(loaded.published()) >= set(loaded.of_day(0)[: len(NOTES)])
    assert set(loaded.published()) >= {*loaded.of_day(1), *loaded.of_day(2)}


def _another_source(loaded, sqlite):
    """A full load of a database that has all but the first day."""
    sqlite.execute("create table other (id bigint, day date, note text)")
    sqlite.insert("other", [row for row in loaded.rows if row[1] != day(0)])
    loaded.sandbox.define(sqlite, source={"table": "other"})


@retaining
def test_another_source_does_not_drop_retained_rows_unasked(loaded, sandbox, sqlite, cli):
    _another_source(loaded, sqlite)

    assert "8 rows fewer than the lake" in cli("plan")
    assert "would remove 8 rows" in sandbox.attempt().error
    assert loaded.is_current()
    assert sandbox.run(allow_shrink=True).rows == 16
    assert sandbox.run().rows == 16
