from datetime import UTC, datetime

import pytest


@pytest.fixture
def no_waiting(monkeypatch):
    """Retries follow at once."""
    monkeypatch.setattr("seg_assets.core.retrying.back_off", lambda attempt: 0)


@pytest.fixture
def clock(monkeypatch):
    """Call it with a time in UTC, at which the runs after it take place."""

    def move(moment):
        class Clock(datetime):
            ticks = 0

            @classmethod
            def now(cls, tz=None):
                cls.ticks += 1
                return datetime.fromisoformat(moment).replace(microsecond=cls.ticks, tzinfo=UTC)

        for module in (
            "pipeline.snapshots",
            "pipeline.stage",
            "commands.refusals",
            "commands.status",
            "pipeline.kept_rows_guard",
            "lake.clock",
        ):
            monkeypatch.setattr(f"seg_assets.{module}.datetime", Clock)
        monkeypatch.setattr("seg_assets.sources.database.session.datetime", Clock)

    return move


@pytest.fixture
def on_the_tenth(clock):
    """The last of the days that `fill` writes."""
    clock("2024-01-10 12:00")
