"""When a request may be sent: the rate limit, waits between tries, and servers that are down."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from seg_assets.core.errors import LoadError

MAX_RETRY_AFTER = 600
FAILURES_TO_STOP_RETRYING = 3
SILENCES_TO_STOP_ASKING = 10


class RateLimit:
    """Spaces the requests of all threads evenly, with no bursts."""

    def __init__(self, seconds_apart: float) -> None:
        self._apart = seconds_apart
        self._next = 0.0
        self._lock = threading.Lock()

    def reserve(self) -> float:
        """Take the next turn, and give the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next)
            self._next = turn + self._apart
        return turn - now


class Health:
    """Of one server in one run, so that an outage is not waited out again for each read."""

    def __init__(self) -> None:
        self._failed_in_a_row = 0
        self._silent_in_a_row: set[str | None] = set()
        self._silences: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    @property
    def worth_retrying(self) -> bool:
        return self._failed_in_a_row < FAILURES_TO_STOP_RETRYING

    def worth_asking(self, account: str | None) -> bool:
        """One account that hangs, in however many windows, does not stop the others."""
        silences = max(self._silences[account], len(self._silent_in_a_row))
        return silences < SILENCES_TO_STOP_ASKING

    def answered(self, account: str | None) -> None:
        with self._lock:
            self._failed_in_a_row = 0
            self._silent_in_a_row.clear()
            self._silences.pop(account, None)

    def failed(self, account: str | None, *, timed_out: bool) -> None:
        with self._lock:
            self._failed_in_a_row += 1
            if timed_out:
                self._silent_in_a_row.add(account)
                self._silences[account] += 1


def requested_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response's Retry-After asks for, or None if it has none that is valid."""
    seconds = _retry_after(headers)
    if seconds is None:
        return None
    if seconds > MAX_RETRY_AFTER:
        raise LoadError(
            f"the server asks for a wait of {seconds:,.0f} s, and a run waits {MAX_RETRY_AFTER} s "
            "at most. Run again later with --failed, or set a lower `rate_limit`."
        )
    return max(seconds, 0)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("Retry-After", "").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    until = _moment(text)
    # By the server's own clock, which may differ from ours.
    return until and until - (_moment(headers.get("Date", "")) or time.time())


def _moment(text: str) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None
