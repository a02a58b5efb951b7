"""Walk the pages of one request. It ends where the server says so, or else in an error."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.net.urls import follow, with_query
from seg_assets.sources.http.hints import hints_of, is_set
from seg_assets.sources.http.paths import WHOLE, find, find_optional, holds
from seg_assets.sources.http.settings import (
    Cursor,
    NextLink,
    Offset,
    OnePage,
    Page,
    Pagination,
    Request,
)
from seg_assets.sources.http.tally import Tally
from seg_assets.sources.http.transport import Reply, excerpt
from seg_assets.sources.json_text import to_json

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.IGNORECASE)
_CREDENTIALS = "Check the credentials, and renew them if they have expired."
_ADVICE = {401: _CREDENTIALS, 403: _CREDENTIALS, 404: "Check `url` and `endpoint`."}
_PAST_THE_END = (400, 404)
_EQUAL_PAGES = 10
"""Where the server names each next page, a few may well hold equal records."""

Fetch = Callable[[str, Any], Reply]
"""Sends a URL and a body, and gives the final answer, which may be a refusal."""


def walk(request: Request, url: str, body: Any, fetch: Fetch) -> Iterator[list[Any]]:
    """The records of each page."""
    if isinstance(request.pagination, OnePage):
        yield _records_of(fetch(url, body), request.records)
        return
    paging = request.pagination or NextLink()

    def ask(position: Any) -> Reply:
        return fetch(*_ask(paging, url, body, position))

    is_counted = isinstance(paging, Page | Offset)
    position: Any = paging.start if isinstance(paging, Page | Offset) else None
    positions: set[int] = set()
    contents: Counter[int] = Counter()
    tally, beyond = Tally(request.pagination), None
    for number in range(1, paging.max_pages + 1):
        try:
            reply = ask(position)
            if number > 1 and _is_end(paging, reply, tally, partial(ask, beyond)):
                return
            records = _records_of(reply, request.records)
            following = _following(paging, reply, len(records), position, is_first=number == 1)
        except LoadError as error:
            if request.pagination is None and number == 1:
                raise
            raise LoadError(f"{_page_name(paging, number, position)}: {error}") from None
        tally.add(len(records), hints_of(reply.json, reply.headers, request.records, records))
        if records and (number > 1 or following is not None):
            contents[content := hash(repr(records))] += 1
            if contents[content] > (1 if is_counted else _EQUAL_PAGES):
                raise LoadError(
                    f"page {number} repeats the records of an earlier page. Check that the API "
                    "knows `pagination.param`. If it repeats its last page, set `has_more`."
                )
        if following is None or (following == position and not records and not paging.has_more):
            tally.check_complete()
            yield records
            return
        yield records
        positions.add(hash(repr(position)))
        if hash(repr(following)) in positions:
            raise LoadError(
                f"page {number} leads back to a page that was read, so the pages would never "
                "end. Check `pagination`."
            )
        if is_counted:
            beyond = following + (following - position)
        position = following
    raise LoadError(
        f"there are over {paging.max_pages:,} pages. Ask for larger ones, or raise "
        "`pagination.max_pages`."
    )


def _page_name(paging: Pagination, number: int, position: Any) -> str:
    """A cursor or a link is left out, since it may hold a credential."""
    if isinstance(paging, Page | Offset):
        return f"page {number} ({paging.param}={position})"
    return f"page {number}"


def _is_end(paging: Pagination, reply: Reply, tally: Tally, ask_next: Callable[[], Reply]) -> bool:
    """Whether a refusal only says that the page before was the last."""
    if not isinstance(paging, Page | Offset) or reply.status not in _PAST_THE_END:
        return False
    if paging.has_more or tally.promises_more():
        if shortfall := tally.shortfall():
            raise LoadError(f"{reply.describe().rstrip('.')}. And {shortfall}")
        return False
    if tally.states_the_end():
        return True
    # A page that fails in the middle has others after it.
    if ask_next().status != reply.status:
        return False
    if tally.ends_short() or reply.status == paging.end_status:
        return True
    raise LoadError(
        f"{reply.describe().rstrip('.')}. That may be the end of the list, or a failure or a limit "
        "in its middle. If this is how the API answers after its last page, set "
        f"`pagination.end_status: {reply.status}`."
    )


def _ask(paging: Pagination, url: str, body: Any, position: Any) -> tuple[str, Any]:
    if position is None:
        return url, body
    if isinstance(paging, NextLink):
        return position, body
    if paging.in_body:
        return url, _with_key(body, paging.param, position)
    text = position if isinstance(position, str) else to_json(position)
    return with_query(url, {paging.param: text}), body


def _with_key(body: Any, path: str, value: Any) -> dict[str, Any]:
    keys = dict(body) if isinstance(body, Mapping) else {}
    key, _, rest = path.partition(".")
    return keys | {key: _with_key(keys.get(key), rest, value) if rest else value}


def _records_of(reply: Reply, path: str | None) -> list[Any]:
    if not reply.ok:
        advice = _ADVICE.get(reply.status, "Check the request against the API's manual.")
        raise LoadError(f"{reply.describe().rstrip('.')}. {advice}")
    return [] if reply.status == 204 else _records(reply.json, path)


def _records(document: Any, path: str | None) -> list[Any]:
    if path is None and not isinstance(document, list):
        raise LoadError(
            f"the response is not a list. {holds(document)} Name the one with the rows in "
            '`records`, or set `records: "."` to load the response as one row.'
        )
    # Some APIs, and all that speak GraphQL, report a failure under status 200.
    envelope = document if isinstance(document, dict) and path != WHOLE else {}
    for key in {"error", "errors"} - {(path or "").partition(".")[0]}:
        if isinstance(said := envelope.get(key), dict | list) and said:
            raise LoadError(f"the response reports a failure: {excerpt(to_json(said))}")
    found = find(document, path or WHOLE, "records")
    if not found and is_set(said := envelope.get("error")):
        raise LoadError(f"the response reports a failure: {excerpt(to_json(said))}")
    if isinstance(found, list):
        return found
    if not isinstance(found, dict | None):
        raise LoadError(f"`{path}` is one value in the response, and no list. Check `records`.")
    return [] if found is None else [found]


def _following(
    paging: Pagination, reply: Reply, rows: int, position: Any, *, is_first: bool
) -> Any:
    """The next page's link, cursor or number, or None after the last page."""
    if reply.status == 204:
        return None
    if paging.has_more and not is_set(find(reply.json, paging.has_more, "pagination.has_more")):
        return None
    if isinstance(paging, Page | Offset):
        step = 1 if isinstance(paging, Page) else rows
        return position + step if rows or paging.has_more else None
    if paging.path:
        found = find_optional(reply.json, paging.path, "pagination.path", check_spelling=is_first)
    else:
        links = _LINK.findall(reply.headers.get("Link", ""))
        found = next((link for link, rest in links if _NEXT.search(rest)), None)
    if not is_set(found):
        if paging.has_more:
            raise LoadError(
                f"`{paging.has_more}` says that there is more, but the response does not say "
                "where. Check `pagination.path`."
            )
        return None
    if isinstance(paging, Cursor):
        return found
    if not isinstance(found, str):
        raise LoadError(f"`{paging.path}` is no link. {holds(found)} Check `pagination.path`.")
    return follow(reply.url, found, "the link to the next page")
