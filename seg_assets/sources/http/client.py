"""The client of one API endpoint, which fills in each request and authenticates it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from seg_assets.core.errors import ConfigError, LoadError, blaming
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.http.access import RequestAccess, access_of
from seg_assets.sources.http.oauth import OAuthTokens
from seg_assets.sources.http.pacing import RateLimit
from seg_assets.sources.http.paging import read_pages
from seg_assets.sources.http.placeholders import AccountError, Placeholders
from seg_assets.sources.http.settings import Request, seconds_apart
from seg_assets.sources.http.transport import ApiCall, ApiReply, Pause, Transport
from seg_assets.sources.json_text import to_json


class ApiClient:
    """Reads the pages of one configured request, for any account and from any thread."""

    def __init__(self, request: Request, context: FeedContext) -> None:
        self._request, self._context = request, context
        self._method = request.method or ("GET" if request.body is None else "POST")
        self._transport = Transport(context)
        self._tokens = OAuthTokens(self._transport)
        self._limit = (
            RateLimit(seconds_apart(request.rate_limit) * context.shares)
            if request.rate_limit
            else None
        )

    def close(self) -> None:
        self._transport.close()

    def pages(self, placeholders: Placeholders, pause: Pause) -> Iterator[list[Any]]:
        """The records of each page. An error names the method and the endpoint."""
        request = self._request
        placeholders = replace(placeholders, environment=self._context.environment)
        try:
            with blaming("source.connection"):
                access = access_of(self._context.connection, placeholders)
            with blaming("source.endpoint"):
                url = access.locate(placeholders.url(request.endpoint))
            with blaming("source.body"):
                body = placeholders.json(request.body)
            fetch = partial(self._fetch, access, placeholders.given.get("account"), pause)
            yield from read_pages(request, url, body, fetch)
            return
        except AccountError as error:
            # An error that blames a setting ends the whole run.
            raise ConfigError(str(error)) from None
        except LoadError as error:
            cause = str(error)
        except RecursionError:
            cause = "the response is nested too deeply to read. Check `endpoint`."
        except UnicodeEncodeError:
            cause = "a value in the request holds half of a \\u pair, which is not valid text."
        # The endpoint is shown as its template, since the values that fill it may be secret.
        raise LoadError(f"{self._method} {request.endpoint.partition('?')[0]}: {cause}")

    def _fetch(
        self, access: RequestAccess, account: str | None, pause: Pause, url: str, body: Any
    ) -> ApiReply:
        headers, content = dict(access.headers), None
        if body is not None:
            headers.setdefault("content-type", "application/json")
            content = to_json(body).encode()
        call = ApiCall(self._method, url, headers, access.params, content, access.timeout, account)

        def send(**extra_headers: str) -> ApiReply:
            return self._transport.send(
                replace(call, headers=headers | extra_headers), pause, self._limit
            )

        if access.oauth is None:
            reply = send()
        else:
            token = partial(self._tokens.header, access.oauth, access.timeout, pause)
            reply = send(authorization=(sent_token := token()))
            if reply.status == 401:
                reply = send(authorization=(sent_token := token(stale=sent_token)))
            # Another thread's renewal may have revoked the new token while it was being sent.
            for _ in range(self._context.workers):
                if reply.status != 401 or token() == sent_token:
                    break
                reply = send(authorization=(sent_token := token()))
        return reply
