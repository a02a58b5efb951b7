"""The client of a search server, which treats a partial answer as an error.

No redirect is followed and no proxy is used, so credentials go to the connection's host alone.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from seg_assets.core.errors import LoadError, RejectedError, StartOverError, TransientError
from seg_assets.core.secrets import redact
from seg_assets.net.http import HttpClient, HttpResponse, NoResponseError, UntrustedCertificateError
from seg_assets.sources import json_text

Json = dict[str, Any]

_TIMEOUT_SECONDS = 300
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class SearchAddress:
    """Where a search server is and how to log in, as plain data for a worker."""

    name: str
    host: str
    port: int
    prefix: str
    tls: bool
    ca_file: str | None
    authorization: str | None = field(repr=False)

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}{self.prefix}"


class SearchClient:
    """Sends JSON requests to one search server. Threads take turns on its one connection."""

    def __init__(self, address: SearchAddress, timeout: float = _TIMEOUT_SECONDS) -> None:
        self.address = address
        self._lock = threading.Lock()
        self._interrupted = False
        self._timeout = timeout
        self._http = HttpClient(ca_file=address.ca_file)

    def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """Send a request, and return its answer. Numbers in it are text, with all their digits."""
        response = self._exchange(method, path, body)
        status = response.status
        place = f"connection {self.address.name}"
        try:
            answer = json_text.loads(response.content.decode())
        except ValueError:
            answer = None
        if status == 200 and isinstance(answer, dict):
            _check_complete(answer, place)
            return answer
        if status in (401, 403):
            raise LoadError(
                f"{place} was refused ({status}). Check its credentials, and that they may read "
                "the index and its metadata, and use points in time."
            )
        if status < 400:
            raise LoadError(
                f"{place} answered {status} without a result, and no redirect is followed. Point "
                "its `url` at the search server itself."
            )
        _check_point_in_time(answer, place)
        error_class = TransientError if status in _TRANSIENT_STATUSES else RejectedError
        raise error_class(f"{place} answered {status}: {_reasons(answer)}")

    def interrupt(self) -> None:
        self._interrupted = True
        self._http.interrupt()

    def close(self) -> None:
        self._http.close()

    def _exchange(self, method: str, path: str, body: Json | None) -> HttpResponse:
        address = self.address
        headers = {"content-type": "application/json"}
        if address.authorization:
            headers["authorization"] = address.authorization
        content = None if body is None else json_text.to_json(body).encode()
        with self._lock:
            if self._interrupted:
                raise LoadError(f"the read from connection {address.name} was interrupted.")
            try:
                return self._http.request(
                    method, address.url + path, headers, content, timeout=self._timeout
                )
            except UntrustedCertificateError as error:
                raise LoadError(
                    f"connection {address.name}: {error} Add `?ca_file=PATH` of its authority to "
                    "the `url`."
                ) from None
            except NoResponseError as error:
                raise TransientError(
                    f"connection {address.name} got no answer: {error}. Check the address, and "
                    "whether its scheme needs `+https`."
                ) from None


def _check_complete(answer: Json, place: str) -> None:
    shards = answer.get("_shards", {})
    if int(shards.get("failed", 0)) or shards.get("successful") != shards.get("total"):
        _check_point_in_time(shards, place)
        raise TransientError(f"{place} answered for only some shards: {_reasons(shards)}")
    if answer.get("timed_out") is True:
        raise TransientError(f"{place} ran out of time, and gave only a part of its answer.")


def _check_point_in_time(failure: Any, place: str) -> None:
    if "search_context_missing_exception" in _texts(failure, "type"):
        raise StartOverError(f"the point in time on {place} expired, or its node restarted.")


def _reasons(failure: Any) -> str:
    reasons = dict.fromkeys([*_texts(failure, "reason"), *_texts(failure, "error")])
    return " ".join(redact("; ".join(reasons)).split())[:500] or "it gave no reason"


def _texts(value: Any, name: str) -> Iterator[str]:
    """The strings under this key, at any depth."""
    if isinstance(value, dict):
        if isinstance(value.get(name), str):
            yield value[name]
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _texts(inner, name)
