"""Send a request until there is an answer, and never to another origin than it began at.

No message holds a URL beyond its origin, since the rest may hold a credential.
"""

import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from http.client import responses
from itertools import count
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions
from urllib3.util import make_headers, parse_url

from seg_assets.core.errors import LoadError
from seg_assets.core.secrets import redact
from seg_assets.sources import json_text
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.http.pacing import Health, RateLimit, wait_before_retry
from seg_assets.sources.http.urls import follow, origin, with_query

MAX_BYTES = 128 * 2**20
MAX_REDIRECTS = 5
TIMEOUTS_FOR_A_BODY = 10
_CHUNK = 2**18
_REDIRECTS = {301, 302, 303, 307, 308}
_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "seg-assets"}

Pause = Callable[[float], None]


@dataclass(frozen=True, repr=False)
class Call:
    method: str
    url: str
    headers: Mapping[str, str]
    params: Mapping[str, str]
    body: bytes | None
    timeout: float
    account: str | None = None


@dataclass(frozen=True, repr=False)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str]
    content: bytes
    json: Any = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def describe(self) -> str:
        status = f"{origin(self.url)} answered {self.status} {responses.get(self.status, '')}"
        # JSON may spell a slash in a repeated credential as `\/`.
        said = excerpt(self.content[: 2**16].decode(errors="replace").replace("\\/", "/"))
        return f"{status.strip()}: {said}" if said else status.strip()


def excerpt(text: str) -> str:
    """A server's words, redacted before they are cut, so that no half of a secret is left."""
    line = " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())
    return line if len(line) <= 200 else f"{line[:200]}..."


class _Setback(Exception):
    """Another try may succeed."""

    def __init__(
        self, cause: str, headers: Mapping[str, str] | None = None, *, timed_out: bool = False
    ) -> None:
        super().__init__(cause)
        self.headers, self.timed_out = headers or {}, timed_out


class Transport:
    def __init__(self, site: FeedContext) -> None:
        self._site, self._retries, workers = site, site.retries, site.workers
        self._slots = threading.Semaphore(workers)
        self._health: defaultdict[str | None, Health] = defaultdict(Health)
        sizes: dict[str, Any] = {"num_pools": 2 * workers + 2, "maxsize": workers}
        self._direct = self._proxied = urllib3.PoolManager(**sizes)
        if proxy := getproxies().get("https"):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            login = make_headers(proxy_basic_auth=unquote(parse_url(proxy).auth or "") or None)
            self._proxied = urllib3.ProxyManager(proxy, proxy_headers=login, **sizes)

    def close(self) -> None:
        self._direct.clear()
        self._proxied.clear()

    def send(self, call: Call, pause: Pause, limit: RateLimit | None = None) -> Reply:
        """The answer, with its JSON if it is a success, or else a refusal that is final."""
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._insist(call, pause, limit)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return reply
            call = replace(call, url=follow(call.url, reply.headers["Location"], "a redirect"))
            if reply.status == 303:
                call = replace(call, method="GET", body=None)
        raise LoadError(f"it is redirected over {MAX_REDIRECTS} times. Check the address.")

    def _insist(self, call: Call, pause: Pause, limit: RateLimit | None) -> Reply:
        server = origin(call.url)
        health = self._health[server]
        if not health.worth_asking(call.account):
            raise LoadError(
                f"it was not sent, since {server} has let the requests before it time out. "
                "Run again with --failed when it is back, or raise `timeout`."
            )
        for attempt in count():
            try:
                with self._slots, self._site.slot(pause):
                    pause(limit.reserve() if limit else 0)
                    reply = self._exchange(call, pause)
                reply = _understood(reply)
                break
            except _Setback as setback:
                if attempt < self._retries and health.worth_retrying:
                    pause(wait_before_retry(attempt, setback.headers))
                    continue
                health.failed(call.account, timed_out=setback.timed_out)
                tried = f"It failed {attempt + 1} times" if attempt else "It was tried once"
                why = "`retries` allows no more"
                if attempt < self._retries:
                    why = "the requests before it failed too. Run again later with --failed"
                raise LoadError(f"{str(setback).rstrip('.')}. {tried}, and {why}.") from None
        health.answered(call.account)
        return reply

    def _exchange(self, call: Call, pause: Pause) -> Reply:
        server = origin(call.url) or ""
        is_direct = self._proxied is self._direct or not server.startswith("https:")
        pools = self._direct if is_direct or proxy_bypass(server[8:]) else self._proxied
        try:
            response = pools.urlopen(
                call.method,
                with_query(call.url, call.params),
                body=call.body,
                headers=_HEADERS | dict(call.headers),
                timeout=call.timeout,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            try:
                content = _content(response, call.timeout * TIMEOUTS_FOR_A_BODY, pause)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
        except (exceptions.HTTPError, OSError) as error:
            raise _failure(error, server, call.timeout) from None
        return Reply(call.url, response.status, response.headers, content)


def _content(response: urllib3.BaseHTTPResponse, seconds: float, pause: Pause) -> bytes:
    deadline = time.monotonic() + seconds
    content = bytearray()
    while chunk := response.read1(_CHUNK, decode_content=True):
        content += chunk
        if len(content) > MAX_BYTES:
            raise LoadError(
                f"the response is over {MAX_BYTES // 2**20} MB. Ask for less at a time, with "
                "`pagination` or shorter windows."
            )
        if time.monotonic() > deadline:
            raise TimeoutError
        pause(0)
    return bytes(content)


def _failure(error: Exception, server: str, timeout: float) -> Exception:
    cause = error.args[0] if error.args else None
    if isinstance(cause, ssl.SSLCertVerificationError):
        return LoadError(
            f"the certificate of {server} is not trusted: {cause.verify_message}. If your own "
            "authority signed it, name that authority's file in SSL_CERT_FILE."
        )
    # To urllib3, a refused connection is a kind of timeout.
    if isinstance(error, exceptions.NewConnectionError):
        return _Setback(f"cannot connect to {server}: {error.__cause__}")
    if isinstance(error, exceptions.ProxyError):
        return _Setback(f"cannot reach {server} through HTTPS_PROXY: {error.original_error}")
    if isinstance(error, exceptions.TimeoutError | TimeoutError):
        return _Setback(f"{server} timed out (`timeout` is {timeout:g} s)", timed_out=True)
    if isinstance(error, exceptions.SSLError):
        return _Setback(f"TLS with {server} failed: {cause}")
    return _Setback(f"{server} broke off its response")


def _understood(reply: Reply) -> Reply:
    is_rate_limit = reply.status == 429 or (reply.status == 403 and "Retry-After" in reply.headers)
    if is_rate_limit or reply.status == 408 or reply.status >= 500:
        raise _Setback(reply.describe(), reply.headers)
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
            raise _Setback(f"{origin(reply.url)} sent JSON that is cut off or not valid") from None
        raise LoadError(f"{reply.describe()}. That is not JSON. Check the address.") from None
