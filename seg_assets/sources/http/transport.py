"""Send an API's request until it is answered: pacing, retries, redirects and the response's JSON.

A redirect is followed only within the origin at which the request began. No message holds more of
a URL than its origin, since the rest may hold a credential.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from http.client import responses
from itertools import count
from typing import Any

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.core.quoting import their_words
from seg_assets.core.retrying import RetryPolicy
from seg_assets.core.secrets import redact
from seg_assets.net.http import (
    HttpClient,
    NoResponseError,
    ResponseTimeoutError,
    ResponseTooLargeError,
    UntrustedCertificateError,
)
from seg_assets.net.urls import follow, origin, with_query
from seg_assets.sources import json_text
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.http.pacing import RateLimit, ServerHealth, requested_wait

MAX_BYTES = 128 * 2**20
MAX_REDIRECTS = 5
TIMEOUTS_FOR_A_BODY = 10
_REDIRECTS = {301, 302, 303, 307, 308}
_OUTAGE = "the requests before it failed too. Run again later with --failed"

Pause = Callable[[float], None]
"""Waits for so many seconds, and raises if the run is stopped."""


@dataclass(frozen=True, repr=False)
class ApiCall:
    """One request to an API, ready to send."""

    method: str
    url: str
    headers: Mapping[str, str]
    params: Mapping[str, str]
    body: bytes | None
    timeout: float
    account: str | None = None


@dataclass(frozen=True, repr=False)
class ApiReply:
    """An API's response. `json` is its parsed body, if the status is a success."""

    url: str
    status: int
    headers: Mapping[str, str]
    content: bytes
    json: Any = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def describe(self) -> str:
        """The status and the start of the body, for a message."""
        status = f"{origin(self.url)} answered {self.status} {responses.get(self.status, '')}"
        # JSON may spell a slash in a repeated credential as `\/`.
        body = excerpt(self.content[: 2**16].decode(errors="replace").replace("\\/", "/"))
        return f"{status.strip()}: {body}" if body else status.strip()


def excerpt(text: str) -> str:
    """The start of a server's text. It is redacted first, so that no half of a secret is left."""
    line = " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())
    return line and their_words(line if len(line) <= 200 else f"{line[:200]}...")


class _RetryableReplyError(TransientError):
    """The server answered, but another try may get a better answer."""

    def __init__(self, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.headers = headers or {}


class Transport:
    """Sends the requests of one feed, within its limits on connections, rate and retries."""

    def __init__(self, context: FeedContext) -> None:
        self._context = context
        self._retry_policy = RetryPolicy(context.retries, jitter=0.25)
        self._slots = threading.Semaphore(context.workers)
        self._health: defaultdict[str | None, ServerHealth] = defaultdict(ServerHealth)
        self._http = HttpClient(connections=context.workers, use_proxy=True, max_bytes=MAX_BYTES)

    def close(self) -> None:
        self._http.close()

    def send(self, call: ApiCall, pause: Pause, limit: RateLimit | None = None) -> ApiReply:
        """Return the final reply: a success, or a refusal that is not worth a retry."""
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._send_with_retries(call, pause, limit)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return reply
            call = replace(call, url=follow(call.url, reply.headers["Location"], "a redirect"))
            if reply.status == 303:
                call = replace(call, method="GET", body=None)
        raise LoadError(f"it is redirected over {MAX_REDIRECTS} times. Check the address.")

    def _send_with_retries(self, call: ApiCall, pause: Pause, limit: RateLimit | None) -> ApiReply:
        server = origin(call.url)
        health = self._health[server]
        if not health.worth_asking(call.account):
            raise LoadError(
                f"it was not sent, since the earlier requests to {server} timed out. "
                "Run again with --failed when it is back, or raise `timeout`."
            )
        for attempt in count():
            try:
                with self._slots, self._context.slot(pause):
                    pause(limit.reserve() if limit else 0)
                    reply = self._exchange(call, pause)
                reply = _with_json(reply)
                break
            except (NoResponseError, _RetryableReplyError) as error:
                pause(self._wait_after(error, attempt, health, call.account))
        health.answered(call.account)
        return reply

    def _wait_after(
        self, error: TransientError, attempt: int, health: ServerHealth, account: str | None
    ) -> float:
        """The seconds until the next attempt. If there is to be none, raises the final error."""
        policy = self._retry_policy
        if attempt >= policy.retries or not health.worth_retrying:
            health.failed(account, timed_out=isinstance(error, ResponseTimeoutError))
            return policy.wait_after(error, attempt, give_up_because=_OUTAGE)
        headers = error.headers if isinstance(error, _RetryableReplyError) else {}
        return policy.wait_after(error, attempt, retry_after=requested_wait(headers))

    def _exchange(self, call: ApiCall, pause: Pause) -> ApiReply:
        try:
            response = self._http.request(
                call.method,
                with_query(call.url, call.params),
                call.headers,
                call.body,
                timeout=call.timeout,
                body_timeout=call.timeout * TIMEOUTS_FOR_A_BODY,
                check=lambda: pause(0),
            )
        except ResponseTimeoutError:
            raise ResponseTimeoutError(
                f"{origin(call.url)} timed out (`timeout` is {call.timeout:g} s)"
            ) from None
        except UntrustedCertificateError as error:
            raise LoadError(
                f"{error} If your own authority signed it, name its file in SSL_CERT_FILE."
            ) from None
        except ResponseTooLargeError as error:
            raise LoadError(
                f"{error} Ask for less at a time, with `pagination` or shorter windows."
            ) from None
        return ApiReply(call.url, response.status, response.headers, response.content)


def _with_json(reply: ApiReply) -> ApiReply:
    """Add the parsed body to a successful reply. Raises if the reply calls for a retry."""
    is_rate_limit = reply.status == 429 or (reply.status == 403 and "Retry-After" in reply.headers)
    if is_rate_limit or reply.status == 408 or reply.status >= 500:
        raise _RetryableReplyError(reply.describe(), reply.headers)
    if not reply.ok or reply.status == 204:
        return reply
    try:
        return replace(reply, json=json_text.loads_unique(reply.content.decode("utf-8-sig")))
    except json_text.RepeatedKeyError as error:
        raise LoadError(
            f"an object in the response has the key `{excerpt(error.key)}` twice, so one of its "
            "values would be lost. Ask for that field only once, or tell the API's owner."
        ) from None
    except ValueError:
        # Where no length is declared, a dropped connection looks like the end of the body.
        if reply.content.lstrip()[:1] in b"[{":
            raise _RetryableReplyError(
                f"{origin(reply.url)} sent JSON that is cut off or not valid"
            ) from None
        raise LoadError(f"{reply.describe()}. That is not JSON. Check the address.") from None
