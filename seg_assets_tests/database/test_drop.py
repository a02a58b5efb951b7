"""`drop` takes days out of a table, and no others."""

import pytest

from seg_assets.commands.drop import drop_dates
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets_tests.database.scenes import DAYS, RECENT, day, days_in, fill, loaded, only, plain

pytestmark = pytest.mark.usefixtures("on_the_tenth")


def test_dropped_days_stay_out_until_a_run_asks_for_them(database, sandbox):
    fill(database)
    sandbox.define(database, DAYS, perimeter=RECENT).run()

    assert drop_dates(sandbox.project, "t", None, day(3)) == 12
    sandbox.run()
    assert days_in(sandbox) == list(range(4, 11))

    sandbox.run(**only(2))
    assert days_in(sandbox) == [2, *range(4, 11)]


@pytest.mark.parametrize(
    "mode", [DAYS | {"granularity": "week"}, {"type": "range", "column": "day"}]
)
def test_days_are_dropped_from_within_a_segment(database, sandbox, mode):
    fill(database)
    sandbox.define(database, mode).run()

    assert drop_dates(sandbox.project, "t", day(7), day(8)) == 8
    assert days_in(sandbox) == [1, 2, 3, 4, 5, 6, 9, 10]

    sandbox.run()
    assert loaded(sandbox) == plain(database)


def test_drop_goes_by_the_column_that_the_settings_name_now(sqlite, sandbox):
    sqlite.execute("create table t (day date, paid date)")
    sqlite.insert("t", [(day(1), day(2)), (day(2), day(1))])
    sandbox.define(sqlite, DAYS).run()
    sandbox.define(sqlite, DAYS | {"column": "paid"})

    drop_dates(sandbox.project, "t", day(1), day(1))

    assert sandbox.rows() == [(day(1), day(2))]


def test_a_drop_that_makes_no_sense_is_refused(sqlite, sandbox):
    fill(sqlite)
    project = sandbox.define(sqlite, DAYS).project
    with pytest.raises(LoadError, match="not published yet"):
        drop_dates(project, "t", day(1), None)
    sandbox.run()
    with pytest.raises(ConfigError, match="Swap them"):
        drop_dates(project, "t", day(2), day(1))
    with pytest.raises(LoadError, match="would empty the table"):
        drop_dates(project, "t", day(1), None)

    assert drop_dates(project, "t", day(1), None, allow_shrink=True) == 40
