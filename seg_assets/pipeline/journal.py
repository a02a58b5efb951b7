"""Note finished segments in the lake, a few at a time, so that a later run can keep them."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from seg_assets.core.errors import LoadError
from seg_assets.lake.records import Failure, JournalEntry, SegmentRecord
from seg_assets.lake.state import State

_SECONDS_BETWEEN_NOTES = 2


class Journal:
    def __init__(self, state: State, layout: str, *, picked: bool) -> None:
        self._state, self._layout, self._picked = state, layout, picked
        self._unnoted: list[SegmentRecord] = []
        self._noted_at = time.monotonic()

    def add(self, record: SegmentRecord) -> None:
        self._unnoted.append(record)
        if time.monotonic() - self._noted_at > _SECONDS_BETWEEN_NOTES:
            self.flush()

    def flush(self, failures: Sequence[Failure] = ()) -> None:
        self.note(self._unnoted, failures)
        self._unnoted, self._noted_at = [], time.monotonic()

    def note(self, records: Sequence[SegmentRecord], failures: Sequence[Failure]) -> None:
        """At once, and as one note."""
        if records or failures:
            self._state.note(JournalEntry(self._layout, (*records,), (*failures,), self._picked))

    def close(self, open_keys: Iterable[str]) -> None:
        """After a merge, leave only the latest word on these segments."""
        with suppress(LoadError):  # a note that is older than the manifest has no effect
            self._state.tidy(self._layout, set(open_keys))
