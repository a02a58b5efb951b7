"""An API cannot say whether it still has a window's rows, so a restore asks before they go."""

from datetime import date

import pytest

from seg_assets.commands.restore import restore
from seg_assets.core.errors import LoadError

DAYS = {"type": "workflow_dates", "start": "2024-01-01"}


def test_only_windows_in_the_perimeter_go_unasked(feed, sandbox):
    for day in ("2024-01-01", "2024-01-02", "2024-01-03"):
        perimeter = {"dateMin": day, "dateMax": day}
        feed.define(
            lambda segment: {"day": [segment.start.date()]}, DAYS, perimeter=perimeter
        ).run()

    with pytest.raises(LoadError, match="rows of 2024-01-02, which are outside the perimeter"):
        restore(sandbox.project, "t", 0)
    assert restore(sandbox.project, "t", 1).changes.deleted == 1

    sandbox.run()
    assert sandbox.rows("day") == [(date(2024, 1, day),) for day in (1, 2, 3)]
