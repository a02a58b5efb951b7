"""When a request may be sent: the rate limit, Retry-After, and servers that are down."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from seg_assets.core.errors import LoadError

MAX_RETRY_AFTER = 600
FAILURES_TO_STOP_RETRYING = 3
TIMEOUTS_TO_STOP_ASKING = 10


class RateLimit:
    """Spaces the requests of all threads evenly, with no bursts."""

    def __init__(self, seconds_apart: float) -> None:
        self._seconds_apart = seconds_apart
        self._next_turn = 0.0
        self._lock = threading.Lock()

    def reserve(self) -> float:
        """Reserve the next turn to send, and return the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + self._seconds_apart
        return turn - now


class ServerHealth:
    """A server's recent failures in one run, so that each read does not wait out an outage."""

    def __init__(self) -> None:
        self._failed_in_a_row = 0
        self._accounts_timed_out: set[str | None] = set()
        self._timeouts_by_account: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    @property
    def worth_retrying(self) -> bool:
        return self._failed_in_a_row < FAILURES_TO_STOP_RETRYING

    def worth_asking(self, account: str | None) -> bool:
        """Whether to send a request at all. One account that hangs does not stop the others."""
        timeouts = max(self._timeouts_by_account[account], len(self._accounts_timed_out))
        return timeouts < TIMEOUTS_TO_STOP_ASKING

    def answered(self, account: str | None) -> None:
        with self._lock:
            self._failed_in_a_row = 0
            self._accounts_timed_out.clear()
            self._timeouts_by_account.pop(account, None)

    def failed(self, account: str | None, *, timed_out: bool) -> None:
        with self._lock:
            self._failed_in_a_row += 1
            if timed_out:
                self._accounts_timed_out.add(account)
                self._timeouts_by_account[account] += 1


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
    until = _parse_date(text)
    # By the server's own clock, which may differ from ours.
    return until and until - (_parse_date(headers.get("Date", "")) or time.time())


def _parse_date(text: str) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None
