"""Ask one server, and take only a whole answer for an answer.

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
_BUSY = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Address:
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


class Client:
    """Threads take turns on its one connection."""

    def __init__(self, address: Address, timeout: float = _TIMEOUT_SECONDS) -> None:
        self.address = address
        self._turn = threading.Lock()
        self._interrupted = False
        self._timeout = timeout
        self._http = HttpClient(ca_file=address.ca_file)

    def ask(self, method: str, path: str, body: Json | None = None) -> Json:
        """Numbers in the answer are text, with all their digits."""
        response = self._exchange(method, path, body)
        status = response.status
        place = f"connection {self.address.name}"
        try:
            answer = json_text.loads(response.content.decode())
        except ValueError:
            answer = None
        if status == 200 and isinstance(answer, dict):
            _check_whole(answer, place)
            return answer
        if status in (401, 403):
            raise LoadError(
                f"{place} was refused ({status}). Check its credentials, and that they may read "
                "the index and its metadata, and use points in time."
            )
        if status < 400:
            raise LoadError(
                f"{place} answered {status} without a result, and no redirect is followed. Have "
                "its `url` name the search server itself."
            )
        _check_alive(answer, place)
        kind = TransientError if status in _BUSY else RejectedError
        raise kind(f"{place} answered {status}: {_reasons(answer)}")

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
        with self._turn:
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


def _check_whole(answer: Json, place: str) -> None:
    shards = answer.get("_shards", {})
    lacking = int(shards.get("failed", 0)) or shards.get("successful") != shards.get("total")
    if lacking:
        _check_alive(shards, place)
        raise TransientError(f"{place} answered for only some shards: {_reasons(shards)}")
    if answer.get("timed_out") is True:
        raise TransientError(f"{place} ran out of time, and gave only a part of its answer.")


def _check_alive(failure: Any, place: str) -> None:
    if "search_context_missing_exception" in _texts(failure, "type"):
        raise StartOverError(f"the point in time on {place} expired, or its node restarted.")


def _reasons(failure: Any) -> str:
    reasons = dict.fromkeys([*_texts(failure, "reason"), *_texts(failure, "error")])
    return " ".join(redact("; ".join(reasons)).split())[:500] or "it gave no reason"


def _texts(value: Any, name: str) -> Iterator[str]:
    """What stands under this name, at any depth."""
    if isinstance(value, dict):
        if isinstance(value.get(name), str):
            yield value[name]
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _texts(inner, name)
