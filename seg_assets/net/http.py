"""The HTTP client: one request and its response, over urllib3's connection pools.

It follows no redirect and repeats no request, so credentials go only where the caller sends them.
Certificates are always checked. No message holds more of a URL than its origin, since the rest may
hold a credential.
"""

import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection
from urllib3.util import make_headers, parse_url

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.net.urls import origin

_CHUNK_BYTES = 2**18
_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "seg-assets"}


class NoResponseError(TransientError):
    """A request got no whole response."""


class ResponseTimeoutError(NoResponseError):
    """The server was silent for too long, or too slow to send its body."""


class UntrustedCertificateError(LoadError):
    """The server's certificate failed its check. The caller adds how to name an authority."""


class ResponseTooLargeError(LoadError):
    """A body is over the client's limit. The caller adds how to ask for less."""


@dataclass(frozen=True, repr=False)
class HttpResponse:
    """A response with its whole body, unpacked."""

    status: int
    headers: Mapping[str, str]
    content: bytes


class HttpClient:
    """Sends requests from any number of threads, and keeps their connections open for reuse."""

    def __init__(
        self,
        *,
        connections: int = 1,
        ca_file: str | None = None,
        use_proxy: bool = False,
        max_bytes: float = math.inf,
    ) -> None:
        """With `use_proxy`, HTTPS requests honour HTTPS_PROXY and NO_PROXY."""
        self._max_bytes = max_bytes
        self._connections: WeakSet[HTTPConnection] = WeakSet()
        self._lock = threading.Lock()
        options: dict[str, Any] = {
            "num_pools": 2 * connections + 2,
            "maxsize": connections,
            "ca_certs": ca_file,
        }
        self._direct = urllib3.PoolManager(**options)
        self._proxied: urllib3.PoolManager | None = None
        if use_proxy and (proxy := getproxies().get("https")):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            login = make_headers(proxy_basic_auth=unquote(parse_url(proxy).auth or "") or None)
            self._proxied = urllib3.ProxyManager(proxy, proxy_headers=login, **options)

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        timeout: float,
        body_timeout: float = math.inf,
        check: Callable[[], None] = lambda: None,
    ) -> HttpResponse:
        """Send one request, and return its response whatever the status.

        `timeout` limits each silence, and `body_timeout` the whole body. `check` is called while
        the body arrives, and may raise to end the request. Header names are in lower case.
        """
        try:
            parts = parse_url(url)
            response = self._pool(parts).urlopen(
                method,
                parts.request_uri,
                body=body,
                headers=_HEADERS | dict(headers),
                timeout=timeout,
                retries=False,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            try:
                content = self._content(response, body_timeout, check)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
        except (exceptions.HTTPError, OSError) as error:
            raise _explained(error, origin(url) or "the server", timeout) from None
        return HttpResponse(response.status, response.headers, content)

    def interrupt(self) -> None:
        """From another thread, make the requests that wait for a response fail at once."""
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            if sock := connection.sock:
                with suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._direct.clear()
        if self._proxied:
            self._proxied.clear()

    def _pool(self, url: urllib3.util.Url) -> urllib3.HTTPConnectionPool:
        manager = self._direct
        if self._proxied and url.scheme == "https" and not proxy_bypass(url.netloc or ""):
            manager = self._proxied
        pool = manager.connection_from_host(url.host, url.port, url.scheme)
        # A pool does not list the connections that are in use, which `interrupt` needs.
        pool.ConnectionCls = partial(self._tracked, type(pool).ConnectionCls)  # type: ignore[assignment]
        return pool

    def _tracked(self, connection_class: Any, **options: Any) -> HTTPConnection:
        connection: HTTPConnection = connection_class(**options)
        with self._lock:
            self._connections.add(connection)
        return connection

    def _content(
        self, response: urllib3.BaseHTTPResponse, seconds: float, check: Callable[[], None]
    ) -> bytes:
        deadline = time.monotonic() + seconds
        content = bytearray()
        while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
            content += chunk
            if len(content) > self._max_bytes:
                raise ResponseTooLargeError(f"the response is over {self._max_bytes // 2**20} MB.")
            if time.monotonic() > deadline:
                raise TimeoutError
            check()
        return bytes(content)


def _explained(error: Exception, server: str, timeout: float) -> LoadError:
    cause = error.args[0] if error.args else None
    if isinstance(cause, ssl.SSLCertVerificationError):
        reason = cause.verify_message.rstrip(".")
        return UntrustedCertificateError(f"the certificate of {server} is not trusted: {reason}.")
    # To urllib3, a refused connection is a kind of timeout.
    if isinstance(error, exceptions.NewConnectionError):
        return NoResponseError(f"cannot connect to {server}: {error.__cause__}")
    if isinstance(error, exceptions.ProxyError):
        return NoResponseError(f"cannot reach {server} through HTTPS_PROXY: {error.original_error}")
    if isinstance(error, exceptions.TimeoutError | TimeoutError):
        return ResponseTimeoutError(f"{server} timed out (the timeout is {timeout:g} s)")
    if isinstance(error, exceptions.SSLError):
        return NoResponseError(f"TLS with {server} failed: {cause}")
    return NoResponseError(f"{server} broke off its response")
