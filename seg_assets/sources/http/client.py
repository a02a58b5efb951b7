"""One kind of request to one API, for any account, from any number of threads."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from seg_assets.core.errors import ConfigError, LoadError, blaming
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.http.access import Access, access_of
from seg_assets.sources.http.oauth import Tokens
from seg_assets.sources.http.pacing import RateLimit
from seg_assets.sources.http.paging import walk
from seg_assets.sources.http.placeholders import AccountError, Placeholders
from seg_assets.sources.http.settings import Request, seconds_apart
from seg_assets.sources.http.transport import Call, Pause, Reply, Transport
from seg_assets.sources.json_text import to_json


class Client:
    def __init__(self, request: Request, site: FeedContext) -> None:
        self._request, self._site = request, site
        self._method = request.method or ("GET" if request.body is None else "POST")
        self._transport = Transport(site)
        self._tokens = Tokens(self._transport)
        self._limit = (
            RateLimit(seconds_apart(request.rate_limit) * site.shares)
            if request.rate_limit
            else None
        )

    def close(self) -> None:
        self._transport.close()

    def pages(self, fill: Placeholders, pause: Pause) -> Iterator[list[Any]]:
        request, fill = self._request, replace(fill, environment=self._site.environment)
        try:
            with blaming("source.connection"):
                access = access_of(self._site.connection, fill)
            with blaming("source.endpoint"):
                url = access.locate(fill.url(request.endpoint))
            with blaming("source.body"):
                body = fill.json(request.body)
            fetch = partial(self._fetch, access, fill.given.get("account"), pause)
            yield from walk(request, url, body, fetch)
            return
        except AccountError as error:
            # An error that blames a setting ends the whole run.
            raise ConfigError(str(error)) from None
        except LoadError as error:
            cause = str(error)
        except RecursionError:
            cause = "the response is nested too deeply to read. Check `endpoint`."
        except UnicodeEncodeError:
            cause = "a value for it holds half of a \\u pair, which is no text."
        # As it was written, since what fills it may be secret.
        raise LoadError(f"{self._method} {request.endpoint.partition('?')[0]}: {cause}")

    def _fetch(
        self, access: Access, account: str | None, pause: Pause, url: str, body: Any
    ) -> Reply:
        headers, content = dict(access.headers), None
        if body is not None:
            headers.setdefault("content-type", "application/json")
            content = to_json(body).encode()
        call = Call(self._method, url, headers, access.params, content, access.timeout, account)

        def send(**more: str) -> Reply:
            return self._transport.send(replace(call, headers=headers | more), pause, self._limit)

        if access.oauth is None:
            reply = send()
        else:
            token = partial(self._tokens.header, access.oauth, access.timeout, pause)
            reply = send(authorization=(used := token()))
            if reply.status == 401:
                reply = send(authorization=(used := token(stale=used)))
            # Another thread's renewal may have ended the new token on its way.
            for _ in range(self._site.workers):
                if reply.status != 401 or token() == used:
                    break
                reply = send(authorization=(used := token()))
        return reply
