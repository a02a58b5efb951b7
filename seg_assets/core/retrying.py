"""The retry policy: which errors are tried again, after how long, and what the last one says."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from seg_assets.core.errors import LoadError, SegAssetsError, TransientError

T = TypeVar("T")

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60


def back_off(attempt: int) -> float:
    """The seconds to wait after the attempt with this number, which counts from 0."""
    return min(_FIRST_WAIT_SECONDS * 2.0**attempt, _LONGEST_WAIT_SECONDS)


@dataclass(frozen=True)
class RetryPolicy:
    """Tries work again after a transient error, up to `retries` times."""

    retries: int
    on_retry: Callable[[SegAssetsError, float], None] = lambda error, seconds: None
    """Is called with each error that is retried, and with the seconds of the wait."""
    jitter: float = 0
    """Each wait is longer by a random share up to this, so that threads do not retry together."""

    def wait_after(
        self,
        error: SegAssetsError,
        attempt: int,
        *,
        retry_after: float | None = None,
        give_up_because: str | None = None,
    ) -> float:
        """The seconds until the next attempt. If there is to be none, raises the final error.

        This is for callers with a loop of their own, such as schedulers. `retry_after` is a wait
        that the server asked for. `give_up_because` is a reason to stop though retries are left.
        """
        if not isinstance(error, TransientError):
            raise error
        if attempt >= self.retries:
            give_up_because = "`retries` allows no more"
        if give_up_because:
            tried = f"It failed {attempt + 1} times" if attempt else "It was tried once"
            raise LoadError(f"{str(error).rstrip('.')}. {tried}, and {give_up_because}.") from None
        seconds = retry_after
        if seconds is None:
            seconds = back_off(attempt) * random.uniform(1, 1 + self.jitter)
        self.on_retry(error, seconds)
        return seconds

    def call(self, work: Callable[[], T], sleep: Callable[[float], None]) -> T:
        for attempt in count():
            try:
                return work()
            except TransientError as error:
                sleep(self.wait_after(error, attempt))
        raise AssertionError("unreachable")
